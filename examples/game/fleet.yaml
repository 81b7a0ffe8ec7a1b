apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: arena
spec:
  replicas: 2
  template:
    spec:
      ports:
        - {name: default, portPolicy: Passthrough}
      counters:
        players: {capacity: 10}
      template:
        spec:
          containers:
            # `muster dev` runs the command, and pulls no image.
            - {name: game, image: example.com/arena:1, command: [example-game]}
