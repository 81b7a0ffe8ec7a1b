{{- $read := list "list" "watch" }}
{{- $policies := dict "apiGroups" (list "multicluster.agones.dev") "resources" (list "gameserverallocationpolicies") "verbs" $read }}
{{- $rules := list (dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" .Values.policySecrets "verbs" $read) }}
{{- if eq (len .Values.policyNamespaces) 1 }}
{{- $rules = append $rules $policies }}
{{- else }}
{{ include "muster.clusterRole" (list . (toYaml (list $policies))) }}
{{- end }}
{{- range .Values.policyNamespaces }}
{{ include "muster.role" (list $ "" . (toYaml $rules)) }}
{{- end }}
