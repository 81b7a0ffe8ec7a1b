{{- if and (ne .Values.mode "allocator") .Values.api.enabled }}
apiVersion: v1
kind: Service
{{ include "muster.metadata" (list . "-api") }}
spec:
  selector: {{- include "muster.selector" . | nindent 4 }}
  ports:
    - {name: api, port: 443, targetPort: api}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "muster.clusterMetadata" (list . "-front-proxy") }}
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
{{ include "muster.subject" . }}
{{- end }}
