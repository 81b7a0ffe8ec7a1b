apiVersion: v2
name: muster-gateway
description: One endpoint that allocates game servers from many clusters
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
annotations:
  licenses: Apache-2.0
dependencies:
  - name: muster-common
    version: 0.0.0
