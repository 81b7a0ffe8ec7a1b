{{- if eq .Values.mode "full" }}
{{ include "muster.crds" . }}
{{- end }}
