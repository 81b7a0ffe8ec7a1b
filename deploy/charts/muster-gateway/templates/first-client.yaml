{{- if and .Values.firstClient (eq .Values.tls.source "generated") }}
{{- include "muster.generate" . }}
{{- $old := (lookup "v1" "Secret" .Release.Namespace (print (include "muster.name" .) "-client")).data }}
apiVersion: v1
kind: Secret
{{ include "muster.metadata" (list . "-client") }}
type: kubernetes.io/tls
data:
  ca.crt: {{ b64enc .Values.generated.ca.Cert }}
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
