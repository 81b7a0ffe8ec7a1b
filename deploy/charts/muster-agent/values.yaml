# The cluster's name, such as eu-west. Required.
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
    # The range of a port that names none.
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
    # The SDK server's image, if it is not the agent's.
    image: ""
    # Where it answers the kubelet's probes. No game can use that TCP port.
    healthPort: 8080
    # Its cpu and memory.
    requests: {cpu: 30m}
    limits: {}

api:
  # The webhooks and the GameServerAllocation API. The allocator mode has neither.
  enabled: true
  # Where the API server reaches the Pods. A private GKE cluster admits 10250. On EKS Fargate, the kubelet has it.
  port: 10250
  # What becomes of a new or changed Fleet while no agent answers. With Ignore, it is stored unchecked.
  failurePolicy: Fail
  # How long the API server waits for a webhook.
  timeoutSeconds: 10
  # PEM of the CA, for tls.source=existing. By default it is read from that Secret's ca.crt.
  caBundle: ""

# What players measure their latency against.
ping:
  # Runs the ping service in Pods of its own, behind two public load balancers.
  enabled: false
  # What gateways list in place of those load balancers: `udp://HOST:PORT` and HTTP URLs.
  addresses: []
  # Or the load balancers of other Services, such as agones-system/agones-ping-udp-service. Neither needs `enabled`.
  existingServices: []
  # Pings a second that a replica answers over each protocol: for one source, and in all.
  rate: 50
  totalRate: 10000
  # The body of each HTTP reply.
  response: ok
  # LoadBalancer, NodePort or ClusterIP.
  serviceType: LoadBalancer
  # With Cluster, all players who come through one node share one rate.
  externalTrafficPolicy: Local
  # These go to both Services as they are.
  ipFamilyPolicy: ""
  loadBalancerClass: ""
  # The Services. A name is that of the agent with -ping-udp or -ping-http, unless given.
  udp: {enabled: true, name: "", port: 50000, nodePort: null, annotations: {}}
  http: {enabled: true, name: "", port: 80, nodePort: null, annotations: {}}
  # This and the rest set for the ping Pods what the values of the same names set for the agent's.
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 32Mi}
    limits: {memory: 256Mi}
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []

image:
  # Where you pushed the image that deploy/build-image makes. A published chart names the published image.
  repository: muster
  # The chart's appVersion unless given.
  tag: ""
  # Pins the image, as sha256:HASH.
  digest: ""
  # Those that the image has, such as [amd64, arm64]. With just one, Pods go only to nodes of it. Games run only on
  # these. Empty leaves that to the image.
  architectures: []
  # Always, IfNotPresent or Never.
  pullPolicy: IfNotPresent
  # Such as [{name: registry}]. The SDK server uses them too, so each game namespace needs a copy.
  pullSecrets: []

service:
  # LoadBalancer, NodePort or ClusterIP.
  type: LoadBalancer
  # The port that gateways dial.
  port: 443
  # Kubernetes picks one unless given.
  nodePort: null
  # These go to the Service as they are.
  annotations: {}
  labels: {}
  externalTrafficPolicy: ""
  ipFamilyPolicy: ""
  ipFamilies: []
  loadBalancerClass: ""
  loadBalancerIP: ""
  loadBalancerSourceRanges: []

tls:
  # generated: by the chart, and kept across upgrades. existing: from secretName. certManager: from issuerRef.
  source: generated
  # More DNS names and IP addresses for the certificate.
  hosts: []
  # How long a generated certificate lasts. Its CA lasts ten years.
  days: 1825
  # A Secret with tls.crt, tls.key and, for a private CA, ca.crt.
  secretName: ""
  # cert-manager's issuer, such as {name: regions, kind: ClusterIssuer}.
  issuerRef: {}
  # How long cert-manager's certificate lasts, and how early it is renewed, such as 2160h. Empty leaves it to cert-manager.
  duration: ""
  renewBefore: ""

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
  # Puts the prometheus.io annotations on the Pods.
  scrapeAnnotations: true
  # A ServiceMonitor for the Prometheus Operator, its labels, and its interval, such as 15s.
  serviceMonitor: false
  serviceMonitorLabels: {}
  interval: ""
  # A PrometheusRule with this chart's alerts, and its labels.
  prometheusRule: false
  prometheusRuleLabels: {}

networkPolicy:
  # Closes the admin port to other namespaces. The ports that have TLS stay open.
  enabled: false
  # Who else may reach it, as a NetworkPolicy's `from`: Prometheus, and for `muster join` the API server.
  adminFrom: []

# Those that are absent, or this release's own. Turn it off where templates are only rendered and Agones is installed.
installCrds: true

# How many Pods serve.
replicas: 2
# How long a stopping replica goes on taking calls, while load balancers turn away from it.
shutdownDelaySeconds: 10
# error, warn, info, debug or trace.
logLevel: info
# The container's requests and limits.
resources:
  requests: {cpu: 100m, memory: 128Mi}

podDisruptionBudget:
  # Keeps a node drain from stopping more replicas than this at once.
  enabled: true
  maxUnavailable: 1

# Gives the Pods a class of their own, which is evicted after games and displaces none.
createPriorityClass: true
# A class of yours, in its place.
priorityClassName: ""
# Tolerates and prefers the nodes that are set aside with agones.dev/agones-system.
preferSystemPool: true
# These go to the Pods as they are.
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
# Empty spreads replicas over nodes and zones. A constraint needs no labelSelector.
topologySpreadConstraints: []
# Merged over defaults that meet the Pod Security level restricted: for the Pod, and for its container.
podSecurityContext: {}
securityContext: {}
# Added to the container and its Pod.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

serviceAccount:
  # Such as a cloud's workload identity.
  annotations: {}
# For the Deployment itself.
deploymentAnnotations: {}
# For every object but the definitions.
commonLabels: {}
# What the objects' names begin with. Empty derives it from the release's name.
fullnameOverride: ""
# More objects to install with the release.
extraObjects: []
