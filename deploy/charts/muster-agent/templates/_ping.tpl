{{/* Not the agent's name, so that none of the agent's Services or budgets selects a ping Pod. */}}
{{- define "muster.ping.selector" -}}
app.kubernetes.io/name: muster-ping
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "muster.ping.labels" -}}
{{ include "muster.labelsOf" (list . "ping" dict) }}
{{- end }}

{{/* Takes (list $ NAME). */}}
{{- define "muster.ping.metadata" -}}
metadata:
  name: {{ last . | quote }}
  namespace: {{ (first .).Release.Namespace | quote }}
  labels: {{- include "muster.ping.labels" (first .) | nindent 4 }}
{{- end }}

{{/* The names of the chart's ping Services by protocol, as JSON. After --reuse-values, there may be no ping values. */}}
{{- define "muster.ping.services" -}}
{{- $ping := .Values.ping | default dict -}}
{{- $names := dict -}}
{{- if $ping.enabled -}}
{{- if not (and $ping.udp $ping.http (hasKey $ping "rate") (hasKey $ping "totalRate")) -}}
{{- fail "the defaults of ping are missing: upgrade with --reset-then-reuse-values, not --reuse-values" -}}
{{- end -}}
{{- range $protocol := list "udp" "http" -}}
{{- $service := get $ping $protocol -}}
{{- if $service.enabled -}}
{{- $_ := set $names $protocol ($service.name | default (printf "%s-ping-%s" (include "muster.name" $) $protocol)) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- toJson $names -}}
{{- end }}

{{/* Each Service that the allocator follows, as NAMESPACE/NAME, separated by commas. */}}
{{- define "muster.ping.followed" -}}
{{- $ping := .Values.ping | default dict -}}
{{- if and $ping.addresses $ping.existingServices -}}
{{- fail "set ping.addresses or ping.existingServices, not both" -}}
{{- end -}}
{{- $followed := list -}}
{{- if not $ping.addresses -}}
{{- range $ping.existingServices | default (include "muster.ping.services" . | fromJson | values | sortAlpha) -}}
{{- $followed = append $followed (contains "/" . | ternary . (print $.Release.Namespace "/" .)) -}}
{{- end -}}
{{- end -}}
{{- join "," $followed -}}
{{- end }}
