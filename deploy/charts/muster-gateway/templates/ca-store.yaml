{{- define "muster.gateway.caStore" -}}
{{- if include "muster.isOn" .Values.followRegionCas }}{{ include "muster.name" . }}-region-cas{{ end -}}
{{- end }}

{{- with include "muster.gateway.caStore" . }}
{{- /* The gateways write its data. Without that, they would trust no region whose CA has changed. */}}
apiVersion: v1
kind: ConfigMap
{{ include "muster.metadata" (list $ "-region-cas") }}
  annotations: {{ include "muster.kept" $ }}
{{- $rule := dict "apiGroups" (list "") "resources" (list "configmaps") "resourceNames" (list .) "verbs" (list "list" "watch" "patch") }}
{{ include "muster.role" (list $ "-region-cas" $.Release.Namespace (toJson (list $rule))) }}
{{- end }}
