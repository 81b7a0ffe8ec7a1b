{{/*
The ConfigMaps of trusted clients. `muster join` adds its entries to the binaryData of NAME-clients.

Version 0.1.0 added them to its data, all of which Helm 3 erases when an upgrade or a rollback stops giving data.
So while such entries remain, each revision gives data if the last one did, and otherwise uses another ConfigMap.
*/}}
{{- define "muster.clients" -}}
{{- $data := dict }}
{{- range $name, $pem := .Values.clients.certificates }}
{{- $_ := set $data (print $name ".crt") $pem }}
{{- end }}
{{- $live := dict }}
{{- range $key, $_ := (lookup "v1" "ConfigMap" .Release.Namespace (print (include "muster.name" .) "-clients")).data }}
{{- $_ := set $live (hasPrefix "gateway_" $key | ternary "joined" "given") true }}
{{- end }}
{{- $maps := dict "-clients" $data }}
{{- if and $live.joined $live.given }}
{{- $_ := set $data "README" "This entry keeps those of muster join from being erased." }}
{{- else if and $live.joined $data }}
{{- $maps = dict "-clients" dict "-certificates" $data }}
{{- end }}
{{- range $suffix, $entries := $maps }}
---
apiVersion: v1
kind: ConfigMap
{{ include "muster.metadata" (list $ $suffix) }}
{{- with $entries }}
data: {{- toYaml . | nindent 2 }}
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
{{- end }}
