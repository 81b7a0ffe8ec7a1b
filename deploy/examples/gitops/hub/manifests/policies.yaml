# Each endpoint is a DNS name for that region's Service muster-agent. Each Secret also has the region's CA.
apiVersion: multicluster.agones.dev/v1
kind: GameServerAllocationPolicy
metadata:
  name: eu-west
  namespace: default
  labels: {region: eu-west}
  annotations: {muster.dev/server-name: eu-west}
spec:
  priority: 1
  weight: 70
  connectionInfo:
    clusterName: eu-west
    namespace: default
    allocationEndpoints: [muster.eu-west.example.com]
    secretName: muster-eu-west
---
apiVersion: multicluster.agones.dev/v1
kind: GameServerAllocationPolicy
metadata:
  name: us-east
  namespace: default
  labels: {region: us-east}
  annotations: {muster.dev/server-name: us-east}
spec:
  priority: 1
  weight: 30
  connectionInfo:
    clusterName: us-east
    namespace: default
    allocationEndpoints: [muster.us-east.example.com]
    secretName: muster-us-east
