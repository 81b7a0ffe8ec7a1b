{{- /* RBAC cannot tie a token to one GameServer. This outlasts an uninstall, as the SDK's Role does. */}}
{{- if eq .Values.mode "full" }}
{{- $accounts := prepend (.Values.games.otherServiceAccounts | default list) "agones-sdk" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "muster.clusterMetadata" (list . "-sdk") }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  matchConditions:
    - name: sdk-account
      expression: {{ printf "request.namespace in %s && %s.exists(name, request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + name)" (toJson .Values.gameNamespaces) (toJson $accounts) | quote }}
  {{- .Files.Get "sdk-policy.yaml" | fromYaml | toYaml | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "muster.clusterMetadata" (list . "-sdk") }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  policyName: {{ .Release.Namespace }}-{{ include "muster.name" . }}-sdk
  validationActions: [Deny]
{{- end }}
