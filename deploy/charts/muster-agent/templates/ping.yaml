{{- /* Pods of their own take the public traffic. They have no token and no key. */}}
{{- $ping := .Values.ping | default dict }}
{{- if $ping.enabled }}
{{- $services := include "muster.ping.services" . | fromJson }}
{{- $name := print (include "muster.name" .) "-ping" }}
apiVersion: apps/v1
kind: Deployment
{{ include "muster.ping.metadata" (list . $name) }}
spec:
  replicas: {{ $ping.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "muster.ping.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "muster.ping.labels" . | fromYaml) $ping.podLabels | toJson }}
      {{- $scrape := dict "prometheus.io/scrape" "true" "prometheus.io/port" "8080" "prometheus.io/path" "/metrics" }}
      annotations: {{ merge (dict) $ping.podAnnotations (ternary $scrape (dict) .Values.metrics.scrapeAnnotations) | toJson }}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 5 }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      nodeSelector: {{ toJson $ping.nodeSelector }}
      tolerations: {{ toJson $ping.tolerations }}
      affinity: {{ toJson $ping.affinity }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "muster.ping.selector" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: muster
          image: {{ include "muster.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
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
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /live, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson $ping.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- /* One for each protocol, since not every load balancer can carry both. */}}
{{- range $protocol, $serviceName := $services }}
{{- $service := get $ping $protocol }}
---
apiVersion: v1
kind: Service
{{ include "muster.ping.metadata" (list $ $serviceName) }}
  annotations: {{ toJson $service.annotations }}
spec:
  type: {{ $ping.serviceType }}
  {{- if ne $ping.serviceType "ClusterIP" }}
  externalTrafficPolicy: {{ $ping.externalTrafficPolicy }}
  {{- end }}
  {{- with $ping.ipFamilyPolicy }}
  ipFamilyPolicy: {{ . }}
  {{- end }}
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
{{ include "muster.ping.metadata" (list . $name) }}
    {{- range $key, $value := .Values.metrics.serviceMonitorLabels }}
    {{ quote $key }}: {{ quote $value }}
    {{- end }}
spec:
  selector:
    matchLabels: {{- include "muster.ping.selector" . | nindent 6 }}
  endpoints:
    - {port: metrics, honorLabels: true}
{{- end }}
{{- end }}
