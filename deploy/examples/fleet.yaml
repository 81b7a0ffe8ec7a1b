# A stock of Muster's own demo game, which answers any UDP datagram. Apply it in each region.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: demo
spec:
  template:
    spec:
      ports:
        - name: default
          containerPort: 7654
      health:
        periodSeconds: 15
      counters:
        players:
          capacity: 10000
      template:
        spec:
          containers:
            - name: game
              # The image that you built for the charts.
              image: muster:0.1.0
              args: [demo-game, "--ip=::", --port=7654, --region=Kubernetes, --idle=1h]
              resources:
                requests: {cpu: 10m, memory: 16Mi}
                limits: {cpu: 200m, memory: 64Mi}
          terminationGracePeriodSeconds: 2
---
apiVersion: autoscaling.agones.dev/v1
kind: FleetAutoscaler
metadata:
  name: demo
spec:
  fleetName: demo
  policy:
    type: Buffer
    buffer: {bufferSize: 3, maxReplicas: 20}
  sync:
    type: FixedInterval
    fixedInterval: {seconds: 2}
