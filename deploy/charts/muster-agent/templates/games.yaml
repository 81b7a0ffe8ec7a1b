{{- if eq .Values.mode "full" }}
{{- range .Values.gameNamespaces }}
{{- /* Running games need these even after an uninstall. */}}
{{- $kept := "annotations: {helm.sh/resource-policy: keep}" }}
{{- if $.Values.games.createServiceAccount }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: agones-sdk
  namespace: {{ quote . }}
  labels: {{- include "muster.labels" $ | nindent 4 }}
  {{ $kept }}
imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
{{- end }}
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
{{- if $.Values.games.createDisruptionBudget }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "muster.metadata" (list $ "-games" .) }}
  {{ $kept }}
spec:
  maxUnavailable: 0%
  selector:
    matchLabels:
      agones.dev/safe-to-evict: "false"
{{- end }}
{{- end }}
{{- end }}
