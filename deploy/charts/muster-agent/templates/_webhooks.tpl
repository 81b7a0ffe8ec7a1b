{{/* Takes (list $ NAME PATH CA). */}}
{{- define "muster.agent.webhook" -}}
{{- $root := first . -}}
- name: {{ index . 1 }}.agent.muster.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  {{- if eq (index . 1) "edit" }}
  # A Go client respells the template in each update, and may be allocating.
  failurePolicy: Ignore
  timeoutSeconds: 2
  {{- else }}
  failurePolicy: {{ $root.Values.api.failurePolicy | default "Fail" }}
  timeoutSeconds: {{ $root.Values.api.timeoutSeconds | default 10 }}
  {{- end }}
  clientConfig:
    service: {{ dict "namespace" $root.Release.Namespace "name" (print (include "muster.name" $root) "-api") "port" 443 "path" (print "/" (index . 2)) | toJson }}
    {{- with last . }}
    caBundle: {{ . }}
    {{- end }}
{{- end }}

{{/* Not empty if the webhooks' CA cannot be known here, so that the Job must put it in. */}}
{{- define "muster.agent.needsInjection" -}}
{{- $isUnknown := or (eq .Values.tls.source "generated") (and (eq .Values.tls.source "existing") (not .Values.api.caBundle)) -}}
{{- if and $isUnknown (include "muster.isOnlyRendered" .) }}true{{ end -}}
{{- end }}

{{/* What makes the API server call the agent. */}}
{{- define "muster.agent.webhooks" }}
{{- $name := include "muster.name" . }}
{{- $service := dict "namespace" .Release.Namespace "name" (print $name "-api") "port" 443 }}
{{- $annotations := dict }}
{{- $ca := "" }}
{{- if include "muster.isGeneratedByHelm" . }}
{{- include "muster.generate" . }}
{{- $ca = b64enc .Values.generated.bundle }}
{{- else if eq .Values.tls.source "certManager" }}
{{- $annotations = dict "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace $name) }}
{{- else if include "muster.agent.needsInjection" . }}
{{- if eq .Values.mode "migrate" }}
{{- fail "where the chart is only rendered, mode=migrate needs tls.source=certManager, or existing with api.caBundle" }}
{{- end }}
{{- else }}
{{- $stored := lookup "v1" "Secret" .Release.Namespace (include "muster.tlsSecret" .) | dig "data" "ca.crt" "" }}
{{- $ca = b64enc .Values.api.caBundle | default $stored | required "set api.caBundle, or put ca.crt in the Secret tls.secretName" }}
{{- end }}
{{- range $kind, $path := dict "Mutating" "mutate" "Validating" "validate" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
{{ include "muster.clusterMetadata" (list $ "") }}
  annotations: {{ toJson $annotations }}
webhooks:
  {{- include "muster.agent.webhook" (list $ $path $path $ca) | nindent 2 }}
    rules:
      - {apiGroups: [agones.dev], apiVersions: [v1], resources: [gameservers], operations: [CREATE]}
      - {apiGroups: [agones.dev], apiVersions: [v1], resources: [fleets, gameserversets], operations: [CREATE, UPDATE]}
      - {apiGroups: [autoscaling.agones.dev], apiVersions: [v1], resources: [fleetautoscalers], operations: [CREATE, UPDATE]}
  {{- if eq $path "validate" }}
  {{- include "muster.agent.webhook" (list $ "edit" $path $ca) | nindent 2 }}
    rules:
      - {apiGroups: [agones.dev], apiVersions: [v1], resources: [gameservers], operations: [UPDATE]}
    # So Muster's own writes and games' never wait for it.
    matchConditions:
      - {name: pod-template-changes, expression: "object.?spec.?template != oldObject.?spec.?template"}
  {{- end }}
{{- end }}
{{- if eq (include "muster.agent.cloudProduct" .) "gke-autopilot" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  # Webhooks run in the order of these names, and this one must follow Autopilot's.
  name: zzz-{{ .Release.Namespace }}-{{ $name }}
  labels: {{- include "muster.labels" . | nindent 4 }}
  annotations: {{ toJson $annotations }}
webhooks:
  {{- include "muster.agent.webhook" (list . "passthrough" "mutate" $ca) | nindent 2 }}
    objectSelector:
      matchLabels: {agones.dev/port: autopilot-passthrough}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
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
{{- end }}
