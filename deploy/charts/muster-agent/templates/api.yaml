{{- if and (eq .Values.mode "full") .Values.api.enabled }}
{{- $name := include "muster.name" . }}
{{- $service := dict "namespace" .Release.Namespace "name" (print $name "-api") "port" 443 }}
{{- $annotations := dict }}
{{- $ca := "" }}
{{- if eq .Values.tls.source "generated" }}
{{- include "muster.generate" . }}
{{- $ca = b64enc .Values.generated.ca.Cert }}
{{- else if eq .Values.tls.source "certManager" }}
{{- $annotations = dict "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace $name) }}
{{- else }}
{{- $stored := lookup "v1" "Secret" .Release.Namespace (include "muster.tlsSecret" .) | dig "data" "ca.crt" "" }}
{{- $ca = b64enc .Values.api.caBundle | default $stored | required "set api.caBundle, or put ca.crt in the Secret tls.secretName" }}
{{- end }}
apiVersion: v1
kind: Service
{{ include "muster.metadata" (list . "-api") }}
spec:
  selector: {{- include "muster.selector" . | nindent 4 }}
  ports:
    - {name: api, port: 443, targetPort: api}
{{- range $kind, $path := dict "Mutating" "mutate" "Validating" "validate" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
{{ include "muster.clusterMetadata" (list $ "") }}
  annotations: {{ toJson $annotations }}
webhooks:
  - name: {{ $path }}.agent.muster.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service: {{ merge (dict "path" (print "/" $path)) $service | toJson }}
      {{- with $ca }}
      caBundle: {{ . }}
      {{- end }}
    rules:
      - {apiGroups: [agones.dev], apiVersions: [v1], resources: [gameservers], operations: [CREATE]}
      - {apiGroups: [agones.dev], apiVersions: [v1], resources: [fleets, gameserversets], operations: [CREATE, UPDATE]}
      - {apiGroups: [autoscaling.agones.dev], apiVersions: [v1], resources: [fleetautoscalers], operations: [CREATE, UPDATE]}
{{- end }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1.allocation.agones.dev
  labels: {{- include "muster.labels" . | nindent 4 }}
  annotations: {{ toJson $annotations }}
spec:
  group: allocation.agones.dev
  version: v1
  groupPriorityMinimum: 1000
  versionPriority: 15
  service: {{ toJson $service }}
  {{- with $ca }}
  caBundle: {{ . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "muster.clusterMetadata" (list . "-front-proxy") }}
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
{{ include "muster.subject" . }}
{{- end }}
