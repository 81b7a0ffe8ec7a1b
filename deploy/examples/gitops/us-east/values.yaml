clusterName: us-east
image:
  repository: registry.example.com/muster
tls:
  source: existing
  secretName: muster-agent-tls
