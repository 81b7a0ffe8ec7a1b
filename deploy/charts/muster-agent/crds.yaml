---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gameservers.agones.dev
spec:
  group: agones.dev
  names:
    kind: GameServer
    plural: gameservers
    shortNames:
    - gs
    singular: gameserver
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.address
      name: Address
      type: string
    - jsonPath: .status.ports[0].port
      name: Port
      type: string
    - jsonPath: .status.nodeName
      name: Node
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          One game server process, the Pod that runs it, and its place in the allocation
          life cycle.
        properties:
          spec:
            description: How to run the game server.
            properties:
              container:
                description: Which of the template's containers is the game. Needed when there are several.
                maxLength: 63
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              counters:
                additionalProperties:
                  description: A count that stays between 0 and its capacity.
                  properties:
                    capacity:
                      default: 1000
                      description: The highest that the count may go.
                      format: int64
                      minimum: 0.0
                      type: integer
                    count:
                      default: 0
                      description: The current value.
                      format: int64
                      minimum: 0.0
                      type: integer
                  type: object
                description: >-
                  The counters that the server starts with, by name. The live values are in the
                  status.
                maxProperties: 1000
                nullable: true
                type: object
              eviction:
                description: Whether Kubernetes may evict the Pod.
                nullable: true
                properties:
                  safe:
                    description: |-
                      Never (the default) blocks eviction. OnUpgrade allows node drains. Always allows the
                      cluster autoscaler too.
                    enum:
                    - Always
                    - OnUpgrade
                    - Never
                    type: string
                type: object
              health:
                description: When missed health pings make the server Unhealthy.
                nullable: true
                properties:
                  disabled:
                    description: Turns health checking off.
                    nullable: true
                    type: boolean
                  failureThreshold:
                    description: How many periods in a row may pass without a ping; 3 when absent.
                    format: int64
                    maximum: 2147483648.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  initialDelaySeconds:
                    description: Seconds before the first ping is due; 5 when absent or 0.
                    format: int64
                    maximum: 2147483648.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  periodSeconds:
                    description: Seconds allowed between pings; 5 when absent or 0.
                    format: int64
                    maximum: 2147483648.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                type: object
              immutableReplicas:
                default: 1
                description: >-
                  Always 1. It backs the scale subresource, through which a PodDisruptionBudget
                  counts the Pod.
                format: int32
                maximum: 1.0
                minimum: 1.0
                type: integer
              lists:
                additionalProperties:
                  description: Distinct values in order of arrival, up to a capacity.
                  properties:
                    capacity:
                      default: 1000
                      description: How many values the list may hold.
                      format: int64
                      maximum: 1000.0
                      minimum: 0.0
                      type: integer
                    values:
                      default: []
                      description: The values, oldest first.
                      items:
                        type: string
                      maxItems: 1000
                      type: array
                      x-kubernetes-list-type: set
                  type: object
                description: >-
                  The lists that the server starts with, by name. The live values are in the
                  status.
                maxProperties: 1000
                nullable: true
                type: object
              players:
                description: Settings of player tracking.
                nullable: true
                properties:
                  initialCapacity:
                    description: How many players the server starts with room for.
                    format: int64
                    minimum: 0.0
                    nullable: true
                    type: integer
                type: object
              policy:
                description: What the game may do to its own Pod.
                nullable: true
                properties:
                  resize:
                    description: >-
                      The sizes that the SDK's Resize may ask for. A container named in neither map
                      cannot be resized.
                    nullable: true
                    properties:
                      max:
                        additionalProperties:
                          description: The resources of one container that can change while it runs.
                          properties:
                            limits:
                              description: The most that it may use.
                              properties:
                                cpu:
                                  description: Cores, such as 2 or 500m.
                                  pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                  x-kubernetes-preserve-unknown-fields: true
                                memory:
                                  description: Bytes, such as 512Mi.
                                  pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                            requests:
                              description: What is set aside for the container.
                              properties:
                                cpu:
                                  description: Cores, such as 2 or 500m.
                                  pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                  x-kubernetes-preserve-unknown-fields: true
                                memory:
                                  description: Bytes, such as 512Mi.
                                  pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                          type: object
                        description: The most, by container.
                        type: object
                      min:
                        additionalProperties:
                          description: The resources of one container that can change while it runs.
                          properties:
                            limits:
                              description: The most that it may use.
                              properties:
                                cpu:
                                  description: Cores, such as 2 or 500m.
                                  pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                  x-kubernetes-preserve-unknown-fields: true
                                memory:
                                  description: Bytes, such as 512Mi.
                                  pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                            requests:
                              description: What is set aside for the container.
                              properties:
                                cpu:
                                  description: Cores, such as 2 or 500m.
                                  pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                  x-kubernetes-preserve-unknown-fields: true
                                memory:
                                  description: Bytes, such as 512Mi.
                                  pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                          type: object
                        description: The least, by container.
                        type: object
                    type: object
                type: object
              ports:
                description: The ports that players connect to.
                items:
                  description: One port of the game, and how it is exposed.
                  properties:
                    container:
                      description: The container that listens; the game's unless given.
                      nullable: true
                      type: string
                    containerPort:
                      description: The port on which the container listens.
                      format: int32
                      maximum: 65535.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    hostPort:
                      description: The port on the node. Give it only with the Static policy.
                      format: int32
                      maximum: 65535.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    name:
                      description: The name under which the status and allocation replies give this port.
                      type: string
                    portPolicy:
                      description: |-
                        Dynamic (the default) picks a host port from the range. Passthrough also uses that number
                        as the container port. Static uses `hostPort`. None opens no host port.
                      enum:
                      - Dynamic
                      - Static
                      - Passthrough
                      - None
                      type: string
                    protocol:
                      description: UDP (the default), TCP, or TCPUDP for both on one number.
                      enum:
                      - UDP
                      - TCP
                      - TCPUDP
                      type: string
                    range:
                      description: The named range from which the host port is picked; `default` unless given.
                      nullable: true
                      type: string
                  type: object
                nullable: true
                type: array
              scheduling:
                description: >-
                  Packed (the default) prefers nodes that already run game servers; Distributed
                  does not.
                enum:
                - Packed
                - Distributed
                type: string
              sdkServer:
                description: Settings of the SDK server that runs beside the game.
                nullable: true
                properties:
                  grpcPort:
                    description: The local port of its gRPC API; 9357 unless given.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  httpPort:
                    description: The local port of its REST API; 9358 unless given.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  logLevel:
                    description: How much the SDK server logs; Info unless given.
                    enum:
                    - Error
                    - Info
                    - Debug
                    - Trace
                    type: string
                type: object
              template:
                description: The Pod to run, as a Pod template. It is stored as written, less its nulls.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - template
            type: object
          status:
            description: The server as it is now. It is written together with the rest of the object.
            nullable: true
            properties:
              address:
                description: The address that players connect to.
                type: string
              addresses:
                description: Every address of the node, then those of the Pod.
                items:
                  description: An address of the server's node or Pod.
                  properties:
                    address:
                      description: An IP address or a DNS name.
                      type: string
                    type:
                      description: A node address type such as ExternalIP, or PodIP.
                      type: string
                  type: object
                nullable: true
                type: array
              allocatedResources:
                additionalProperties:
                  description: The resources of one container that can change while it runs.
                  properties:
                    limits:
                      description: The most that it may use.
                      properties:
                        cpu:
                          description: Cores, such as 2 or 500m.
                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-preserve-unknown-fields: true
                        memory:
                          description: Bytes, such as 512Mi.
                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                    requests:
                      description: What is set aside for the container.
                      properties:
                        cpu:
                          description: Cores, such as 2 or 500m.
                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-preserve-unknown-fields: true
                        memory:
                          description: Bytes, such as 512Mi.
                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                  type: object
                description: The sizes in force, for each container that the game has asked to resize.
                type: object
              counters:
                additionalProperties:
                  description: A count that stays between 0 and its capacity.
                  properties:
                    capacity:
                      default: 1000
                      description: The highest that the count may go.
                      format: int64
                      minimum: 0.0
                      type: integer
                    count:
                      default: 0
                      description: The current value.
                      format: int64
                      minimum: 0.0
                      type: integer
                  type: object
                description: The live counters, by name.
                maxProperties: 1000
                nullable: true
                type: object
              eviction:
                description: The eviction setting in force.
                nullable: true
                properties:
                  safe:
                    description: |-
                      Never (the default) blocks eviction. OnUpgrade allows node drains. Always allows the
                      cluster autoscaler too.
                    enum:
                    - Always
                    - OnUpgrade
                    - Never
                    type: string
                type: object
              immutableReplicas:
                default: 1
                description: >-
                  Always 1. It backs the scale subresource, through which a PodDisruptionBudget
                  counts the Pod.
                format: int32
                maximum: 1.0
                minimum: 1.0
                type: integer
              lists:
                additionalProperties:
                  description: Distinct values in order of arrival, up to a capacity.
                  properties:
                    capacity:
                      default: 1000
                      description: How many values the list may hold.
                      format: int64
                      maximum: 1000.0
                      minimum: 0.0
                      type: integer
                    values:
                      default: []
                      description: The values, oldest first.
                      items:
                        type: string
                      maxItems: 1000
                      type: array
                      x-kubernetes-list-type: set
                  type: object
                description: The live lists, by name.
                maxProperties: 1000
                nullable: true
                type: object
              message:
                description: Why the server cannot start, or is Unhealthy.
                type: string
              nodeName:
                description: The node that runs the Pod.
                type: string
              players:
                description: The connected players, if the server tracks them.
                nullable: true
                properties:
                  capacity:
                    description: How many players there is room for.
                    format: int64
                    type: integer
                  count:
                    description: How many players are connected.
                    format: int64
                    type: integer
                  ids:
                    description: The connected players' ids.
                    items:
                      type: string
                    nullable: true
                    type: array
                type: object
              ports:
                description: The ports that players connect to, in the order of the spec.
                items:
                  description: A port that players connect to.
                  properties:
                    name:
                      description: The port's name in the spec.
                      type: string
                    port:
                      description: The host port, or the container port under the policy None.
                      format: int32
                      type: integer
                  type: object
                nullable: true
                type: array
              reservedUntil:
                description: When a Reserved server becomes Ready again.
                format: date-time
                nullable: true
                type: string
              resize:
                additionalProperties:
                  description: The resources of one container that can change while it runs.
                  properties:
                    limits:
                      description: The most that it may use.
                      properties:
                        cpu:
                          description: Cores, such as 2 or 500m.
                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-preserve-unknown-fields: true
                        memory:
                          description: Bytes, such as 512Mi.
                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                    requests:
                      description: What is set aside for the container.
                      properties:
                        cpu:
                          description: Cores, such as 2 or 500m.
                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-preserve-unknown-fields: true
                        memory:
                          description: Bytes, such as 512Mi.
                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                  type: object
                description: The sizes that the game has asked for and not yet got, by container.
                type: object
              resizeStatus:
                additionalProperties:
                  description: How a container's latest resize has gone.
                  properties:
                    message:
                      description: The reason, if there is one.
                      type: string
                    state:
                      description: >-
                        InProgress, or Deferred until the node has room; then Granted, Infeasible on
                        this node, or Refused.
                      enum:
                      - InProgress
                      - Deferred
                      - Granted
                      - Infeasible
                      - Refused
                      type: string
                  required:
                  - state
                  type: object
                description: How the latest resize has gone, by container.
                type: object
              state:
                description: >-
                  Where the server is in its life. Only Ready and Allocated servers can be
                  allocated.
                enum:
                - PortAllocation
                - Creating
                - Starting
                - Scheduled
                - RequestReady
                - Ready
                - Reserved
                - Allocated
                - Unhealthy
                - Error
                - Shutdown
                type: string
            type: object
        required:
        - spec
        title: GameServer
        type: object
    selectableFields:
    - jsonPath: .status.state
    - jsonPath: .status.nodeName
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.immutableReplicas
        statusReplicasPath: .status.immutableReplicas
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gameserversets.agones.dev
spec:
  group: agones.dev
  names:
    kind: GameServerSet
    plural: gameserversets
    shortNames:
    - gss
    - gsset
    singular: gameserverset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.scheduling
      name: Scheduling
      type: string
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.replicas
      name: Current
      type: integer
    - jsonPath: .status.allocatedReplicas
      name: Allocated
      type: integer
    - jsonPath: .status.readyReplicas
      name: Ready
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          A number of game servers of one unchanging template. A Fleet makes one for each
          of its templates.
        properties:
          spec:
            description: How many servers of one template to keep.
            properties:
              allocationOverflow:
                description: Marks for the Allocated servers beyond `replicas`.
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: The annotations to set.
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: The labels to set.
                    type: object
                type: object
              priorities:
                description: >-
                  Which servers a scale-down removes first, by the room left in their counters
                  and lists.
                items:
                  description: Orders servers by the room left in one counter or list.
                  properties:
                    key:
                      default: ""
                      description: Its name.
                      type: string
                    order:
                      default: Ascending
                      description: Ascending puts the least room first, and Descending the most.
                      enum:
                      - Ascending
                      - Descending
                      type: string
                    type:
                      description: Counter or List.
                      enum:
                      - Counter
                      - List
                      type: string
                  required:
                  - type
                  type: object
                nullable: true
                type: array
              replicas:
                description: How many servers to have, counting Allocated and Reserved ones.
                format: int32
                minimum: 0.0
                type: integer
              scheduling:
                description: As in a Fleet. Without it, the oldest servers are removed first.
                enum:
                - Packed
                - Distributed
                type: string
              template:
                description: The servers to make. It cannot be changed.
                properties:
                  metadata:
                    description: Each server's labels and annotations. Other fields are accepted and ignored.
                    nullable: true
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: The annotations to set.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: The labels to set.
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    description: Each server's spec.
                    properties:
                      container:
                        description: Which of the template's containers is the game. Needed when there are several.
                        maxLength: 63
                        nullable: true
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      counters:
                        additionalProperties:
                          description: A count that stays between 0 and its capacity.
                          properties:
                            capacity:
                              default: 1000
                              description: The highest that the count may go.
                              format: int64
                              minimum: 0.0
                              type: integer
                            count:
                              default: 0
                              description: The current value.
                              format: int64
                              minimum: 0.0
                              type: integer
                          type: object
                        description: >-
                          The counters that the server starts with, by name. The live values are in the
                          status.
                        maxProperties: 1000
                        nullable: true
                        type: object
                      eviction:
                        description: Whether Kubernetes may evict the Pod.
                        nullable: true
                        properties:
                          safe:
                            description: |-
                              Never (the default) blocks eviction. OnUpgrade allows node drains. Always allows the
                              cluster autoscaler too.
                            enum:
                            - Always
                            - OnUpgrade
                            - Never
                            type: string
                        type: object
                      health:
                        description: When missed health pings make the server Unhealthy.
                        nullable: true
                        properties:
                          disabled:
                            description: Turns health checking off.
                            nullable: true
                            type: boolean
                          failureThreshold:
                            description: How many periods in a row may pass without a ping; 3 when absent.
                            format: int64
                            maximum: 2147483648.0
                            minimum: 1.0
                            nullable: true
                            type: integer
                          initialDelaySeconds:
                            description: Seconds before the first ping is due; 5 when absent or 0.
                            format: int64
                            maximum: 2147483648.0
                            minimum: 0.0
                            nullable: true
                            type: integer
                          periodSeconds:
                            description: Seconds allowed between pings; 5 when absent or 0.
                            format: int64
                            maximum: 2147483648.0
                            minimum: 0.0
                            nullable: true
                            type: integer
                        type: object
                      immutableReplicas:
                        default: 1
                        description: >-
                          Always 1. It backs the scale subresource, through which a PodDisruptionBudget
                          counts the Pod.
                        format: int32
                        maximum: 1.0
                        minimum: 1.0
                        type: integer
                      lists:
                        additionalProperties:
                          description: Distinct values in order of arrival, up to a capacity.
                          properties:
                            capacity:
                              default: 1000
                              description: How many values the list may hold.
                              format: int64
                              maximum: 1000.0
                              minimum: 0.0
                              type: integer
                            values:
                              default: []
                              description: The values, oldest first.
                              items:
                                type: string
                              maxItems: 1000
                              type: array
                              x-kubernetes-list-type: set
                          type: object
                        description: >-
                          The lists that the server starts with, by name. The live values are in the
                          status.
                        maxProperties: 1000
                        nullable: true
                        type: object
                      players:
                        description: Settings of player tracking.
                        nullable: true
                        properties:
                          initialCapacity:
                            description: How many players the server starts with room for.
                            format: int64
                            minimum: 0.0
                            nullable: true
                            type: integer
                        type: object
                      policy:
                        description: What the game may do to its own Pod.
                        nullable: true
                        properties:
                          resize:
                            description: >-
                              The sizes that the SDK's Resize may ask for. A container named in neither map
                              cannot be resized.
                            nullable: true
                            properties:
                              max:
                                additionalProperties:
                                  description: The resources of one container that can change while it runs.
                                  properties:
                                    limits:
                                      description: The most that it may use.
                                      properties:
                                        cpu:
                                          description: Cores, such as 2 or 500m.
                                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                          x-kubernetes-preserve-unknown-fields: true
                                        memory:
                                          description: Bytes, such as 512Mi.
                                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    requests:
                                      description: What is set aside for the container.
                                      properties:
                                        cpu:
                                          description: Cores, such as 2 or 500m.
                                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                          x-kubernetes-preserve-unknown-fields: true
                                        memory:
                                          description: Bytes, such as 512Mi.
                                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                  type: object
                                description: The most, by container.
                                type: object
                              min:
                                additionalProperties:
                                  description: The resources of one container that can change while it runs.
                                  properties:
                                    limits:
                                      description: The most that it may use.
                                      properties:
                                        cpu:
                                          description: Cores, such as 2 or 500m.
                                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                          x-kubernetes-preserve-unknown-fields: true
                                        memory:
                                          description: Bytes, such as 512Mi.
                                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    requests:
                                      description: What is set aside for the container.
                                      properties:
                                        cpu:
                                          description: Cores, such as 2 or 500m.
                                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                          x-kubernetes-preserve-unknown-fields: true
                                        memory:
                                          description: Bytes, such as 512Mi.
                                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                  type: object
                                description: The least, by container.
                                type: object
                            type: object
                        type: object
                      ports:
                        description: The ports that players connect to.
                        items:
                          description: One port of the game, and how it is exposed.
                          properties:
                            container:
                              description: The container that listens; the game's unless given.
                              nullable: true
                              type: string
                            containerPort:
                              description: The port on which the container listens.
                              format: int32
                              maximum: 65535.0
                              minimum: 1.0
                              nullable: true
                              type: integer
                            hostPort:
                              description: The port on the node. Give it only with the Static policy.
                              format: int32
                              maximum: 65535.0
                              minimum: 1.0
                              nullable: true
                              type: integer
                            name:
                              description: The name under which the status and allocation replies give this port.
                              type: string
                            portPolicy:
                              description: |-
                                Dynamic (the default) picks a host port from the range. Passthrough also uses that number
                                as the container port. Static uses `hostPort`. None opens no host port.
                              enum:
                              - Dynamic
                              - Static
                              - Passthrough
                              - None
                              type: string
                            protocol:
                              description: UDP (the default), TCP, or TCPUDP for both on one number.
                              enum:
                              - UDP
                              - TCP
                              - TCPUDP
                              type: string
                            range:
                              description: The named range from which the host port is picked; `default` unless given.
                              nullable: true
                              type: string
                          type: object
                        nullable: true
                        type: array
                      scheduling:
                        description: >-
                          Packed (the default) prefers nodes that already run game servers; Distributed
                          does not.
                        enum:
                        - Packed
                        - Distributed
                        type: string
                      sdkServer:
                        description: Settings of the SDK server that runs beside the game.
                        nullable: true
                        properties:
                          grpcPort:
                            description: The local port of its gRPC API; 9357 unless given.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            nullable: true
                            type: integer
                          httpPort:
                            description: The local port of its REST API; 9358 unless given.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            nullable: true
                            type: integer
                          logLevel:
                            description: How much the SDK server logs; Info unless given.
                            enum:
                            - Error
                            - Info
                            - Debug
                            - Trace
                            type: string
                        type: object
                      template:
                        description: The Pod to run, as a Pod template. It is stored as written, less its nulls.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    required:
                    - template
                    type: object
                required:
                - spec
                type: object
            required:
            - replicas
            - template
            type: object
          status:
            description: The sums over the set's servers.
            nullable: true
            properties:
              allocatedReplicas:
                description: Those that are Allocated.
                format: int32
                type: integer
              counters:
                additionalProperties:
                  properties:
                    allocatedCapacity:
                      description: The capacity, over the Allocated servers.
                      format: int64
                      type: integer
                    allocatedCount:
                      description: The count, over the Allocated servers.
                      format: int64
                      type: integer
                    capacity:
                      description: The capacity, over all servers.
                      format: int64
                      type: integer
                    count:
                      description: The count, over all servers.
                      format: int64
                      type: integer
                  type: object
                description: The sums of each counter.
                nullable: true
                type: object
              labelSelector:
                description: Selects the set's GameServers.
                type: string
              lists:
                additionalProperties:
                  properties:
                    allocatedCapacity:
                      description: The capacity, over the Allocated servers.
                      format: int64
                      type: integer
                    allocatedCount:
                      description: The count, over the Allocated servers.
                      format: int64
                      type: integer
                    capacity:
                      description: The capacity, over all servers.
                      format: int64
                      type: integer
                    count:
                      description: The count, over all servers.
                      format: int64
                      type: integer
                  type: object
                description: The sums of each list's length and capacity.
                nullable: true
                type: object
              message:
                description: Why servers are not starting.
                type: string
              players:
                description: The players of the Ready, Reserved and Allocated servers, if they track them.
                nullable: true
                properties:
                  capacity:
                    description: How many there is room for.
                    format: int64
                    type: integer
                  count:
                    description: How many are connected.
                    format: int64
                    type: integer
                type: object
              readyReplicas:
                description: Those of them that are Ready.
                format: int32
                type: integer
              replicas:
                description: The servers that are not being deleted.
                format: int32
                type: integer
              reservedReplicas:
                description: Those that are Reserved.
                format: int32
                type: integer
              shutdownReplicas:
                description: The servers that are being deleted.
                format: int32
                type: integer
            type: object
        required:
        - spec
        title: GameServerSet
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.labelSelector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleets.agones.dev
spec:
  group: agones.dev
  names:
    kind: Fleet
    plural: fleets
    shortNames:
    - flt
    singular: fleet
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.scheduling
      name: Scheduling
      type: string
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.replicas
      name: Current
      type: integer
    - jsonPath: .status.allocatedReplicas
      name: Allocated
      type: integer
    - jsonPath: .status.readyReplicas
      name: Ready
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          A number of like game servers, kept in stock and replaced when their template
          changes.
        properties:
          spec:
            description: How many servers to keep, and what they run.
            properties:
              allocationOverflow:
                description: Marks for Allocated servers that a scale-down or a rollout would have removed.
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: The annotations to set.
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: The labels to set.
                    type: object
                type: object
              priorities:
                description: >-
                  Which servers a scale-down removes first, by the room left in their counters
                  and lists.
                items:
                  description: Orders servers by the room left in one counter or list.
                  properties:
                    key:
                      default: ""
                      description: Its name.
                      type: string
                    order:
                      default: Ascending
                      description: Ascending puts the least room first, and Descending the most.
                      enum:
                      - Ascending
                      - Descending
                      type: string
                    type:
                      description: Counter or List.
                      enum:
                      - Counter
                      - List
                      type: string
                  required:
                  - type
                  type: object
                nullable: true
                type: array
              replicas:
                default: 0
                description: How many servers to have, counting Allocated and Reserved ones.
                format: int32
                minimum: 0.0
                type: integer
              scheduling:
                default: Packed
                description: >-
                  Packed fills few nodes, and empties the least used first. Distributed removes
                  the oldest servers first.
                enum:
                - Packed
                - Distributed
                type: string
              strategy:
                description: How idle servers are replaced when the template changes.
                nullable: true
                properties:
                  rollingUpdate:
                    description: The size of the steps.
                    nullable: true
                    properties:
                      maxSurge:
                        description: "How many servers there may be beyond `replicas`: a number, or a percentage of it. 25% unless given."
                        nullable: true
                        pattern: ^[0-9]{1,9}%?$
                        x-kubernetes-int-or-string: true
                      maxUnavailable:
                        description: "How many of the servers not in use may be other than Ready: a number or a percentage. 25% unless given."
                        nullable: true
                        pattern: ^[0-9]{1,9}%?$
                        x-kubernetes-int-or-string: true
                    type: object
                  type:
                    description: >-
                      RollingUpdate (the default) replaces idle servers in steps, and Recreate all at
                      once.
                    enum:
                    - RollingUpdate
                    - Recreate
                    type: string
                type: object
              template:
                description: The servers to make. A change starts a rollout.
                properties:
                  metadata:
                    description: Each server's labels and annotations. Other fields are accepted and ignored.
                    nullable: true
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: The annotations to set.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: The labels to set.
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    description: Each server's spec.
                    properties:
                      container:
                        description: Which of the template's containers is the game. Needed when there are several.
                        maxLength: 63
                        nullable: true
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      counters:
                        additionalProperties:
                          description: A count that stays between 0 and its capacity.
                          properties:
                            capacity:
                              default: 1000
                              description: The highest that the count may go.
                              format: int64
                              minimum: 0.0
                              type: integer
                            count:
                              default: 0
                              description: The current value.
                              format: int64
                              minimum: 0.0
                              type: integer
                          type: object
                        description: >-
                          The counters that the server starts with, by name. The live values are in the
                          status.
                        maxProperties: 1000
                        nullable: true
                        type: object
                      eviction:
                        description: Whether Kubernetes may evict the Pod.
                        nullable: true
                        properties:
                          safe:
                            description: |-
                              Never (the default) blocks eviction. OnUpgrade allows node drains. Always allows the
                              cluster autoscaler too.
                            enum:
                            - Always
                            - OnUpgrade
                            - Never
                            type: string
                        type: object
                      health:
                        description: When missed health pings make the server Unhealthy.
                        nullable: true
                        properties:
                          disabled:
                            description: Turns health checking off.
                            nullable: true
                            type: boolean
                          failureThreshold:
                            description: How many periods in a row may pass without a ping; 3 when absent.
                            format: int64
                            maximum: 2147483648.0
                            minimum: 1.0
                            nullable: true
                            type: integer
                          initialDelaySeconds:
                            description: Seconds before the first ping is due; 5 when absent or 0.
                            format: int64
                            maximum: 2147483648.0
                            minimum: 0.0
                            nullable: true
                            type: integer
                          periodSeconds:
                            description: Seconds allowed between pings; 5 when absent or 0.
                            format: int64
                            maximum: 2147483648.0
                            minimum: 0.0
                            nullable: true
                            type: integer
                        type: object
                      immutableReplicas:
                        default: 1
                        description: >-
                          Always 1. It backs the scale subresource, through which a PodDisruptionBudget
                          counts the Pod.
                        format: int32
                        maximum: 1.0
                        minimum: 1.0
                        type: integer
                      lists:
                        additionalProperties:
                          description: Distinct values in order of arrival, up to a capacity.
                          properties:
                            capacity:
                              default: 1000
                              description: How many values the list may hold.
                              format: int64
                              maximum: 1000.0
                              minimum: 0.0
                              type: integer
                            values:
                              default: []
                              description: The values, oldest first.
                              items:
                                type: string
                              maxItems: 1000
                              type: array
                              x-kubernetes-list-type: set
                          type: object
                        description: >-
                          The lists that the server starts with, by name. The live values are in the
                          status.
                        maxProperties: 1000
                        nullable: true
                        type: object
                      players:
                        description: Settings of player tracking.
                        nullable: true
                        properties:
                          initialCapacity:
                            description: How many players the server starts with room for.
                            format: int64
                            minimum: 0.0
                            nullable: true
                            type: integer
                        type: object
                      policy:
                        description: What the game may do to its own Pod.
                        nullable: true
                        properties:
                          resize:
                            description: >-
                              The sizes that the SDK's Resize may ask for. A container named in neither map
                              cannot be resized.
                            nullable: true
                            properties:
                              max:
                                additionalProperties:
                                  description: The resources of one container that can change while it runs.
                                  properties:
                                    limits:
                                      description: The most that it may use.
                                      properties:
                                        cpu:
                                          description: Cores, such as 2 or 500m.
                                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                          x-kubernetes-preserve-unknown-fields: true
                                        memory:
                                          description: Bytes, such as 512Mi.
                                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    requests:
                                      description: What is set aside for the container.
                                      properties:
                                        cpu:
                                          description: Cores, such as 2 or 500m.
                                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                          x-kubernetes-preserve-unknown-fields: true
                                        memory:
                                          description: Bytes, such as 512Mi.
                                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                  type: object
                                description: The most, by container.
                                type: object
                              min:
                                additionalProperties:
                                  description: The resources of one container that can change while it runs.
                                  properties:
                                    limits:
                                      description: The most that it may use.
                                      properties:
                                        cpu:
                                          description: Cores, such as 2 or 500m.
                                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                          x-kubernetes-preserve-unknown-fields: true
                                        memory:
                                          description: Bytes, such as 512Mi.
                                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                    requests:
                                      description: What is set aside for the container.
                                      properties:
                                        cpu:
                                          description: Cores, such as 2 or 500m.
                                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                          x-kubernetes-preserve-unknown-fields: true
                                        memory:
                                          description: Bytes, such as 512Mi.
                                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                          x-kubernetes-preserve-unknown-fields: true
                                      type: object
                                  type: object
                                description: The least, by container.
                                type: object
                            type: object
                        type: object
                      ports:
                        description: The ports that players connect to.
                        items:
                          description: One port of the game, and how it is exposed.
                          properties:
                            container:
                              description: The container that listens; the game's unless given.
                              nullable: true
                              type: string
                            containerPort:
                              description: The port on which the container listens.
                              format: int32
                              maximum: 65535.0
                              minimum: 1.0
                              nullable: true
                              type: integer
                            hostPort:
                              description: The port on the node. Give it only with the Static policy.
                              format: int32
                              maximum: 65535.0
                              minimum: 1.0
                              nullable: true
                              type: integer
                            name:
                              description: The name under which the status and allocation replies give this port.
                              type: string
                            portPolicy:
                              description: |-
                                Dynamic (the default) picks a host port from the range. Passthrough also uses that number
                                as the container port. Static uses `hostPort`. None opens no host port.
                              enum:
                              - Dynamic
                              - Static
                              - Passthrough
                              - None
                              type: string
                            protocol:
                              description: UDP (the default), TCP, or TCPUDP for both on one number.
                              enum:
                              - UDP
                              - TCP
                              - TCPUDP
                              type: string
                            range:
                              description: The named range from which the host port is picked; `default` unless given.
                              nullable: true
                              type: string
                          type: object
                        nullable: true
                        type: array
                      scheduling:
                        description: >-
                          Packed (the default) prefers nodes that already run game servers; Distributed
                          does not.
                        enum:
                        - Packed
                        - Distributed
                        type: string
                      sdkServer:
                        description: Settings of the SDK server that runs beside the game.
                        nullable: true
                        properties:
                          grpcPort:
                            description: The local port of its gRPC API; 9357 unless given.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            nullable: true
                            type: integer
                          httpPort:
                            description: The local port of its REST API; 9358 unless given.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            nullable: true
                            type: integer
                          logLevel:
                            description: How much the SDK server logs; Info unless given.
                            enum:
                            - Error
                            - Info
                            - Debug
                            - Trace
                            type: string
                        type: object
                      template:
                        description: The Pod to run, as a Pod template. It is stored as written, less its nulls.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    required:
                    - template
                    type: object
                required:
                - spec
                type: object
            required:
            - template
            type: object
          status:
            description: The sums over all of the Fleet's sets.
            nullable: true
            properties:
              allocatedReplicas:
                description: Those that are Allocated.
                format: int32
                type: integer
              allocations:
                description: How many servers have been seen to become Allocated.
                format: int64
                type: integer
              counters:
                additionalProperties:
                  properties:
                    allocatedCapacity:
                      description: The capacity, over the Allocated servers.
                      format: int64
                      type: integer
                    allocatedCount:
                      description: The count, over the Allocated servers.
                      format: int64
                      type: integer
                    capacity:
                      description: The capacity, over all servers.
                      format: int64
                      type: integer
                    count:
                      description: The count, over all servers.
                      format: int64
                      type: integer
                  type: object
                description: The sums of each counter.
                nullable: true
                type: object
              labelSelector:
                description: Selects the Fleet's GameServers.
                type: string
              lists:
                additionalProperties:
                  properties:
                    allocatedCapacity:
                      description: The capacity, over the Allocated servers.
                      format: int64
                      type: integer
                    allocatedCount:
                      description: The count, over the Allocated servers.
                      format: int64
                      type: integer
                    capacity:
                      description: The capacity, over all servers.
                      format: int64
                      type: integer
                    count:
                      description: The count, over all servers.
                      format: int64
                      type: integer
                  type: object
                description: The sums of each list's length and capacity.
                nullable: true
                type: object
              message:
                description: Why servers are not starting, or a rollout has stalled.
                type: string
              players:
                description: The players of the Ready, Reserved and Allocated servers, if they track them.
                nullable: true
                properties:
                  capacity:
                    description: How many there is room for.
                    format: int64
                    type: integer
                  count:
                    description: How many are connected.
                    format: int64
                    type: integer
                type: object
              readyReplicas:
                description: Those of them that are Ready.
                format: int32
                type: integer
              replicas:
                description: The servers that are not being deleted.
                format: int32
                type: integer
              reservedReplicas:
                description: Those that are Reserved.
                format: int32
                type: integer
            type: object
        required:
        - spec
        title: Fleet
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.labelSelector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleetautoscalers.autoscaling.agones.dev
spec:
  group: autoscaling.agones.dev
  names:
    kind: FleetAutoscaler
    plural: fleetautoscalers
    shortNames:
    - fas
    singular: fleetautoscaler
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.fleetName
      name: Fleet
      type: string
    - jsonPath: .spec.policy.type
      name: Policy
      type: string
    - jsonPath: .status.desiredReplicas
      name: Desired
      type: integer
    - jsonPath: .status.ableToScale
      name: Able
      type: boolean
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Sets a Fleet's replicas at intervals, by a policy.
        properties:
          spec:
            description: Which Fleet to scale, and how.
            properties:
              fleetName:
                description: A Fleet in the same namespace.
                maxLength: 63
                minLength: 1
                pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                type: string
              policy:
                description: How to work out the replicas.
                properties:
                  buffer:
                    description: Keeps spare servers.
                    nullable: true
                    properties:
                      bufferSize:
                        description: "How many servers to have beyond the Allocated ones: a number, or a percentage of all servers."
                        nullable: true
                        pattern: ^[0-9]{1,9}%?$
                        x-kubernetes-int-or-string: true
                      maxReplicas:
                        description: The most servers.
                        format: int32
                        minimum: 1.0
                        type: integer
                      minReplicas:
                        default: 0
                        description: The fewest servers.
                        format: int32
                        minimum: 0.0
                        type: integer
                    required:
                    - maxReplicas
                    type: object
                  chain:
                    description: Policies to try in order. The first that gives an answer decides.
                    items:
                      description: A rule, or a schedule that holds one.
                      properties:
                        buffer:
                          description: Keeps spare servers.
                          nullable: true
                          properties:
                            bufferSize:
                              description: "How many servers to have beyond the Allocated ones: a number, or a percentage of all servers."
                              nullable: true
                              pattern: ^[0-9]{1,9}%?$
                              x-kubernetes-int-or-string: true
                            maxReplicas:
                              description: The most servers.
                              format: int32
                              minimum: 1.0
                              type: integer
                            minReplicas:
                              default: 0
                              description: The fewest servers.
                              format: int32
                              minimum: 0.0
                              type: integer
                          required:
                          - maxReplicas
                          type: object
                        counter:
                          description: Keeps spare room in a counter, summed over the Fleet.
                          nullable: true
                          properties:
                            bufferSize:
                              description: "How much room to keep: a number, or a percentage of that room plus the Allocated servers' count."
                              pattern: ^[0-9]{1,9}%?$
                              x-kubernetes-int-or-string: true
                            key:
                              description: The name of the counter or list in the Fleet's template.
                              type: string
                            maxCapacity:
                              description: The most capacity, over all servers.
                              format: int64
                              minimum: 1.0
                              type: integer
                            minCapacity:
                              default: 0
                              description: The least capacity, over all servers.
                              format: int64
                              minimum: 0.0
                              type: integer
                          required:
                          - bufferSize
                          - key
                          - maxCapacity
                          type: object
                        id:
                          description: Names the entry in the status and in Events. Its index, unless given.
                          type: string
                        list:
                          description: Keeps spare room in a list, summed over the Fleet.
                          nullable: true
                          properties:
                            bufferSize:
                              description: "How much room to keep: a number, or a percentage of that room plus the Allocated servers' count."
                              pattern: ^[0-9]{1,9}%?$
                              x-kubernetes-int-or-string: true
                            key:
                              description: The name of the counter or list in the Fleet's template.
                              type: string
                            maxCapacity:
                              description: The most capacity, over all servers.
                              format: int64
                              minimum: 1.0
                              type: integer
                            minCapacity:
                              default: 0
                              description: The least capacity, over all servers.
                              format: int64
                              minimum: 0.0
                              type: integer
                          required:
                          - bufferSize
                          - key
                          - maxCapacity
                          type: object
                        schedule:
                          description: Applies a policy at certain times only.
                          nullable: true
                          properties:
                            activePeriod:
                              description: The recurring times at which it is active. Always, unless given.
                              nullable: true
                              properties:
                                duration:
                                  description: How long each period lasts, such as 2h45m. For ever, unless given.
                                  type: string
                                startCron:
                                  description: "When each period starts: five cron fields, or a word such as @daily."
                                  type: string
                                timezone:
                                  description: The IANA zone of `startCron`, such as Europe/Paris. UTC unless given.
                                  type: string
                              type: object
                            between:
                              description: The dates outside which the schedule is never active.
                              nullable: true
                              properties:
                                end:
                                  description: The last moment.
                                  format: date-time
                                  nullable: true
                                  type: string
                                start:
                                  description: The first moment, such as 2030-01-31T18:00:00Z.
                                  format: date-time
                                  nullable: true
                                  type: string
                              type: object
                            policy:
                              description: "The policy to apply while it is active: a Buffer, Counter, List, Webhook or Wasm."
                              properties:
                                buffer:
                                  description: Keeps spare servers.
                                  nullable: true
                                  properties:
                                    bufferSize:
                                      description: "How many servers to have beyond the Allocated ones: a number, or a percentage of all servers."
                                      nullable: true
                                      pattern: ^[0-9]{1,9}%?$
                                      x-kubernetes-int-or-string: true
                                    maxReplicas:
                                      description: The most servers.
                                      format: int32
                                      minimum: 1.0
                                      type: integer
                                    minReplicas:
                                      default: 0
                                      description: The fewest servers.
                                      format: int32
                                      minimum: 0.0
                                      type: integer
                                  required:
                                  - maxReplicas
                                  type: object
                                counter:
                                  description: Keeps spare room in a counter, summed over the Fleet.
                                  nullable: true
                                  properties:
                                    bufferSize:
                                      description: "How much room to keep: a number, or a percentage of that room plus the Allocated servers' count."
                                      pattern: ^[0-9]{1,9}%?$
                                      x-kubernetes-int-or-string: true
                                    key:
                                      description: The name of the counter or list in the Fleet's template.
                                      type: string
                                    maxCapacity:
                                      description: The most capacity, over all servers.
                                      format: int64
                                      minimum: 1.0
                                      type: integer
                                    minCapacity:
                                      default: 0
                                      description: The least capacity, over all servers.
                                      format: int64
                                      minimum: 0.0
                                      type: integer
                                  required:
                                  - bufferSize
                                  - key
                                  - maxCapacity
                                  type: object
                                list:
                                  description: Keeps spare room in a list, summed over the Fleet.
                                  nullable: true
                                  properties:
                                    bufferSize:
                                      description: "How much room to keep: a number, or a percentage of that room plus the Allocated servers' count."
                                      pattern: ^[0-9]{1,9}%?$
                                      x-kubernetes-int-or-string: true
                                    key:
                                      description: The name of the counter or list in the Fleet's template.
                                      type: string
                                    maxCapacity:
                                      description: The most capacity, over all servers.
                                      format: int64
                                      minimum: 1.0
                                      type: integer
                                    minCapacity:
                                      default: 0
                                      description: The least capacity, over all servers.
                                      format: int64
                                      minimum: 0.0
                                      type: integer
                                  required:
                                  - bufferSize
                                  - key
                                  - maxCapacity
                                  type: object
                                type:
                                  description: Which of the blocks beside it applies. The others are ignored.
                                  enum:
                                  - Buffer
                                  - Counter
                                  - List
                                  - Webhook
                                  - Schedule
                                  - Chain
                                  - Wasm
                                  type: string
                                wasm:
                                  description: Asks a WebAssembly module.
                                  nullable: true
                                  properties:
                                    config:
                                      additionalProperties:
                                        type: string
                                      description: Settings for the module to read.
                                      type: object
                                    from:
                                      description: Where to get the module.
                                      nullable: true
                                      properties:
                                        url:
                                          description: An HTTP server that gives the module to a GET.
                                          nullable: true
                                          properties:
                                            caBundle:
                                              description: The CAs to trust in place of the system's, as PEM in base64.
                                              format: byte
                                              nullable: true
                                              type: string
                                            service:
                                              description: A Service in the cluster. It is called over https if there is a `caBundle`.
                                              nullable: true
                                              properties:
                                                name:
                                                  description: The Service's name.
                                                  type: string
                                                namespace:
                                                  default: ""
                                                  description: Its namespace. `default` unless given.
                                                  type: string
                                                path:
                                                  description: The path to call.
                                                  nullable: true
                                                  type: string
                                                port:
                                                  description: 8000 unless given.
                                                  format: uint16
                                                  maximum: 65535.0
                                                  minimum: 0.0
                                                  nullable: true
                                                  type: integer
                                              required:
                                              - name
                                              type: object
                                            url:
                                              description: An http or https URL. Give this or `service`.
                                              nullable: true
                                              type: string
                                          type: object
                                      type: object
                                    function:
                                      description: The function to call. `scale` unless given.
                                      nullable: true
                                      type: string
                                    hash:
                                      description: The module's SHA-256, as 64 hexadecimal digits. Any other module is refused.
                                      nullable: true
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                webhook:
                                  description: Asks an HTTP server.
                                  nullable: true
                                  properties:
                                    caBundle:
                                      description: The CAs to trust in place of the system's, as PEM in base64.
                                      format: byte
                                      nullable: true
                                      type: string
                                    service:
                                      description: A Service in the cluster. It is called over https if there is a `caBundle`.
                                      nullable: true
                                      properties:
                                        name:
                                          description: The Service's name.
                                          type: string
                                        namespace:
                                          default: ""
                                          description: Its namespace. `default` unless given.
                                          type: string
                                        path:
                                          description: The path to call.
                                          nullable: true
                                          type: string
                                        port:
                                          description: 8000 unless given.
                                          format: uint16
                                          maximum: 65535.0
                                          minimum: 0.0
                                          nullable: true
                                          type: integer
                                      required:
                                      - name
                                      type: object
                                    url:
                                      description: An http or https URL. Give this or `service`.
                                      nullable: true
                                      type: string
                                  type: object
                              required:
                              - type
                              type: object
                          required:
                          - policy
                          type: object
                        type:
                          description: Which of the blocks beside it applies. The others are ignored.
                          enum:
                          - Buffer
                          - Counter
                          - List
                          - Webhook
                          - Schedule
                          - Chain
                          - Wasm
                          type: string
                        wasm:
                          description: Asks a WebAssembly module.
                          nullable: true
                          properties:
                            config:
                              additionalProperties:
                                type: string
                              description: Settings for the module to read.
                              type: object
                            from:
                              description: Where to get the module.
                              nullable: true
                              properties:
                                url:
                                  description: An HTTP server that gives the module to a GET.
                                  nullable: true
                                  properties:
                                    caBundle:
                                      description: The CAs to trust in place of the system's, as PEM in base64.
                                      format: byte
                                      nullable: true
                                      type: string
                                    service:
                                      description: A Service in the cluster. It is called over https if there is a `caBundle`.
                                      nullable: true
                                      properties:
                                        name:
                                          description: The Service's name.
                                          type: string
                                        namespace:
                                          default: ""
                                          description: Its namespace. `default` unless given.
                                          type: string
                                        path:
                                          description: The path to call.
                                          nullable: true
                                          type: string
                                        port:
                                          description: 8000 unless given.
                                          format: uint16
                                          maximum: 65535.0
                                          minimum: 0.0
                                          nullable: true
                                          type: integer
                                      required:
                                      - name
                                      type: object
                                    url:
                                      description: An http or https URL. Give this or `service`.
                                      nullable: true
                                      type: string
                                  type: object
                              type: object
                            function:
                              description: The function to call. `scale` unless given.
                              nullable: true
                              type: string
                            hash:
                              description: The module's SHA-256, as 64 hexadecimal digits. Any other module is refused.
                              nullable: true
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        webhook:
                          description: Asks an HTTP server.
                          nullable: true
                          properties:
                            caBundle:
                              description: The CAs to trust in place of the system's, as PEM in base64.
                              format: byte
                              nullable: true
                              type: string
                            service:
                              description: A Service in the cluster. It is called over https if there is a `caBundle`.
                              nullable: true
                              properties:
                                name:
                                  description: The Service's name.
                                  type: string
                                namespace:
                                  default: ""
                                  description: Its namespace. `default` unless given.
                                  type: string
                                path:
                                  description: The path to call.
                                  nullable: true
                                  type: string
                                port:
                                  description: 8000 unless given.
                                  format: uint16
                                  maximum: 65535.0
                                  minimum: 0.0
                                  nullable: true
                                  type: integer
                              required:
                              - name
                              type: object
                            url:
                              description: An http or https URL. Give this or `service`.
                              nullable: true
                              type: string
                          type: object
                      required:
                      - type
                      type: object
                    nullable: true
                    type: array
                  counter:
                    description: Keeps spare room in a counter, summed over the Fleet.
                    nullable: true
                    properties:
                      bufferSize:
                        description: "How much room to keep: a number, or a percentage of that room plus the Allocated servers' count."
                        pattern: ^[0-9]{1,9}%?$
                        x-kubernetes-int-or-string: true
                      key:
                        description: The name of the counter or list in the Fleet's template.
                        type: string
                      maxCapacity:
                        description: The most capacity, over all servers.
                        format: int64
                        minimum: 1.0
                        type: integer
                      minCapacity:
                        default: 0
                        description: The least capacity, over all servers.
                        format: int64
                        minimum: 0.0
                        type: integer
                    required:
                    - bufferSize
                    - key
                    - maxCapacity
                    type: object
                  list:
                    description: Keeps spare room in a list, summed over the Fleet.
                    nullable: true
                    properties:
                      bufferSize:
                        description: "How much room to keep: a number, or a percentage of that room plus the Allocated servers' count."
                        pattern: ^[0-9]{1,9}%?$
                        x-kubernetes-int-or-string: true
                      key:
                        description: The name of the counter or list in the Fleet's template.
                        type: string
                      maxCapacity:
                        description: The most capacity, over all servers.
                        format: int64
                        minimum: 1.0
                        type: integer
                      minCapacity:
                        default: 0
                        description: The least capacity, over all servers.
                        format: int64
                        minimum: 0.0
                        type: integer
                    required:
                    - bufferSize
                    - key
                    - maxCapacity
                    type: object
                  schedule:
                    description: Applies a policy at certain times only.
                    nullable: true
                    properties:
                      activePeriod:
                        description: The recurring times at which it is active. Always, unless given.
                        nullable: true
                        properties:
                          duration:
                            description: How long each period lasts, such as 2h45m. For ever, unless given.
                            type: string
                          startCron:
                            description: "When each period starts: five cron fields, or a word such as @daily."
                            type: string
                          timezone:
                            description: The IANA zone of `startCron`, such as Europe/Paris. UTC unless given.
                            type: string
                        type: object
                      between:
                        description: The dates outside which the schedule is never active.
                        nullable: true
                        properties:
                          end:
                            description: The last moment.
                            format: date-time
                            nullable: true
                            type: string
                          start:
                            description: The first moment, such as 2030-01-31T18:00:00Z.
                            format: date-time
                            nullable: true
                            type: string
                        type: object
                      policy:
                        description: "The policy to apply while it is active: a Buffer, Counter, List, Webhook or Wasm."
                        properties:
                          buffer:
                            description: Keeps spare servers.
                            nullable: true
                            properties:
                              bufferSize:
                                description: "How many servers to have beyond the Allocated ones: a number, or a percentage of all servers."
                                nullable: true
                                pattern: ^[0-9]{1,9}%?$
                                x-kubernetes-int-or-string: true
                              maxReplicas:
                                description: The most servers.
                                format: int32
                                minimum: 1.0
                                type: integer
                              minReplicas:
                                default: 0
                                description: The fewest servers.
                                format: int32
                                minimum: 0.0
                                type: integer
                            required:
                            - maxReplicas
                            type: object
                          counter:
                            description: Keeps spare room in a counter, summed over the Fleet.
                            nullable: true
                            properties:
                              bufferSize:
                                description: "How much room to keep: a number, or a percentage of that room plus the Allocated servers' count."
                                pattern: ^[0-9]{1,9}%?$
                                x-kubernetes-int-or-string: true
                              key:
                                description: The name of the counter or list in the Fleet's template.
                                type: string
                              maxCapacity:
                                description: The most capacity, over all servers.
                                format: int64
                                minimum: 1.0
                                type: integer
                              minCapacity:
                                default: 0
                                description: The least capacity, over all servers.
                                format: int64
                                minimum: 0.0
                                type: integer
                            required:
                            - bufferSize
                            - key
                            - maxCapacity
                            type: object
                          list:
                            description: Keeps spare room in a list, summed over the Fleet.
                            nullable: true
                            properties:
                              bufferSize:
                                description: "How much room to keep: a number, or a percentage of that room plus the Allocated servers' count."
                                pattern: ^[0-9]{1,9}%?$
                                x-kubernetes-int-or-string: true
                              key:
                                description: The name of the counter or list in the Fleet's template.
                                type: string
                              maxCapacity:
                                description: The most capacity, over all servers.
                                format: int64
                                minimum: 1.0
                                type: integer
                              minCapacity:
                                default: 0
                                description: The least capacity, over all servers.
                                format: int64
                                minimum: 0.0
                                type: integer
                            required:
                            - bufferSize
                            - key
                            - maxCapacity
                            type: object
                          type:
                            description: Which of the blocks beside it applies. The others are ignored.
                            enum:
                            - Buffer
                            - Counter
                            - List
                            - Webhook
                            - Schedule
                            - Chain
                            - Wasm
                            type: string
                          wasm:
                            description: Asks a WebAssembly module.
                            nullable: true
                            properties:
                              config:
                                additionalProperties:
                                  type: string
                                description: Settings for the module to read.
                                type: object
                              from:
                                description: Where to get the module.
                                nullable: true
                                properties:
                                  url:
                                    description: An HTTP server that gives the module to a GET.
                                    nullable: true
                                    properties:
                                      caBundle:
                                        description: The CAs to trust in place of the system's, as PEM in base64.
                                        format: byte
                                        nullable: true
                                        type: string
                                      service:
                                        description: A Service in the cluster. It is called over https if there is a `caBundle`.
                                        nullable: true
                                        properties:
                                          name:
                                            description: The Service's name.
                                            type: string
                                          namespace:
                                            default: ""
                                            description: Its namespace. `default` unless given.
                                            type: string
                                          path:
                                            description: The path to call.
                                            nullable: true
                                            type: string
                                          port:
                                            description: 8000 unless given.
                                            format: uint16
                                            maximum: 65535.0
                                            minimum: 0.0
                                            nullable: true
                                            type: integer
                                        required:
                                        - name
                                        type: object
                                      url:
                                        description: An http or https URL. Give this or `service`.
                                        nullable: true
                                        type: string
                                    type: object
                                type: object
                              function:
                                description: The function to call. `scale` unless given.
                                nullable: true
                                type: string
                              hash:
                                description: The module's SHA-256, as 64 hexadecimal digits. Any other module is refused.
                                nullable: true
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          webhook:
                            description: Asks an HTTP server.
                            nullable: true
                            properties:
                              caBundle:
                                description: The CAs to trust in place of the system's, as PEM in base64.
                                format: byte
                                nullable: true
                                type: string
                              service:
                                description: A Service in the cluster. It is called over https if there is a `caBundle`.
                                nullable: true
                                properties:
                                  name:
                                    description: The Service's name.
                                    type: string
                                  namespace:
                                    default: ""
                                    description: Its namespace. `default` unless given.
                                    type: string
                                  path:
                                    description: The path to call.
                                    nullable: true
                                    type: string
                                  port:
                                    description: 8000 unless given.
                                    format: uint16
                                    maximum: 65535.0
                                    minimum: 0.0
                                    nullable: true
                                    type: integer
                                required:
                                - name
                                type: object
                              url:
                                description: An http or https URL. Give this or `service`.
                                nullable: true
                                type: string
                            type: object
                        required:
                        - type
                        type: object
                    required:
                    - policy
                    type: object
                  type:
                    description: Which of the blocks beside it applies. The others are ignored.
                    enum:
                    - Buffer
                    - Counter
                    - List
                    - Webhook
                    - Schedule
                    - Chain
                    - Wasm
                    type: string
                  wasm:
                    description: Asks a WebAssembly module.
                    nullable: true
                    properties:
                      config:
                        additionalProperties:
                          type: string
                        description: Settings for the module to read.
                        type: object
                      from:
                        description: Where to get the module.
                        nullable: true
                        properties:
                          url:
                            description: An HTTP server that gives the module to a GET.
                            nullable: true
                            properties:
                              caBundle:
                                description: The CAs to trust in place of the system's, as PEM in base64.
                                format: byte
                                nullable: true
                                type: string
                              service:
                                description: A Service in the cluster. It is called over https if there is a `caBundle`.
                                nullable: true
                                properties:
                                  name:
                                    description: The Service's name.
                                    type: string
                                  namespace:
                                    default: ""
                                    description: Its namespace. `default` unless given.
                                    type: string
                                  path:
                                    description: The path to call.
                                    nullable: true
                                    type: string
                                  port:
                                    description: 8000 unless given.
                                    format: uint16
                                    maximum: 65535.0
                                    minimum: 0.0
                                    nullable: true
                                    type: integer
                                required:
                                - name
                                type: object
                              url:
                                description: An http or https URL. Give this or `service`.
                                nullable: true
                                type: string
                            type: object
                        type: object
                      function:
                        description: The function to call. `scale` unless given.
                        nullable: true
                        type: string
                      hash:
                        description: The module's SHA-256, as 64 hexadecimal digits. Any other module is refused.
                        nullable: true
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  webhook:
                    description: Asks an HTTP server.
                    nullable: true
                    properties:
                      caBundle:
                        description: The CAs to trust in place of the system's, as PEM in base64.
                        format: byte
                        nullable: true
                        type: string
                      service:
                        description: A Service in the cluster. It is called over https if there is a `caBundle`.
                        nullable: true
                        properties:
                          name:
                            description: The Service's name.
                            type: string
                          namespace:
                            default: ""
                            description: Its namespace. `default` unless given.
                            type: string
                          path:
                            description: The path to call.
                            nullable: true
                            type: string
                          port:
                            description: 8000 unless given.
                            format: uint16
                            maximum: 65535.0
                            minimum: 0.0
                            nullable: true
                            type: integer
                        required:
                        - name
                        type: object
                      url:
                        description: An http or https URL. Give this or `service`.
                        nullable: true
                        type: string
                    type: object
                required:
                - type
                type: object
              sync:
                description: How often to do so.
                nullable: true
                properties:
                  fixedInterval:
                    description: The time between runs.
                    nullable: true
                    properties:
                      seconds:
                        default: 0
                        description: 30 if absent or 0.
                        format: int32
                        minimum: 0.0
                        type: integer
                    type: object
                  type:
                    description: FixedInterval is the only one.
                    enum:
                    - FixedInterval
                    - ""
                    type: string
                type: object
            required:
            - fleetName
            - policy
            type: object
          status:
            description: The result of the last run.
            nullable: true
            properties:
              ableToScale:
                description: False if the Fleet is missing or the policy failed.
                type: boolean
              currentReplicas:
                description: How many servers the Fleet had.
                format: int32
                type: integer
              desiredReplicas:
                description: How many it should have.
                format: int32
                type: integer
              lastAppliedPolicy:
                description: The policy's type, or `Chain:<id>:<type>`. Empty if none applied.
                type: string
              lastScaleTime:
                description: When this autoscaler last changed the Fleet.
                format: date-time
                nullable: true
                type: string
              message:
                description: Why it cannot scale.
                type: string
              scalingLimited:
                description: Whether a minimum or a maximum changed the result.
                type: boolean
            type: object
        required:
        - spec
        title: FleetAutoscaler
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gameserverallocationpolicies.multicluster.agones.dev
spec:
  group: multicluster.agones.dev
  names:
    kind: GameServerAllocationPolicy
    plural: gameserverallocationpolicies
    shortNames:
    - gsap
    singular: gameserverallocationpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.connectionInfo.clusterName
      name: Cluster
      type: string
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .spec.weight
      name: Weight
      type: integer
    - jsonPath: .spec.connectionInfo.allocationEndpoints[0]
      name: Endpoint
      type: string
    - jsonPath: .spec.connectionInfo.namespace
      name: Target
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: A cluster to which allocation requests for this namespace may be sent.
        properties:
          spec:
            description: When to try the cluster, and how to reach it.
            properties:
              connectionInfo:
                description: Where the cluster's allocator is, and the credentials for it.
                properties:
                  allocationEndpoints:
                    description: >-
                      The allocator's addresses, as `host` (port 443) or `host:port`. Absent for the
                      local cluster.
                    items:
                      type: string
                    minItems: 1
                    type: array
                  clusterName:
                    description: >-
                      The cluster's name; the policy's own unless given. A request tries each name
                      once.
                    type: string
                  namespace:
                    description: The namespace of the game servers in that cluster.
                    type: string
                  secretName:
                    description: |-
                      A Secret in the policy's namespace: the client certificate in `tls.crt` and `tls.key`, and
                      optionally a CA to trust in `ca.crt`.
                    type: string
                  serverCa:
                    description: |-
                      Base64 of PEM certificates, trusted for the allocator together with `ca.crt`. With neither,
                      the system's roots are trusted.
                    format: byte
                    nullable: true
                    type: string
                required:
                - namespace
                type: object
              priority:
                description: Lower goes first. Every cluster of one priority is tried before any of the next.
                format: int32
                minimum: 0.0
                type: integer
              weight:
                description: >-
                  The cluster's share of requests among those of its priority. With 0 it is never
                  tried.
                format: int64
                minimum: 0.0
                type: integer
            required:
            - priority
            - weight
            type: object
        title: GameServerAllocationPolicy
        type: object
    served: true
    storage: true
