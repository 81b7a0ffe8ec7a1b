{{/* What the agent and gateway charts share. Each links to this chart, so a checkout installs as it is. */}}

{{- define "muster.name" -}}
{{- $name := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) -}}
{{- trunc 50 $name | trimSuffix "-" -}}
{{- end }}

{{- define "muster.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "muster.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "muster.labels" -}}
{{ include "muster.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
muster.dev/component: {{ trimPrefix "muster-" .Chart.Name }}
{{- end }}

{{/* Takes (list $ SUFFIX) or (list $ SUFFIX NAMESPACE). */}}
{{- define "muster.metadata" -}}
{{- $root := first . -}}
metadata:
  name: {{ include "muster.name" $root }}{{ index . 1 }}
  namespace: {{ eq (len .) 3 | ternary (last .) $root.Release.Namespace | quote }}
  labels: {{- include "muster.labels" $root | nindent 4 }}
{{- end }}

{{/* Takes (list $ SUFFIX). The namespace is part of the name, so that two releases do not collide. */}}
{{- define "muster.clusterMetadata" -}}
{{- $root := first . -}}
metadata:
  name: {{ $root.Release.Namespace }}-{{ include "muster.name" $root }}{{ last . }}
  labels: {{- include "muster.labels" $root | nindent 4 }}
{{- end }}

{{- define "muster.subject" -}}
subjects:
  - {kind: ServiceAccount, name: {{ include "muster.name" . }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}

{{/* Takes (list $ SUFFIX NAMESPACE RULES): a Role, and its binding to the release's account. */}}
{{- define "muster.role" -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "muster.metadata" (initial .) }}
rules: {{- last . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "muster.metadata" (initial .) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "muster.name" (first .) }}{{ index . 1 }}}
{{ include "muster.subject" (first .) }}
{{- end }}

{{/* Takes (list $ RULES). */}}
{{- define "muster.clusterRole" -}}
{{- $root := first . -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "muster.clusterMetadata" (list $root "") }}
rules: {{- last . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "muster.clusterMetadata" (list $root "") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $root.Release.Namespace }}-{{ include "muster.name" $root }}}
{{ include "muster.subject" $root }}
{{- end }}

{{- define "muster.tlsSecret" -}}
{{- if eq .Values.tls.source "existing" -}}
{{ required "tls.source=existing needs tls.secretName" .Values.tls.secretName }}
{{- else -}}
{{ include "muster.name" . }}-tls
{{- end -}}
{{- end }}

{{/* The names and addresses that the serving certificate must have, as JSON. */}}
{{- define "muster.hosts" -}}
{{- $names := list -}}
{{- $ips := list -}}
{{- range $service := list (include "muster.name" .) (printf "%s-api" (include "muster.name" .)) -}}
{{- $inCluster := printf "%s.%s.svc" $service $.Release.Namespace -}}
{{- $names = concat $names (list $inCluster (printf "%s.cluster.local" $inCluster)) -}}
{{- end -}}
{{- /* Over a link, only its certificate tells an agent from another cluster's. */ -}}
{{- if and .Values.clusterName (.Values.link | default dict).enabled -}}
{{- $names = append $names .Values.clusterName -}}
{{- end -}}
{{- range .Values.tls.hosts -}}
{{- if regexMatch "^[0-9.]+$|:" . }}{{ $ips = append $ips . }}{{ else }}{{ $names = append $names . }}{{ end -}}
{{- end -}}
{{- dict "names" $names "ips" $ips | toJson -}}
{{- end }}

{{/*
Sets .Values.generated to a CA and a serving certificate, once for the whole release. The CA outlives upgrades, so
callers go on trusting it. The certificate does too, unless it was deleted or its hosts have changed.
*/}}
{{- define "muster.generate" -}}
{{- if not .Values.generated -}}
{{- $name := include "muster.name" . -}}
{{- $hosts := include "muster.hosts" . -}}
{{- $days := int .Values.tls.days -}}
{{- $oldCa := (lookup "v1" "Secret" .Release.Namespace (printf "%s-ca" $name)).data -}}
{{- $old := lookup "v1" "Secret" .Release.Namespace (printf "%s-tls" $name) -}}
{{- $ca := "" -}}
{{- if $oldCa -}}
{{- $ca = buildCustomCert (index $oldCa "tls.crt") (index $oldCa "tls.key") -}}
{{- else -}}
{{- $ca = genCA (printf "%s CA" $name) 3650 -}}
{{- end -}}
{{- $serving := "" -}}
{{- if and $oldCa $old (eq (dig "metadata" "annotations" "muster.dev/hosts" "" $old) $hosts) -}}
{{- $serving = buildCustomCert (index $old.data "tls.crt") (index $old.data "tls.key") -}}
{{- else -}}
{{- $serving = genSignedCert $name (fromJson $hosts).ips (fromJson $hosts).names $days $ca -}}
{{- end -}}
{{- $_ := set .Values "generated" (dict "ca" $ca "serving" $serving) -}}
{{- end -}}
{{- end }}

{{- define "muster.certificate" -}}
{{- if eq .Values.tls.source "generated" }}
{{- include "muster.generate" . }}
---
apiVersion: v1
kind: Secret
{{ include "muster.metadata" (list . "-ca") }}
type: kubernetes.io/tls
data:
  tls.crt: {{ b64enc .Values.generated.ca.Cert }}
  tls.key: {{ b64enc .Values.generated.ca.Key }}
---
apiVersion: v1
kind: Secret
{{ include "muster.metadata" (list . "-tls") }}
  annotations:
    muster.dev/hosts: {{ include "muster.hosts" . | quote }}
type: kubernetes.io/tls
data:
  ca.crt: {{ b64enc .Values.generated.ca.Cert }}
  tls.crt: {{ b64enc .Values.generated.serving.Cert }}
  tls.key: {{ b64enc .Values.generated.serving.Key }}
{{- else if eq .Values.tls.source "certManager" }}
{{- $hosts := include "muster.hosts" . | fromJson }}
{{- $_ := required "tls.source=certManager needs tls.issuerRef.name" .Values.tls.issuerRef.name }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "muster.metadata" (list . "") }}
spec:
  secretName: {{ include "muster.tlsSecret" . }}
  issuerRef: {{ toJson .Values.tls.issuerRef }}
  commonName: {{ include "muster.name" . }}
  dnsNames: {{ toJson $hosts.names }}
  ipAddresses: {{ toJson $hosts.ips }}
  usages: [digital signature, key encipherment, server auth, client auth]
{{- end }}
{{- end }}

{{/* Takes (list $ ANNOTATIONS): the account, the client list, the Services, the budget and the monitor. */}}
{{- define "muster.surroundings" -}}
{{- $annotations := last . -}}
{{- with first . }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "muster.metadata" (list . "") }}
---
apiVersion: v1
kind: ConfigMap
{{ include "muster.metadata" (list . "-clients") }}
{{- with .Values.clients.certificates }}
data:
  {{- range $name, $pem := . }}
  {{ printf "%s.crt" $name | quote }}: {{ quote $pem }}
  {{- end }}
{{- end }}
{{- with .Values.callers }}
---
apiVersion: v1
kind: ConfigMap
{{ include "muster.metadata" (list $ "-callers") }}
data:
  callers.yaml: {{ dict "callers" . | toYaml | quote }}
{{- end }}
---
apiVersion: v1
kind: Service
{{ include "muster.metadata" (list . "") }}
  annotations: {{ merge (dict) $annotations .Values.service.annotations | toJson }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "muster.selector" . | nindent 4 }}
  {{- with .Values.service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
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
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "muster.metadata" (list . "") }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "muster.selector" . | nindent 6 }}
{{- if .Values.metrics.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "muster.metadata" (list . "") }}
    {{- range $key, $value := .Values.metrics.serviceMonitorLabels }}
    {{ quote $key }}: {{ quote $value }}
    {{- end }}
spec:
  selector:
    matchLabels: {{- include "muster.selector" . | nindent 6 }}
  endpoints:
    - {port: metrics, honorLabels: true}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes (list $ ARGUMENTS PORTS CLIENT_SOURCES VARIABLES). */}}
{{- define "muster.deployment" -}}
{{- $arguments := index . 1 -}}
{{- $ports := index . 2 -}}
{{- $clientSources := index . 3 -}}
{{- $variables := index . 4 -}}
{{- $root := first . -}}
{{- with $root -}}
apiVersion: apps/v1
kind: Deployment
{{ include "muster.metadata" (list . "") }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "muster.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "muster.labels" . | fromYaml) .Values.podLabels | toJson }}
      {{- $scrape := dict "prometheus.io/scrape" "true" "prometheus.io/port" "8080" "prometheus.io/path" "/metrics" }}
      annotations: {{ merge (dict) .Values.podAnnotations (ternary $scrape (dict) .Values.metrics.scrapeAnnotations) | toJson }}
    spec:
      serviceAccountName: {{ include "muster.name" . }}
      # Calls in flight get 20 s after the delay, and pending writes and releases some more.
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 35 }}
      # A Service named muster would otherwise set MUSTER_ variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "muster.selector" $root | nindent 14 }}
        {{- end }}
      containers:
        - name: muster
          image: {{ include "muster.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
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
            {{- range $variables }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: allocate, containerPort: 8443}
            - {name: metrics, containerPort: 8080}
            {{- range $ports }}
            - {{ toJson . }}
            {{- end }}
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /live, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /etc/muster/tls, readOnly: true}
            - {name: clients, mountPath: /etc/muster/clients, readOnly: true}
            {{- if .Values.callers }}
            - {name: callers, mountPath: /etc/muster/callers, readOnly: true}
            {{- end }}
      volumes:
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
              {{- with .Values.clients.secretName }}
              - secret: {name: {{ quote . }}}
              {{- end }}
              {{- range $clientSources }}
              - {{ toJson . }}
              {{- end }}
{{- end }}
{{- end }}

{{/*
Takes (list $ CRDS). Those that are absent or this release's own, so never Agones'. Helm 4 would overwrite those from a crds/ folder.
An uninstall leaves them, since deleting one deletes every object of its kind.
*/}}
{{- define "muster.crds" -}}
{{- $root := first . }}
{{- range $text := last . | splitList "---\n" | compact }}
{{- $crd := fromYaml $text }}
{{- $found := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $crd.metadata.name }}
{{- $marks := dig "metadata" "annotations" (dict) $found }}
{{- $owner := printf "%s/%s" (get $marks "meta.helm.sh/release-namespace") (get $marks "meta.helm.sh/release-name") }}
{{- if and $root.Values.installCrds (or (not $found) (eq $owner (printf "%s/%s" $root.Release.Namespace $root.Release.Name))) }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
