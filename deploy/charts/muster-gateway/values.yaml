# The namespaces that hold GameServerAllocationPolicies. Matchmakers name one in each request. They must exist.
policyNamespaces: [default]

# The Secrets that the gateway may read there, besides those that `muster join` grants it.
# Empty means those that policies name when the chart is installed or upgraded.
policySecrets: []

# Generate a client certificate to try the gateway with, in the Secret NAME-client. It lasts 90 days.
# Needs tls.source=generated.
firstClient: true

# How long a call with no muster-wait header waits for a server: whole seconds or minutes, such as 20s, up to 5m.
# Empty means that it is told "full" at once.
defaultWait: ""

# Under muster-latency, regions within this of the nearest count as equal, such as 25ms. Empty means 10ms.
latencyTolerance: ""

# Trusts the new CAs that a region advertises, and keeps them in the ConfigMap NAME-region-cas.
followRegionCas: true

# HOST:PORT of the agent for requests without multiClusterSetting. Each must have the other's CA in clients.certificates.
localAgent: ""

link:
  # Accepts links, from agents in clusters that the gateway cannot dial.
  enabled: false
  # The Service NAME-link. Its load balancer must pass TCP through, and spread one client's connections over all replicas.
  service:
    # LoadBalancer, NodePort or ClusterIP.
    type: LoadBalancer
    # The port that agents dial.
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

image:
  # Where you pushed the image that deploy/build-image makes. A published chart names the published image.
  repository: muster
  # The chart's appVersion unless given.
  tag: ""
  # Pins the image, as sha256:HASH.
  digest: ""
  # Those that the image has, such as [amd64, arm64]. With just one, Pods go only to nodes of it.
  architectures: []
  # Always, IfNotPresent or Never.
  pullPolicy: IfNotPresent
  # Such as [{name: registry}].
  pullSecrets: []

service:
  # LoadBalancer, NodePort or ClusterIP.
  type: LoadBalancer
  # The port that matchmakers dial.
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

# Who may allocate. Add your matchmakers here.
clients:
  # CAs or single certificates as PEM, by name.
  certificates: {}
  # A Secret whose .crt and .pem keys hold more.
  secretName: ""

# Which of those clients may allocate in which namespaces, and how fast. Empty means all of them, anywhere.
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
