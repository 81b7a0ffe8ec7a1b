# What `muster migrate` looks for in a release of Agones. Its Pods do nothing, and Muster's agent answers for its webhook and its API.
# The checks fill in $ADDRESS, $CA and $RECORD.
{apiVersion: v1, kind: Namespace, metadata: {name: agones-system}}
---
apiVersion: v1
kind: Secret
metadata: {name: sh.helm.release.v1.agones.v1, namespace: agones-system, labels: {owner: helm, name: agones}}
stringData: {release: $RECORD}
---
apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: agones-controller
      namespace: agones-system
      labels: &app {app: agones}
      annotations: &release {meta.helm.sh/release-name: agones, meta.helm.sh/release-namespace: agones-system}
    spec:
      replicas: 2
      selector: {matchLabels: {agones.dev/role: controller}}
      template:
        metadata: {labels: {agones.dev/role: controller}}
        spec:
          terminationGracePeriodSeconds: 1
          containers:
            - name: controller
              image: pause:local
              env:
                - {name: MIN_PORT, value: "7000"}
                - {name: MAX_PORT, value: "8000"}
                - {name: ADDITIONAL_PORT_RANGES, value: '{"voice": [9000, 9100]}'}
                - {name: SIDECAR_CPU_REQUEST, value: 20m}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: agones-extensions, namespace: agones-system, labels: *app, annotations: *release}
    spec:
      selector: {matchLabels: {agones.dev/role: extensions}}
      template:
        metadata: {labels: {agones.dev/role: extensions}}
        spec: {terminationGracePeriodSeconds: 1, containers: [{name: extensions, image: "pause:local"}]}
  - apiVersion: v1
    kind: Service
    metadata: {name: agones-controller-service, namespace: agones-system, labels: *app, annotations: *release}
    spec: {type: ExternalName, externalName: $ADDRESS}
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: {name: agones-gameserver-safe-to-evict-false, namespace: kube-public, annotations: *release}
    spec: {maxUnavailable: 0, selector: {}}
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    metadata: {name: agones-validation-webhook, labels: *app, annotations: *release}
    webhooks:
      - name: validations.agones.dev
        admissionReviewVersions: [v1]
        sideEffects: None
        clientConfig: {service: {namespace: agones-system, name: agones-controller-service, path: /validate}, caBundle: $CA}
        # Not the probe for Muster's webhook, which the real one lets pass.
        matchConditions: [{name: plain, expression: "size(object.metadata.?annotations.orValue({})) == 0"}]
        rules:
          - {apiGroups: [autoscaling.agones.dev], apiVersions: [v1], resources: [fleetautoscalers], operations: [CREATE]}
  - apiVersion: apiregistration.k8s.io/v1
    kind: APIService
    metadata: {name: v1.allocation.agones.dev, labels: *app, annotations: *release}
    spec:
      group: allocation.agones.dev
      version: v1
      groupPriorityMinimum: 1000
      versionPriority: 15
      service: {namespace: agones-system, name: agones-controller-service}
      caBundle: $CA
