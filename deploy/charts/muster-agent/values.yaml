# The region's name, such as eu-west. Required.
clusterName: ""

# full: in place of Agones. allocator: beside Agones, touching nothing that it owns.
mode: full

# Where game servers run. They must exist, and the agent can write nowhere else.
gameNamespaces: [default]

# HOST:PORT of the gateway, for multi-cluster requests that reach this agent.
gateway: ""

# The rest of this block applies to the full mode only.
games:
  # Host ports, by range name.
  portRanges:
    default: 7000-8000
  # Turn these two off while an Agones release still provides them.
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

# The webhooks and the GameServerAllocation API. Full mode only.
api:
  enabled: true
  # PEM of the CA, for tls.source=existing. By default it is read from that Secret's ca.crt.
  caBundle: ""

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
