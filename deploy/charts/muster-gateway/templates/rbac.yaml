{{- $read := list "list" "watch" }}
{{- $policies := dict "apiGroups" (list "multicluster.agones.dev") "resources" (list "gameserverallocationpolicies") "verbs" $read }}
{{- $rules := list }}
{{- if eq (len .Values.policyNamespaces) 1 }}
{{- $rules = list $policies }}
{{- else }}
{{ include "muster.clusterRole" (list . (toYaml (list $policies))) }}
{{- end }}
{{- $hasPolicies := .Capabilities.APIVersions.Has "multicluster.agones.dev/v1/GameServerAllocationPolicy" }}
{{- range $namespace := .Values.policyNamespaces }}
{{- $secrets := $.Values.policySecrets | default list }}
{{- if and (not $secrets) $hasPolicies }}
{{- range (lookup "multicluster.agones.dev/v1" "GameServerAllocationPolicy" $namespace "").items }}
{{- $secrets = append $secrets (dig "spec" "connectionInfo" "secretName" "" .) }}
{{- end }}
{{- end }}
{{- $own := $rules }}
{{- /* A rule without names would grant every Secret. */}}
{{- with compact $secrets | uniq }}
{{- $own = append $own (dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" . "verbs" $read) }}
{{- end }}
{{- if $own }}
{{ include "muster.role" (list $ "" $namespace (toYaml $own)) }}
{{- end }}
{{- end }}
