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
Sets .Values.generated to a CA, a serving certificate and the CAs to trust, once for the whole release.
The CA outlives upgrades. So does the certificate, unless it was deleted or its hosts have changed.
A CA that was deleted stays trusted beside the new one, so that callers can learn of that before it signs anything.
`muster certificates` keeps to the same rules.
*/}}
{{- define "muster.generate" -}}
{{- if not .Values.generated -}}
{{- $name := include "muster.name" . -}}
{{- $hosts := include "muster.hosts" . -}}
{{- $oldCa := (lookup "v1" "Secret" .Release.Namespace (printf "%s-ca" $name)).data -}}
{{- $old := lookup "v1" "Secret" .Release.Namespace (printf "%s-tls" $name) -}}
{{- $ca := "" -}}
{{- $previous := "" -}}
{{- if $oldCa -}}
{{- $ca = buildCustomCert (index $oldCa "tls.crt") (index $oldCa "tls.key") -}}
{{- $previous = get $oldCa "previous.crt" | default "" | b64dec -}}
{{- else -}}
{{- $ca = genCA (printf "%s CA" $name) 3650 -}}
{{- $previous = regexFindAll "-----BEGIN[^-]+-----[^-]+-----END[^-]+-----\n" (dig "data" "ca.crt" "" $old | b64dec) 2 | join "" -}}
{{- end -}}
{{- $serving := "" -}}
{{- if eq (dig "metadata" "annotations" "muster.dev/hosts" "" $old) $hosts -}}
{{- $serving = buildCustomCert (index $old.data "tls.crt") (index $old.data "tls.key") -}}
{{- else -}}
{{- $serving = genSignedCert $name (fromJson $hosts).ips (fromJson $hosts).names (int .Values.tls.days) $ca -}}
{{- end -}}
{{- $_ := set .Values "generated" (dict "ca" $ca "previous" $previous "bundle" (print $ca.Cert $previous) "serving" $serving) -}}
{{- end -}}
{{- end }}

{{/* Not empty if Helm makes the certificates. Where it only renders, each render would make others, so a Job does. */}}
{{- define "muster.isGeneratedByHelm" -}}
{{- if and (eq .Values.tls.source "generated") (not (include "muster.isOnlyRendered" .)) }}true{{ end -}}
{{- end }}

{{- define "muster.certificate" -}}
{{- if include "muster.isGeneratedByHelm" . }}
{{- include "muster.generate" . }}
---
apiVersion: v1
kind: Secret
{{ include "muster.metadata" (list . "-ca") }}
type: kubernetes.io/tls
data:
  tls.crt: {{ b64enc .Values.generated.ca.Cert }}
  tls.key: {{ b64enc .Values.generated.ca.Key }}
  {{- with .Values.generated.previous }}
  previous.crt: {{ b64enc . }}
  {{- end }}
---
apiVersion: v1
kind: Secret
{{ include "muster.metadata" (list . "-tls") }}
  annotations:
    muster.dev/hosts: {{ include "muster.hosts" . | quote }}
type: kubernetes.io/tls
data:
  ca.crt: {{ b64enc .Values.generated.bundle }}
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
  {{- range $field := list "duration" "renewBefore" }}
  {{- with get $.Values.tls $field }}
  {{ $field }}: {{ quote . }}
  {{- end }}
  {{- end }}
  usages: [digital signature, key encipherment, server auth, client auth]
{{- end }}
{{- end }}
