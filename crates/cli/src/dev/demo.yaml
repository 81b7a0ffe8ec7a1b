# What each region of `muster dev` runs, unless it is given -f.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: demo
spec:
  replicas: 30
  template:
    spec:
      ports:
        - name: default
          portPolicy: Passthrough
      health:
        periodSeconds: 15
      counters:
        players:
          capacity: 10
      lists:
        guests:
          capacity: 10
      template:
        spec:
          containers:
            - name: game
              image: muster
              command: [muster]
              args: [demo-game, --port, $(PORT), --region, $(MUSTER_REGION)]
---
apiVersion: autoscaling.agones.dev/v1
kind: FleetAutoscaler
metadata:
  name: demo
  annotations:
    muster.dev/follow-demand: "true"
spec:
  fleetName: demo
  policy:
    type: Buffer
    buffer:
      bufferSize: 30
      maxReplicas: 150
  sync:
    type: FixedInterval
    fixedInterval:
      seconds: 1
