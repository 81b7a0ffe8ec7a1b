{{ include "muster.crds" (list . (.Files.Get "crds.yaml")) }}
