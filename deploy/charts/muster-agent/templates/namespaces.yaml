{{- /* The agent can write nowhere else, so there it could not even say why nothing starts. */}}
{{- if eq .Values.mode "full" }}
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
{{- end }}
