{{- if ne .Values.mode "allocator" }}
{{- range .Values.gameNamespaces }}
{{- /* Running games need these even after an uninstall. */}}
{{- $kept := print "annotations: " (include "muster.kept" $) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "muster.metadata" (list $ "-sdk" .) }}
  {{ $kept }}
rules:
  - {apiGroups: [agones.dev], resources: [gameservers], verbs: [list, watch, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "muster.metadata" (list $ "-sdk" .) }}
  {{ $kept }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "muster.name" $ }}-sdk}
subjects:
  - {kind: ServiceAccount, name: agones-sdk, namespace: {{ quote . }}}

{{- end }}
{{- end }}
