{{- if (.Values.link | default dict).enabled }}
{{- /* After --reuse-values on a release from before these values, the chart's defaults are absent. */}}
{{- $service := .Values.link.service | default dict }}
apiVersion: v1
kind: Service
{{ include "muster.labelledMetadata" (list . "-link" $service.labels) }}
  annotations: {{ $service.annotations | default dict | toJson }}
spec:
  {{- include "muster.serviceSpec" $service | nindent 2 }}
  # A new replica is not ready until its links have arrived, and one that is stopping still needs them.
  publishNotReadyAddresses: true
  selector: {{- include "muster.selector" . | nindent 4 }}
  ports:
    - name: link
      port: {{ $service.port | default 443 }}
      targetPort: link
      {{- with $service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
{{- end }}
