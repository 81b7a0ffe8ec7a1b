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

# Accepts links, from agents in clusters that the gateway cannot dial.
link:
  enabled: false
  # The Service NAME-link. Its load balancer must pass TCP through, and spread one client's connections over all replicas.
  service:
    type: LoadBalancer
    port: 443
    nodePort: null
    annotations: {}
    loadBalancerSourceRanges: []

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
