# Each region of `muster dev` gets numbered copies of this development server.
apiVersion: agones.dev/v1
kind: GameServer
metadata:
  name: demo
  labels:
    agones.dev/fleet: demo
  annotations:
    agones.dev/dev-address: 127.0.0.1
spec:
  ports:
    - name: default
      portPolicy: Static
      hostPort: 7000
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
          image: demo
