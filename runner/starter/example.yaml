name: example
description: A first suite. Replace these tests with the requests that your project makes.
tests:
  - name: a Deployment gets a ReplicaSet
    requires: [controllers]
    steps:
      - create:
          apiVersion: apps/v1
          kind: Deployment
          metadata: {name: web}
          spec:
            selector: {matchLabels: {app: web}}
            template:
              metadata: {labels: {app: web}}
              spec: {containers: [{name: web, image: nginx}]}
        expect: {warning: false, body: {spec: {replicas: 1}}}
        save: web
      - assert:
          apiVersion: apps/v1
          kind: ReplicaSet
          metadata:
            labels: {app: web}
            ownerReferences: [{uid: "${{ web.metadata.uid }}"}]

  - name: FlowSchemas are served as v1beta3
    versions: ">=1.26"
    knownFailure: {versions: ">=1.32", reason: v1beta3 was removed in 1.32, message: got 404}
    steps:
      - list: {apiVersion: flowcontrol.apiserver.k8s.io/v1beta3, kind: FlowSchema}
