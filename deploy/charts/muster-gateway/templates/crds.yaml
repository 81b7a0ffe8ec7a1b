{{ include "muster.crds" . }}
