{{/* Takes (list $ PLACEMENT): the fields that all of a chart's Pods have. PLACEMENT holds the scheduling values. */}}
{{- define "muster.podBasics" -}}
{{- $root := first . -}}
{{- $values := $root.Values -}}
{{- $placement := last . -}}
# A Service named muster would otherwise set MUSTER_ variables.
enableServiceLinks: false
{{- $safe := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
securityContext: {{ mergeOverwrite $safe ($values.podSecurityContext | default dict) | toJson }}
{{- with $values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- if or $values.priorityClassName (include "muster.isOn" $values.createPriorityClass) }}
priorityClassName: {{ $values.priorityClassName | default (include "muster.clusterName" $root) | quote }}
{{- end }}
{{- $platform := dict "kubernetes.io/os" "linux" }}
{{- if eq (len ($values.image.architectures | default list)) 1 }}
{{- $_ := set $platform "kubernetes.io/arch" (first $values.image.architectures) }}
{{- end }}
nodeSelector: {{ merge (dict) ($placement.nodeSelector | default dict) $platform | toJson }}
{{- $tolerations := $placement.tolerations | default list }}
{{- $affinity := deepCopy ($placement.affinity | default dict) }}
{{- if include "muster.isOn" $values.preferSystemPool }}
{{- $pool := "agones.dev/agones-system" }}
{{- $tolerations = append $tolerations (dict "key" $pool "operator" "Equal" "value" "true" "effect" "NoExecute") | uniq }}
{{- $preference := dict "weight" 1 "preference" (dict "matchExpressions" (list (dict "key" $pool "operator" "Exists"))) }}
{{- $affinity = merge $affinity (dict "nodeAffinity" (dict "preferredDuringSchedulingIgnoredDuringExecution" (list $preference))) }}
{{- end }}
{{- with $tolerations }}
tolerations: {{ toJson . }}
{{- end }}
affinity: {{ toJson $affinity }}
{{- end }}

{{- define "muster.containerBasics" -}}
name: muster
image: {{ include "muster.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- $safe := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
securityContext: {{ mergeOverwrite $safe (.Values.securityContext | default dict) | toJson }}
{{- end }}

{{- define "muster.probes" -}}
readinessProbe:
  httpGet: {path: /ready, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 3
livenessProbe:
  httpGet: {path: /live, port: metrics}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
{{- end }}

{{/* Takes (list $ COMPONENT PLACEMENT): a Deployment's spec, down to its Pod's containers. */}}
{{- define "muster.replicated" -}}
{{- $root := first . -}}
{{- $own := last . -}}
{{- $labels := include "muster.labelsOf" (list $root (index . 1) $own.podLabels) | fromYaml -}}
{{- $selector := dict "matchLabels" (pick $labels "app.kubernetes.io/name" "app.kubernetes.io/instance") -}}
replicas: {{ $own.replicas }}
strategy:
  rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
selector: {{ toJson $selector }}
template:
  metadata:
    labels: {{ toJson $labels }}
    {{- $scrape := dict "prometheus.io/scrape" "true" "prometheus.io/port" "8080" "prometheus.io/path" "/metrics" }}
    annotations: {{ merge (dict) ($own.podAnnotations | default dict) (ternary $scrape (dict) $root.Values.metrics.scrapeAnnotations) | toJson }}
  spec:
    {{- include "muster.podBasics" (list $root $own) | nindent 4 }}
    topologySpreadConstraints:
      {{- $usual := list (dict "topologyKey" "kubernetes.io/hostname") (dict "topologyKey" "topology.kubernetes.io/zone") }}
      {{- range $own.topologySpreadConstraints | default $usual }}
      - {{ merge (dict "labelSelector" (.labelSelector | default $selector)) . (dict "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway") | toJson }}
      {{- end }}
{{- end }}

{{/* Takes (list $ ARGUMENTS PORTS CLIENT_SOURCES VARIABLES). */}}
{{- define "muster.deployment" -}}
{{- $arguments := index . 1 -}}
{{- $ports := index . 2 -}}
{{- $clientSources := index . 3 -}}
{{- $variables := index . 4 -}}
{{- with first . -}}
apiVersion: apps/v1
kind: Deployment
{{ include "muster.metadata" (list . "") }}
{{- with .Values.deploymentAnnotations }}
  annotations: {{ toJson . }}
{{- end }}
spec:
  {{- include "muster.replicated" (list . (include "muster.component" .) .Values) | nindent 2 }}
      serviceAccountName: {{ include "muster.name" . }}
      # Calls in flight get 20 s after the delay, and pending writes and releases some more.
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 35 }}
      containers:
        - {{- include "muster.containerBasics" . | nindent 10 }}
          args:
            {{- range $arguments }}
            - {{ quote . }}
            {{- end }}
            - --tls-cert=/etc/muster/tls/tls.crt
            - --tls-key=/etc/muster/tls/tls.key
            - --client-ca=/etc/muster/clients
            {{- if .Values.callers }}
            - --callers=/etc/muster/callers/callers.yaml
            {{- end }}
            - --shutdown-delay={{ .Values.shutdownDelaySeconds }}s
            - --log-level={{ .Values.logLevel }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            {{- range concat $variables (.Values.extraEnv | default list) }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: allocate, containerPort: 8443}
            - {name: metrics, containerPort: 8080}
            {{- range $ports }}
            - {{ toJson . }}
            {{- end }}
          {{- include "muster.probes" . | nindent 10 }}
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: tls, mountPath: /etc/muster/tls, readOnly: true}
            - {name: clients, mountPath: /etc/muster/clients, readOnly: true}
            {{- if .Values.callers }}
            - {name: callers, mountPath: /etc/muster/callers, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
        {{- if .Values.callers }}
        - name: callers
          configMap: {name: {{ include "muster.name" . }}-callers}
        {{- end }}
        - name: tls
          secret: {secretName: {{ include "muster.tlsSecret" . }}}
        - name: clients
          projected:
            sources:
              - configMap: {name: {{ include "muster.name" . }}-clients}
              - configMap: {name: {{ include "muster.name" . }}-certificates, optional: true}
              {{- with .Values.clients.secretName }}
              - secret: {name: {{ quote . }}}
              {{- end }}
              {{- range $clientSources }}
              - {{ toJson . }}
              {{- end }}
{{- end }}
{{- end }}
