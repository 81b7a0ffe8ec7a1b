clusterName: eu-west
image:
  repository: registry.example.com/muster
tls:
  source: existing
  secretName: muster-agent-tls
