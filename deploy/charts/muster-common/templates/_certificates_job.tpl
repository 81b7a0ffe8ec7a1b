{{/*
Takes (list $ ARGUMENTS RULES): `muster certificates` as a Job, with more arguments and the cluster-wide rules that
they need. Its account is its own, so that no server can change a webhook or read the CA's key.
*/}}
{{- define "muster.certificatesJob" -}}
{{- $arguments := index . 1 -}}
{{- $rules := last . -}}
{{- with first . }}
{{- $name := include "muster.name" . }}
{{- $account := print $name "-certificates" }}
{{- $secrets := dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list (include "muster.tlsSecret" .)) "verbs" (list "get") }}
{{- $arguments = concat (list "certificates" (print "--namespace=" .Release.Namespace) (print "--secret=" (include "muster.tlsSecret" .))) $arguments }}
{{- if eq .Values.tls.source "generated" }}
{{- $arguments = concat $arguments (list (print "--generate=" $name) (print "--hosts=" (include "muster.hosts" .)) (print "--days=" (int .Values.tls.days))) }}
{{- $_ := set $secrets "resourceNames" (list (print $name "-ca") (print $name "-tls") (print $name "-client")) }}
{{- $_ := set $secrets "verbs" (list "get" "create" "patch") }}
{{- end }}
{{- $pod := include "muster.certificatesPod" (list . $account $arguments) }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "muster.metadata" (list . "-certificates") }}
  {{- /* Argo CD leaves a hook out of its comparison, so a change to the Job alone would start no sync. */}}
  annotations: {muster.dev/job: {{ sha256sum $pod | quote }}}
{{- range $kind, $granted := dict "Role" (list $secrets) "ClusterRole" $rules }}
{{- if $granted }}
{{- $metadata := include (eq $kind "Role" | ternary "muster.metadata" "muster.clusterMetadata") (list (first $) "-certificates") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ $metadata }}
rules: {{ toJson $granted }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ (fromYaml $metadata).metadata.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ (first $).Release.Namespace | quote }}}
{{- end }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
{{- /* A Job's Pod cannot be changed, so another Pod means another name. */}}
{{ include "muster.metadata" (list . (print "-tls-" (sha256sum $pod | trunc 8))) }}
  annotations:
    argocd.argoproj.io/hook: Sync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
spec:
  # Once it is gone, the next apply runs it again.
  ttlSecondsAfterFinished: 60
  template: {{- $pod | nindent 4 }}
{{- end }}
{{- end }}

{{/* Takes (list $ ACCOUNT ARGUMENTS). */}}
{{- define "muster.certificatesPod" -}}
{{- $root := first . -}}
metadata:
  labels: {{- include "muster.labelsOf" (list $root "certificates" $root.Values.podLabels) | nindent 4 }}
spec:
  serviceAccountName: {{ index . 1 }}
  restartPolicy: OnFailure
  {{- include "muster.podBasics" (list $root $root.Values) | nindent 2 }}
  containers:
    - {{- include "muster.containerBasics" $root | nindent 6 }}
      args: {{ last . | toJson }}
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 128Mi}
{{- end }}
