{{- /* `muster join` finds the agent's parts through these. */}}
{{- $annotations := dict
  "muster.dev/cluster-name" .Values.clusterName
  "muster.dev/game-namespace" (first .Values.gameNamespaces)
  "muster.dev/game-namespaces" (join "," .Values.gameNamespaces)
  "muster.dev/tls-secret" (include "muster.tlsSecret" .)
  "muster.dev/gateways" (print (include "muster.name" .) "-gateways")
  "muster.dev/clients" (print (include "muster.name" .) "-clients") }}
{{- $link := .Values.link | default dict }}
{{- if $link.to }}
{{- $_ := set $annotations "muster.dev/link-to" (join "," $link.to) }}
{{- else if $link.enabled }}
{{- $_ := set $annotations "muster.dev/link-config" (print (include "muster.name" .) "-link") }}
{{- end }}
{{- $ports := and (ne .Values.mode "allocator") .Values.api.enabled | ternary (list "allocate" "api") (list "allocate") }}
{{ include "muster.surroundings" (list . $annotations $ports) }}
