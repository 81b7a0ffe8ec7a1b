{{ include "muster.certificate" . }}
{{- if and .Values.firstClient (include "muster.isGeneratedByHelm" .) }}
{{- include "muster.generate" . }}
{{- $old := (lookup "v1" "Secret" .Release.Namespace (print (include "muster.name" .) "-client")).data }}
---
apiVersion: v1
kind: Secret
{{ include "muster.metadata" (list . "-client") }}
type: kubernetes.io/tls
data:
  ca.crt: {{ b64enc .Values.generated.bundle }}
  {{- if $old }}
  tls.crt: {{ index $old "tls.crt" }}
  tls.key: {{ index $old "tls.key" }}
  {{- else }}
  {{- $subject := printf "%s first client" (include "muster.name" .) }}
  {{- $client := genSelfSignedCert $subject nil nil (int (min .Values.tls.days 90)) }}
  tls.crt: {{ b64enc $client.Cert }}
  tls.key: {{ b64enc $client.Key }}
  {{- end }}
{{- end }}
{{- if and (eq .Values.tls.source "generated") (include "muster.isOnlyRendered" .) }}
{{ include "muster.certificatesJob" (list . (empty .Values.firstClient | ternary list (list "--first-client")) list) }}
{{- end }}
