image:
  repository: registry.example.com/muster
tls:
  source: existing
  secretName: muster-gateway-tls
# A render cannot see which Secrets the policies name.
policySecrets: [muster-eu-west, muster-us-east]
