{{- /* `muster join` puts policies there, and lets that account read their Secrets. */}}
{{- $annotations := dict
  "muster.dev/policy-namespaces" (join "," .Values.policyNamespaces)
  "muster.dev/service-account" (include "muster.name" .) }}
{{- $ports := list "allocate" }}
{{- if (.Values.link | default dict).enabled }}
{{- $_ := set $annotations "muster.dev/link-service" (print (include "muster.name" .) "-link") }}
{{- $ports = append $ports "link" }}
{{- end }}
{{ include "muster.surroundings" (list . $annotations $ports) }}
