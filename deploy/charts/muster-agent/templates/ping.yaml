{{- /* Pods of their own take the public traffic. They have no token and no key. */}}
{{- $ping := .Values.ping | default dict }}
{{- if $ping.enabled }}
{{- $services := include "muster.ping.services" . | fromJson }}
{{- $name := print (include "muster.name" .) "-ping" }}
apiVersion: apps/v1
kind: Deployment
{{ include "muster.ping.metadata" (list . $name) }}
spec:
  {{- include "muster.replicated" (list . "ping" $ping) | nindent 2 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 5 }}
      containers:
        - {{- include "muster.containerBasics" . | nindent 10 }}
          args:
            - agent
            - --cluster-name={{ .Values.clusterName }}
            - --roles=ping
            - --ping-rate={{ int $ping.rate }}
            - --ping-total-rate={{ int $ping.totalRate }}
            {{- /* Kubernetes would expand $(NAME), and reads $$ as $. */}}
            - {{ print "--ping-response=" $ping.response | replace "$" "$$" | toJson }}
            - --shutdown-delay={{ .Values.shutdownDelaySeconds }}s
            - --log-level={{ .Values.logLevel }}
          ports:
            - {name: udp, containerPort: 8081, protocol: UDP}
            - {name: http, containerPort: 8081, protocol: TCP}
            - {name: metrics, containerPort: 8080}
          {{- include "muster.probes" . | nindent 10 }}
          resources: {{ toJson $ping.resources }}
{{- /* One for each protocol, since not every load balancer can carry both. */}}
{{- range $protocol, $serviceName := $services }}
{{- $service := get $ping $protocol }}
---
apiVersion: v1
kind: Service
{{ include "muster.ping.metadata" (list $ $serviceName) }}
  annotations: {{ toJson $service.annotations }}
spec:
  {{- include "muster.serviceSpec" (merge (dict "type" $ping.serviceType) $service $ping) | nindent 2 }}
  selector: {{- include "muster.ping.selector" $ | nindent 4 }}
  ports:
    - name: {{ $protocol }}
      protocol: {{ eq $protocol "udp" | ternary "UDP" "TCP" }}
      port: {{ $service.port }}
      targetPort: 8081
      {{- with $service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
{{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "muster.ping.metadata" (list . $name) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "muster.ping.selector" . | nindent 6 }}
{{- if .Values.metrics.serviceMonitor }}
---
apiVersion: v1
kind: Service
{{ include "muster.ping.metadata" (list . (print $name "-admin")) }}
spec:
  clusterIP: None
  selector: {{- include "muster.ping.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "muster.labelsOf" (list . "ping" .Values.metrics.serviceMonitorLabels) | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "muster.ping.selector" . | nindent 6 }}
  endpoints:
    - {port: metrics, honorLabels: true}
{{- end }}
{{- end }}
