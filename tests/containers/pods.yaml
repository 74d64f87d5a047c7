name: pods
tests:
  - name: a Pod runs
    requires: [pods]
    steps:
      - create:
          apiVersion: v1
          kind: Pod
          metadata: {name: a}
          spec:
            containers:
              - {name: a, image: "${{ env.?POD_IMAGE.orValue('registry.k8s.io/pause:3.10') }}", imagePullPolicy: IfNotPresent}
      - assert: {apiVersion: v1, kind: Pod, metadata: {name: a}, status: {phase: Running}}
        timeout: 3m
