# What the chart registers with the API server, in short. CA stands for the certificate.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: muster}
webhooks:
  - name: defaults.muster.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service: {namespace: muster, name: muster-api, port: 443, path: /mutate}
      caBundle: CA
    rules:
      - {apiGroups: [agones.dev], apiVersions: [v1], resources: [gameservers], operations: [CREATE]}
      - {apiGroups: [agones.dev], apiVersions: [v1], resources: [fleets, gameserversets], operations: [CREATE, UPDATE]}
      - {apiGroups: [autoscaling.agones.dev], apiVersions: [v1], resources: [fleetautoscalers], operations: [CREATE, UPDATE]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: muster}
webhooks:
  - name: checks.muster.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service: {namespace: muster, name: muster-api, port: 443, path: /validate}
      caBundle: CA
    rules:
      - {apiGroups: [agones.dev], apiVersions: [v1], resources: [gameservers], operations: [CREATE]}
      - {apiGroups: [agones.dev], apiVersions: [v1], resources: [fleets, gameserversets], operations: [CREATE, UPDATE]}
      - {apiGroups: [autoscaling.agones.dev], apiVersions: [v1], resources: [fleetautoscalers], operations: [CREATE, UPDATE]}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.allocation.agones.dev}
spec:
  group: allocation.agones.dev
  version: v1
  groupPriorityMinimum: 1000
  versionPriority: 15
  service: {namespace: muster, name: muster-api, port: 443}
  caBundle: CA
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: muster-api, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: [{kind: ServiceAccount, namespace: muster, name: muster-agent}]
