{{/* Takes a block of values such as `service`, and gives the fields of a Service's spec that it sets. */}}
{{- define "muster.serviceSpec" -}}
{{- $type := .type | default "LoadBalancer" -}}
{{- $fields := list "ipFamilyPolicy" "ipFamilies" -}}
{{- if ne $type "ClusterIP" }}{{ $fields = append $fields "externalTrafficPolicy" }}{{ end -}}
{{- if eq $type "LoadBalancer" }}{{ $fields = concat $fields (list "loadBalancerClass" "loadBalancerIP" "loadBalancerSourceRanges") }}{{ end -}}
type: {{ $type }}
{{- range $field := $fields }}
{{- with get $ $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes (list $ ANNOTATIONS PORTS): all around the Deployment. PORTS names those that anyone may reach. */}}
{{- define "muster.surroundings" -}}
{{- $annotations := index . 1 -}}
{{- $ports := last . -}}
{{- with first . }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "muster.metadata" (list . "") }}
{{- with (.Values.serviceAccount).annotations }}
  annotations: {{ toJson . }}
{{- end }}
{{ include "muster.clients" . }}
---
apiVersion: v1
kind: Service
{{ include "muster.labelledMetadata" (list . "" .Values.service.labels) }}
  annotations: {{ merge (dict) $annotations (.Values.service.annotations | default dict) | toJson }}
spec:
  {{- include "muster.serviceSpec" .Values.service | nindent 2 }}
  selector: {{- include "muster.selector" . | nindent 4 }}
  ports:
    - name: allocate
      port: {{ .Values.service.port }}
      targetPort: allocate
      {{- with .Values.service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
---
apiVersion: v1
kind: Service
{{ include "muster.metadata" (list . "-admin") }}
spec:
  clusterIP: None
  selector: {{- include "muster.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- if include "muster.isOn" (.Values.podDisruptionBudget).enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "muster.metadata" (list . "") }}
spec:
  maxUnavailable: {{ (.Values.podDisruptionBudget).maxUnavailable | default 1 }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "muster.selector" . | nindent 6 }}
{{- end }}
{{- if and (include "muster.isOn" .Values.createPriorityClass) (not .Values.priorityClassName) }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "muster.clusterMetadata" (list . "") }}
description: Schedules Muster before games, and evicts it after them. It displaces no Pod, since that could end a match.
value: 1000000
preemptionPolicy: Never
{{- end }}
{{- if (.Values.networkPolicy).enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "muster.metadata" (list . "") }}
spec:
  podSelector:
    matchLabels: {{- include "muster.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        {{- range $ports }}
        - port: {{ . }}
        {{- end }}
    - ports: [{port: metrics}]
      from: {{ prepend (.Values.networkPolicy.adminFrom | default list) (dict "podSelector" dict) | toJson }}
{{- end }}
{{ include "muster.monitoring" . }}
{{- range .Values.extraObjects }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "muster.monitoring" -}}
{{- if .Values.metrics.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "muster.labelledMetadata" (list . "" .Values.metrics.serviceMonitorLabels) }}
spec:
  selector:
    matchLabels: {{- include "muster.selector" . | nindent 6 }}
  endpoints:
    - {port: metrics, honorLabels: true{{ with .Values.metrics.interval }}, interval: {{ . }}{{ end }}}
{{- end }}
{{- if .Values.metrics.prometheusRule }}
{{- $own := list (print "muster-" (include "muster.component" .)) "muster-certificates" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "muster.labelledMetadata" (list . "" .Values.metrics.prometheusRuleLabels) }}
spec:
  groups:
    {{- range (.Files.Get "alerts.yaml" | fromYaml).groups }}
    {{- if has .name $own }}
    - {{ toJson . }}
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}
