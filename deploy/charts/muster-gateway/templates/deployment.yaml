{{- $arguments := list "gateway" }}
{{- if eq (len .Values.policyNamespaces) 1 }}
{{- $arguments = append $arguments (print "--watch-namespace=" (first .Values.policyNamespaces)) }}
{{- end }}
{{- with .Values.defaultWait }}
{{- $arguments = append $arguments (print "--default-wait=" .) }}
{{- end }}
{{- with .Values.latencyTolerance }}
{{- $arguments = append $arguments (print "--latency-tolerance=" .) }}
{{- end }}
{{- with .Values.localAgent }}
{{- $arguments = append $arguments (print "--local-agent=" .) }}
{{- end }}
{{- $variables := list }}
{{- if include "muster.gateway.caStore" . }}
{{- /* A variable, which an older image ignores where it would refuse a flag. */}}
{{- $variables = list (dict "name" "MUSTER_CA_STORE" "value" (include "muster.gateway.caStore" .)) }}
{{- end }}
{{- $ports := list }}
{{- if (.Values.link | default dict).enabled }}
{{- $arguments = append $arguments "--link-listen=:8444" }}
{{- $ports = list (dict "name" "link" "containerPort" 8444) }}
{{- end }}
{{- $clients := list }}
{{- if and .Values.firstClient (eq .Values.tls.source "generated") }}
{{- $certificate := dict "key" "tls.crt" "path" "first-client.pem" }}
{{- $clients = list (dict "secret" (dict "name" (print (include "muster.name" .) "-client") "items" (list $certificate))) }}
{{- end }}
{{ include "muster.deployment" (list . $arguments $ports $clients $variables) }}
