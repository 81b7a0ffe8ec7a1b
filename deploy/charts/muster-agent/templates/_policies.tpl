{{- define "muster.agent.policies" }}
{{- /* The agent can write nowhere else, so there it could not even say why nothing starts. */}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "muster.clusterMetadata" (list . "-namespaces") }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [agones.dev], apiVersions: [v1], resources: [gameservers, gameserversets, fleets], operations: [CREATE]}
      - {apiGroups: [autoscaling.agones.dev], apiVersions: [v1], resources: [fleetautoscalers], operations: [CREATE]}
  validations:
    - expression: {{ print "request.namespace in " (toJson .Values.gameNamespaces) | quote }}
      message: "add this namespace to gameNamespaces in the muster-agent chart, or use: {{ join ", " .Values.gameNamespaces }}"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "muster.clusterMetadata" (list . "-namespaces") }}
spec:
  policyName: {{ .Release.Namespace }}-{{ include "muster.name" . }}-namespaces
  validationActions: [Deny]
{{- /* RBAC cannot tie a token to one GameServer. This outlasts an uninstall, as the SDK's Role does. */}}
{{- $accounts := prepend (.Values.games.otherServiceAccounts | default list) "agones-sdk" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "muster.clusterMetadata" (list . "-sdk") }}
  annotations: {{ include "muster.kept" . }}
spec:
  matchConditions:
    - name: sdk-account
      expression: {{ printf "request.namespace in %s && %s.exists(name, request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + name)" (toJson .Values.gameNamespaces) (toJson $accounts) | quote }}
  {{- .Files.Get "sdk-policy.yaml" | fromYaml | toYaml | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "muster.clusterMetadata" (list . "-sdk") }}
  annotations: {{ include "muster.kept" . }}
spec:
  policyName: {{ .Release.Namespace }}-{{ include "muster.name" . }}-sdk
  validationActions: [Deny]
{{- end }}
