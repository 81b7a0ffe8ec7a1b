# What `muster sidecar --local` serves without --file. Games' own tests rely on these values.
apiVersion: agones.dev/v1
kind: GameServer
metadata:
  name: local
  namespace: default
  uid: "1234"
  generation: 1
  resourceVersion: v1
  labels: { islocal: "true" }
  annotations: { annotation: "true" }
spec:
  health: { periodSeconds: 3, failureThreshold: 5, initialDelaySeconds: 10 }
status:
  state: Ready
  address: 127.0.0.1
  ports: [{ name: default, port: 7777 }]
  counters:
    rooms: { count: 1, capacity: 10 }
  lists:
    players: { capacity: 100, values: [test0, test1, test2] }
  players: { count: 0, capacity: 0 }
