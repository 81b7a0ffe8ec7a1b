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
