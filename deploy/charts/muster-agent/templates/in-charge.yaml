{{- /* What only one of Agones and Muster can have. In the migrate mode, `muster migrate` applies it from the ConfigMap. */}}
{{- if eq .Values.mode "full" }}
{{ include "muster.crds" (list . (include "muster.agent.crds" .)) }}
{{ include "muster.agent.games" . }}
{{ include "muster.agent.policies" . }}
{{- if .Values.api.enabled }}
{{ include "muster.agent.webhooks" . }}
{{- end }}
{{- else if eq .Values.mode "migrate" }}
{{- if not .Values.api.enabled }}
{{- fail "mode=migrate needs api.enabled=true" }}
{{- end }}
{{- $settings := dict
  "release" .Release.Name
  "deployment" (include "muster.name" .)
  "gameNamespaces" .Values.gameNamespaces
  "portRanges" .Values.games.portRanges
  "maxListCapacity" (include "muster.agent.maxListCapacity" . | int)
  "cloudProduct" (include "muster.agent.cloudProduct" .)
  "architectures" (.Values.image.architectures | default list)
  "createServiceAccount" .Values.games.createServiceAccount
  "pingServices" (include "muster.ping.followed" . | splitList "," | compact) }}
apiVersion: v1
kind: ConfigMap
{{ include "muster.metadata" (list . "-migration") }}
    muster.dev/migration: "true"
data:
  settings.json: {{ toJson $settings | quote }}
  takeover.yaml: {{ print (include "muster.agent.policies" .) (include "muster.agent.webhooks" .) | quote }}
  finish.yaml: {{ include "muster.agent.games" . | quote }}
  crds.yaml: {{ include "muster.agent.crds" . | quote }}
{{- else if lookup "v1" "ConfigMap" .Release.Namespace (print (include "muster.name" .) "-takeover") }}
{{- fail "this agent is in charge of the cluster; run `muster migrate undo` first" }}
{{- end }}
