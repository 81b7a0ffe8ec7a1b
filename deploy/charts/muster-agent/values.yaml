# The region's name, such as eu-west. Required.
clusterName: ""

# full: in place of Agones. allocator: beside Agones, touching nothing that it owns.
# migrate: as allocator, with a controller and webhooks that stand by for `muster migrate takeover`.
mode: full

# Where game servers run. They must exist, and the agent can write nowhere else.
gameNamespaces: [default]

# HOST:PORT of the gateway, for multi-cluster requests that reach this agent.
gateway: ""

# For a cluster that accepts no connection from outside: the agent dials its gateways. Also set service.type=ClusterIP.
link:
  # Puts clusterName in the certificate, and lets `muster join --link` say where to dial.
  enabled: false
  # Or say it here: HOST:PORT of each gateway's link Service.
  to: []

# The allocator mode ignores this block.
games:
  # Host ports, by range name.
  portRanges:
    default: 7000-8000
  # The greatest capacity of a server's list, from 1000 to 10000.
  maxListCapacity: 1000
  # generic or gke-autopilot. auto asks the cluster, so it gives generic where templates are only rendered.
  cloudProduct: auto
  # Turn these two off if something else provides them. The migrate mode leaves both to Agones until `muster migrate finish`.
  createServiceAccount: true
  createDisruptionBudget: true
  # Only the SDK server gets the SDK's token. With false, so does every other container but the game.
  hideTokenFromAll: true
  # Accounts that your templates name. Like agones-sdk, each can then change only its own Pod's GameServer.
  otherServiceAccounts: []
  sidecar:
    healthPort: 8080
    requests: {cpu: 30m}
    limits: {}

# The webhooks and the GameServerAllocation API. The allocator mode has neither.
api:
  enabled: true
  # PEM of the CA, for tls.source=existing. By default it is read from that Secret's ca.crt.
  caBundle: ""

# What players measure their latency against.
ping:
  # Runs the ping service in Pods of its own, behind two public load balancers.
  enabled: false
  # What gateways list in place of those load balancers: udp://HOST:PORT and HTTP URLs.
  addresses: []
  # Or the load balancers of other Services, such as agones-system/agones-ping-udp-service. Neither needs `enabled`.
  existingServices: []
  # Pings a second that a replica answers over each protocol: for one source, and in all.
  rate: 50
  totalRate: 10000
  # The body of each HTTP reply.
  response: ok
  serviceType: LoadBalancer
  # With Cluster, all players who come through one node share one rate.
  externalTrafficPolicy: Local
  ipFamilyPolicy: ""
  # The Services. A name is that of the agent with -ping-udp or -ping-http, unless given.
  udp: {enabled: true, name: "", port: 50000, nodePort: null, annotations: {}}
  http: {enabled: true, name: "", port: 80, nodePort: null, annotations: {}}
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 32Mi}
    limits: {memory: 256Mi}
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

image:
  # Where you pushed the image that deploy/build-image makes.
  repository: muster
  # The chart's appVersion unless given.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

service:
  type: LoadBalancer
  port: 443
  nodePort: null
  annotations: {}
  loadBalancerSourceRanges: []

tls:
  # generated: by Helm, and kept across upgrades. existing: from secretName. certManager: from issuerRef.
  source: generated
  # More DNS names and IP addresses for the certificate.
  hosts: []
  # How long a generated certificate lasts. Its CA lasts ten years.
  days: 1825
  # A Secret with tls.crt, tls.key and, for a private CA, ca.crt.
  secretName: ""
  issuerRef: {}

# Who may allocate. `muster join` adds the gateway by itself.
clients:
  # CAs or single certificates as PEM, by name.
  certificates: {}
  # A Secret whose .crt and .pem keys hold more.
  secretName: ""

# Which of those clients may allocate in which namespaces, and how fast. Empty means all of them, anywhere.
# List the gateway too.
#   - {name: CN=racing-matchmaker, namespaces: [racing], rate: 200}
callers: []

metrics:
  scrapeAnnotations: true
  serviceMonitor: false
  serviceMonitorLabels: {}

# Those that are absent, or this release's own. Turn it off where templates are only rendered and Agones is installed.
installCrds: true

replicas: 2
# How long a stopping replica goes on taking calls, while load balancers turn away from it.
shutdownDelaySeconds: 10
logLevel: info
extraArgs: []
resources:
  requests: {cpu: 100m, memory: 128Mi}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
