{{- /* `muster join` puts policies there, and lets that account read their Secrets. */}}
{{- $annotations := dict
  "muster.dev/policy-namespaces" (join "," .Values.policyNamespaces)
  "muster.dev/service-account" (include "muster.name" .) }}
{{- if (.Values.link | default dict).enabled }}
{{- $_ := set $annotations "muster.dev/link-service" (print (include "muster.name" .) "-link") }}
{{- end }}
{{ include "muster.surroundings" (list . $annotations) }}
{{ include "muster.certificate" . }}
