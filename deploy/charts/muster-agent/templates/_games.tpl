{{/* What an Agones release provides too. Running games need these even after an uninstall. */}}
{{- define "muster.agent.games" }}
{{- $kept := print "annotations: " (include "muster.kept" .) }}
{{- range .Values.gameNamespaces }}
{{- if $.Values.games.createServiceAccount }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: agones-sdk
  namespace: {{ quote . }}
  labels: {{- include "muster.labels" $ | nindent 4 }}
  {{ $kept }}
{{- with $.Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}
{{- if $.Values.games.createDisruptionBudget }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "muster.metadata" (list $ "-games" .) }}
  {{ $kept }}
spec:
  maxUnavailable: 0%
  selector:
    matchLabels:
      agones.dev/safe-to-evict: "false"
{{- end }}{{- end }}
{{- end }}

{{/* Only Autopilot has that webhook. */}}
{{- define "muster.agent.cloudProduct" -}}
{{- $given := .Values.games.cloudProduct | default "auto" -}}
{{- if ne $given "auto" -}}
{{ $given }}
{{- else if lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" "sasecret-redacter.config.common-webhooks.networking.gke.io" -}}
gke-autopilot
{{- else -}}
generic
{{- end -}}
{{- end }}

{{- define "muster.agent.maxListCapacity" -}}
{{ .Values.games.maxListCapacity | default 1000 | int }}
{{- end }}

{{/* Only lists have these two bounds. */}}
{{- define "muster.agent.crds" -}}
{{- $most := include "muster.agent.maxListCapacity" . -}}
{{ .Files.Get "crds.yaml" | replace "\r\n" "\n" | replace "maximum: 1000.0\n" (printf "maximum: %s\n" $most) | replace "maxItems: 1000\n" (printf "maxItems: %s\n" $most) }}
{{- end }}
