# `kubectl create -o yaml -f allocation.yaml` takes a server from the region that kubectl points at.
apiVersion: allocation.agones.dev/v1
kind: GameServerAllocation
spec:
  selectors:
    - matchLabels:
        agones.dev/fleet: demo
