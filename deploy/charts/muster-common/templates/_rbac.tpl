{{- define "muster.subject" -}}
subjects:
  - {kind: ServiceAccount, name: {{ include "muster.name" . }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}

{{/* Takes (list $ SUFFIX NAMESPACE RULES): a Role, and its binding to the release's account. */}}
{{- define "muster.role" -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "muster.metadata" (initial .) }}
rules: {{- last . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "muster.metadata" (initial .) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "muster.name" (first .) }}{{ index . 1 }}}
{{ include "muster.subject" (first .) }}
{{- end }}

{{/* Takes (list $ RULES). */}}
{{- define "muster.clusterRole" -}}
{{- $root := first . -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "muster.clusterMetadata" (list $root "") }}
rules: {{- last . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "muster.clusterMetadata" (list $root "") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $root.Release.Namespace }}-{{ include "muster.name" $root }}}
{{ include "muster.subject" $root }}
{{- end }}
