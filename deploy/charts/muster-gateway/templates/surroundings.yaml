{{- /* `muster join` puts policies there. */}}
{{ include "muster.surroundings" (list . (dict "muster.dev/policy-namespaces" (join "," .Values.policyNamespaces))) }}
{{ include "muster.certificate" . }}
