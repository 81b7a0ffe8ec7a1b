{{/*
What the agent and gateway charts share. Each links to this chart, so a checkout installs as it is.
After `--reuse-values`, values that an earlier chart lacked are nil, so no template counts on their defaults.
*/}}

{{- define "muster.name" -}}
{{- $name := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{/* Of an object without a namespace. The release's is part of it, so that two releases do not collide. */}}
{{- define "muster.clusterName" -}}
{{ .Release.Namespace }}-{{ include "muster.name" . }}
{{- end }}

{{- define "muster.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* Not empty if the templates are only rendered, as by `helm template` and Argo CD. `lookup` then finds nothing. */}}
{{- define "muster.isOnlyRendered" -}}
{{- if not (lookup "v1" "Namespace" "" "kube-system") }}true{{ end -}}
{{- end }}

{{/* Takes a value whose default is true. Not empty unless it is false. */}}
{{- define "muster.isOn" -}}
{{- if ne (toString .) "false" }}true{{ end -}}
{{- end }}

{{/* Annotations that keep each tool from deleting an object with the release. */}}
{{- define "muster.kept" -}}
{"helm.sh/resource-policy": "keep", "argocd.argoproj.io/sync-options": "Prune=false,Delete=false", "kustomize.toolkit.fluxcd.io/prune": "disabled"}
{{- end }}

{{- define "muster.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes (list $ COMPONENT MORE), where MORE are labels that a value adds. */}}
{{- define "muster.labelsOf" -}}
{{- $root := first . -}}
{{- $own := dict
  "app.kubernetes.io/name" (eq (index . 1) (include "muster.component" $root) | ternary $root.Chart.Name (print "muster-" (index . 1)))
  "app.kubernetes.io/instance" $root.Release.Name
  "app.kubernetes.io/version" $root.Chart.AppVersion
  "app.kubernetes.io/managed-by" $root.Release.Service
  "muster.dev/component" (index . 1) -}}
{{- merge $own (last . | default dict) ($root.Values.commonLabels | default dict) | toYaml -}}
{{- end }}

{{- define "muster.component" -}}
{{ trimPrefix "muster-" .Chart.Name }}
{{- end }}

{{- define "muster.labels" -}}
{{ include "muster.labelsOf" (list . (include "muster.component" .) dict) }}
{{- end }}

{{/* Takes (list $ SUFFIX) or (list $ SUFFIX NAMESPACE). */}}
{{- define "muster.metadata" -}}
{{- $root := first . -}}
metadata:
  name: {{ include "muster.name" $root }}{{ index . 1 }}
  namespace: {{ eq (len .) 3 | ternary (last .) $root.Release.Namespace | quote }}
  labels: {{- include "muster.labels" $root | nindent 4 }}
{{- end }}

{{/* Takes (list $ SUFFIX LABELS). */}}
{{- define "muster.labelledMetadata" -}}
{{- $root := first . -}}
metadata:
  name: {{ include "muster.name" $root }}{{ index . 1 }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels: {{- include "muster.labelsOf" (list $root (include "muster.component" $root) (last .)) | nindent 4 }}
{{- end }}

{{/* Takes (list $ SUFFIX). */}}
{{- define "muster.clusterMetadata" -}}
metadata:
  name: {{ include "muster.clusterName" (first .) }}{{ last . }}
  labels: {{- include "muster.labels" (first .) | nindent 4 }}
{{- end }}
