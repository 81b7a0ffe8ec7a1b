# What an SDK server's token may write. templates/_policies.tpl says whose tokens those are.
failurePolicy: Fail
matchConstraints:
  resourceRules:
    - {apiGroups: [agones.dev], apiVersions: [v1], resources: [gameservers], operations: [UPDATE]}
variables:
  - {name: labels, expression: "object.metadata.?labels.orValue({})"}
  - {name: oldLabels, expression: "oldObject.metadata.?labels.orValue({})"}
  - {name: annotations, expression: "object.metadata.?annotations.orValue({})"}
  - {name: oldAnnotations, expression: "oldObject.metadata.?annotations.orValue({})"}
validations:
  # A Pod has the name of its GameServer, and the API server vouches for the Pod's name in a token.
  - expression: >-
      request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([]) == [request.name]
    message: the SDK's token can change only the GameServer of its own Pod
    reason: Forbidden
  - expression: >-
      object.spec == oldObject.spec &&
      object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
      object.metadata.?finalizers == oldObject.metadata.?finalizers
    message: the SDK's token cannot change a GameServer's spec, owners or finalizers
    reason: Forbidden
  - expression: >-
      object.?status.?address == oldObject.?status.?address &&
      object.?status.?addresses == oldObject.?status.?addresses &&
      object.?status.?ports == oldObject.?status.?ports &&
      object.?status.?nodeName == oldObject.?status.?nodeName &&
      object.?status.?eviction == oldObject.?status.?eviction
    message: the SDK's token cannot change a GameServer's addresses, ports, node or eviction
    reason: Forbidden
  - expression: >-
      [variables.labels, variables.oldLabels].all(side, side.all(key,
        key.startsWith('agones.dev/sdk-') || variables.labels[?key] == variables.oldLabels[?key]))
    message: the SDK's token can change only labels that begin with agones.dev/sdk-
    reason: Forbidden
  - expression: >-
      [variables.annotations, variables.oldAnnotations].all(side, side.all(key,
        key.startsWith('agones.dev/sdk-') || key.startsWith('muster.dev/sdk-') || key == 'agones.dev/last-allocated' ||
        variables.annotations[?key] == variables.oldAnnotations[?key]))
    message: the SDK's token can change only the SDK's own annotations
    reason: Forbidden
