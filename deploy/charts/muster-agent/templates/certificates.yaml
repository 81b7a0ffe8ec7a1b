{{ include "muster.certificate" . }}
{{- if include "muster.agent.needsInjection" . }}
{{- $arguments := list }}
{{- $rules := list }}
{{- if and (eq .Values.mode "full") .Values.api.enabled }}
{{- $name := include "muster.clusterName" . }}
{{- $mutating := list $name }}
{{- if eq (include "muster.agent.cloudProduct" .) "gke-autopilot" }}
{{- $mutating = append $mutating (print "zzz-" $name) }}
{{- end }}
{{- $targets := list
  (list "--mutating=" "admissionregistration.k8s.io" "mutatingwebhookconfigurations" $mutating)
  (list "--validating=" "admissionregistration.k8s.io" "validatingwebhookconfigurations" (list $name))
  (list "--api-service=" "apiregistration.k8s.io" "apiservices" (list "v1.allocation.agones.dev")) }}
{{- range $target := $targets }}
{{- $rule := dict "apiGroups" (slice $target 1 2) "resources" (slice $target 2 3) "resourceNames" (last $target) "verbs" (list "get" "patch") }}
{{- $rules = append $rules $rule }}
{{- range last $target }}
{{- $arguments = append $arguments (print (first $target) .) }}
{{- end }}
{{- end }}
{{- end }}
{{- if or $rules (eq .Values.tls.source "generated") }}
{{ include "muster.certificatesJob" (list . $arguments $rules) }}
{{- end }}
{{- end }}
