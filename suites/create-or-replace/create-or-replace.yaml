name: create-or-replace
description: |
  A client library's createOrReplace passed its tests against a mock server, and failed against a real one. The mock
  took any POST and any PUT. A real server minds the resourceVersion, the namespace and the fields that cannot change.
setup:
  - create: {file: widget-crd.yaml}
tests:
  - name: an object that carries a resourceVersion can be POSTed
    knownFailure:
      reason: A create must not carry a resourceVersion. The refusal is a 500, which clients take for a server fault.
      message: got 500 .*resourceVersion should not be set
    steps:
      - create: &deployment
          apiVersion: apps/v1
          kind: Deployment
          metadata: {name: web, resourceVersion: "1"}
          spec: &web
            # Paused, so that no Pods are made on clusters that would run them.
            paused: true
            selector: {matchLabels: {app: web}}
            template:
              metadata: {labels: {app: web}}
              spec: {containers: [{name: web, image: "web:1"}]}

  - name: the same object can be POSTed twice
    knownFailure:
      reason: A second create is a conflict.
      message: "^again: got 409 .*already exists"
    steps:
      - create: &new-deployment {<<: *deployment, metadata: {name: web}}
      - create: *new-deployment
        name: again

  - name: createOrReplace creates a Deployment and then replaces it, whatever resourceVersion it carries
    steps:
      - createOrReplace: *deployment
        expect: {status: 201}
        save: first
      - createOrReplace: {<<: *deployment, spec: {<<: *web, minReadySeconds: 5}}
        expect: {status: 200, body: {metadata: {uid: "${{ first.metadata.uid }}"}, spec: {minReadySeconds: 5}}}

  - name: a lookup in the client's default namespace finds the object
    description: The library looked there, found nothing, and POSTed into the object's own namespace again.
    knownFailure:
      reason: The object is in its own namespace. The client then takes it for new, and its POST is a conflict.
      message: "^look up: got 404"
    steps:
      - create: &unique {<<: *deployment, metadata: {name: "${{ id }}"}}
      - get: {<<: *deployment, metadata: {name: "${{ id }}", namespace: default}}
        name: look up

  - name: a lookup in the object's namespace finds the object
    steps:
      - create: *unique
        save: made
      - get: {<<: *deployment, metadata: {name: "${{ id }}", namespace: "${{ made.metadata.namespace }}"}}
        expect: {body: {metadata: {uid: "${{ made.metadata.uid }}"}}}

  - name: a PUT creates a Deployment that does not exist
    knownFailure:
      reason: Only a few kinds, such as Lease, can be created by a PUT.
      message: got 404
    steps:
      - replace: *new-deployment

  - name: a Deployment can be replaced with a stale resourceVersion
    knownFailure: &stale
      reason: The object has changed since it was read.
      message: "^replace .*: got 409 .*has been modified"
    steps:
      - create: *new-deployment
        save: stale
      - patch: {<<: *new-deployment, spec: {minReadySeconds: 5}}
      - replace: "${{ stale }}"

  - name: a Deployment can be replaced without a resourceVersion
    steps:
      - create: *new-deployment
      - replace: {<<: *new-deployment, spec: {<<: *web, minReadySeconds: 5}}
        expect: {status: 200, body: {spec: {minReadySeconds: 5}}}

  - name: replacing a scaled Deployment keeps its replicas
    knownFailure:
      reason: A replace resets what it leaves out to the default, so the Deployment falls back to one replica.
      message: "^createOrReplace .*: spec.replicas is 1, expected 3"
    steps:
      - create: *new-deployment
      - &scale {patch: {<<: *new-deployment, spec: {replicas: 3}}}
      - createOrReplace: *new-deployment
        expect: {body: {spec: {replicas: 3}}}

  - name: applying over a scaled Deployment keeps its replicas
    steps:
      - apply: *new-deployment
      - *scale
      - apply: {<<: *new-deployment, spec: {<<: *web, minReadySeconds: 5}}
        expect: {body: {spec: {replicas: 3, minReadySeconds: 5}}}

  - name: a replace can change a Deployment's selector
    knownFailure:
      reason: The selector is immutable.
      message: got 422 .*spec.selector.*immutable
    steps:
      - create: *new-deployment
      - createOrReplace:
          <<: *new-deployment
          spec:
            <<: *web
            selector: {matchLabels: {app: site}}
            template:
              metadata: {labels: {app: site}}
              spec: {containers: [{name: web, image: "web:1"}]}

  - name: a Service can be replaced without its clusterIP
    knownFailure:
      versions: "<=1.21"
      reason: The missing clusterIP counts as a change to an immutable field. Later versions fill it in.
      message: "^createOrReplace .*: got 422 .*spec.clusterIP.*(immutable|can not be unset)"
    steps:
      - create: &service {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}
        save: service
      - createOrReplace: {<<: *service, spec: {ports: [{port: 81}]}}
        expect: &same-address {body: {spec: {clusterIP: "${{ service.spec.clusterIP }}", ports: [{port: 81}]}}}

  - name: a Service can be replaced without a resourceVersion
    knownFailure:
      versions: "<=1.22"
      reason: Until 1.23 an update of a Service must name its resourceVersion.
      message: got 422 .*resourceVersion.*must be specified
    steps:
      - create: *service
        save: service
      - replace: &with-address {<<: *service, spec: {clusterIP: "${{ service.spec.clusterIP }}", ports: [{port: 81}]}}
        expect: *same-address

  - name: a Service can be replaced with its clusterIP and resourceVersion
    steps:
      - create: *service
        save: service
      - createOrReplace: *with-address
        expect: *same-address

  - name: a Job can be replaced by the manifest that created it
    knownFailure:
      reason: The server added a selector and labels, and a Job's selector and template are immutable.
      message: "^createOrReplace .*: got 422 .*immutable"
    steps:
      - create: &job
          apiVersion: batch/v1
          kind: Job
          metadata: {name: once}
          spec:
            parallelism: 0
            template:
              spec: {restartPolicy: Never, containers: [{name: once, image: "once:1"}]}
      - createOrReplace: *job

  - name: a Job can be deleted and created again
    steps:
      - create: *job
        save: first
      - delete: *job
        # A Job's default is to orphan its Pods, which keeps it in place until the garbage collector has acted.
        query: {propagationPolicy: Background}
      - absent: {apiVersion: batch/v1, kind: Job, metadata: {name: once}}
      - create: *job
        expect: {cel: body.metadata.uid != first.metadata.uid}

  - name: a custom resource can be replaced without a resourceVersion
    knownFailure:
      reason: Unlike a Deployment, a custom resource takes no unconditional update.
      message: got 422 .*resourceVersion.*must be specified
    steps:
      - create: &widget {apiVersion: replace.kubematrix.dev/v1, kind: Widget, metadata: {name: a}, spec: {size: 1}}
      - replace: &bigger {<<: *widget, spec: {size: 2}}

  - name: a custom resource can be replaced with a stale resourceVersion
    knownFailure: *stale
    steps:
      - create: *widget
        save: stale
      - patch: *bigger
      - replace: "${{ stale }}"

  - name: createOrReplace creates a custom resource and then replaces it
    steps:
      - createOrReplace: *widget
        expect: {status: 201}
      - createOrReplace: *bigger
        expect: {status: 200, body: {metadata: {generation: 2}, spec: {size: 2}}}

  - name: fieldValidation=Strict refuses a mistyped field
    knownFailure:
      versions: "<=1.24"
      reason: Until 1.25 the parameter is ignored, and the field is dropped without a word.
      message: expected 400, got 201
    steps:
      - create: {<<: *new-deployment, spec: {<<: *web, replica: 3}}
        query: {fieldValidation: Strict}
        expect: {status: 400, message: unknown field "spec.replica"}
