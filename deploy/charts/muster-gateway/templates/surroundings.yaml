{{- /* `muster join` puts policies there, and lets that account read their Secrets. */}}
{{- $annotations := dict
  "muster.dev/policy-namespaces" (join "," .Values.policyNamespaces)
  "muster.dev/service-account" (include "muster.name" .) }}
{{ include "muster.surroundings" (list . $annotations) }}
{{ include "muster.certificate" . }}
