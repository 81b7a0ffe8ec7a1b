{{- /* `muster join` finds the agent's parts through these. */}}
{{- $annotations := dict
  "muster.dev/cluster-name" .Values.clusterName
  "muster.dev/game-namespace" (first .Values.gameNamespaces)
  "muster.dev/game-namespaces" (join "," .Values.gameNamespaces)
  "muster.dev/tls-secret" (include "muster.tlsSecret" .)
  "muster.dev/clients" (print (include "muster.name" .) "-clients") }}
{{ include "muster.surroundings" (list . $annotations) }}
{{ include "muster.certificate" . }}
