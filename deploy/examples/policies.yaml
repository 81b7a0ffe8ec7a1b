# Three regions, as `muster join` writes them, less the CAs and Secrets that it fills in. Matches go 70:30 to the
# first two, and to the third when both are full or down.
apiVersion: multicluster.agones.dev/v1
kind: GameServerAllocationPolicy
metadata:
  name: eu-west
  labels: {region: eu-west}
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
  labels: {region: us-east}
spec:
  priority: 1
  weight: 30
  connectionInfo:
    clusterName: us-east
    namespace: default
    allocationEndpoints: [muster.us-east.example.com]
    secretName: muster-us-east
---
apiVersion: multicluster.agones.dev/v1
kind: GameServerAllocationPolicy
metadata:
  name: ap-south
  labels: {region: ap-south}
spec:
  priority: 2
  weight: 100
  connectionInfo:
    clusterName: ap-south
    namespace: default
    allocationEndpoints: [muster.ap-south.example.com]
    secretName: muster-ap-south
