apiVersion: v2
name: muster-common
description: The templates that Muster's charts share
type: library
# It is only ever packaged inside the other charts, so this does not follow releases.
version: 0.0.0
