name: create-or-replace
description: |
  A client library's createOrReplace passed its tests against a mock server, and failed against a real one. The mock
  took any POST and any PUT. A real server minds the resourceVersion, the namespace and the fields that cannot change.
setup:
  - create: {file: widget-crd.yaml}
tests:
  - name: a POST of an object that carries a resourceVersion is refused with 500
    description: A create must not carry a resourceVersion. The refusal is a 500, which clients take for a server fault.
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
        expect: {status: 500, message: resourceVersion should not be set}

  - name: a second POST of the same object is refused with 409
    description: A second create is a conflict.
    steps:
      - create: &new-deployment {<<: *deployment, metadata: {name: web}}
      - create: *new-deployment
        name: again
        expect: {status: 409, message: already exists}

  - name: createOrReplace creates a Deployment and then replaces it, whatever resourceVersion it carries
    steps:
      - createOrReplace: *deployment
        expect: {status: 201}
        save: first
      - createOrReplace: {<<: *deployment, spec: {<<: *web, minReadySeconds: 5}}
        expect: {status: 200, body: {metadata: {uid: "${{ first.metadata.uid }}"}, spec: {minReadySeconds: 5}}}

  - name: a lookup in the client's default namespace misses the object
    description: >-
      The library looked there, found nothing, and POSTed into the object's own namespace again.
      The object is in its own namespace. The client then takes it for new, and its POST is a conflict.
    steps:
      - create: &unique {<<: *deployment, metadata: {name: "${{ id }}"}}
      - get: {<<: *deployment, metadata: {name: "${{ id }}", namespace: default}}
        name: look up
        expect: {status: 404}

  - name: a lookup in the object's namespace finds the object
    steps:
      - create: *unique
        save: made
      - get: {<<: *deployment, metadata: {name: "${{ id }}", namespace: "${{ made.metadata.namespace }}"}}
        expect: {body: {metadata: {uid: "${{ made.metadata.uid }}"}}}

  - name: a PUT of a Deployment that does not exist is refused with 404
    description: Only a few kinds, such as Lease, can be created by a PUT.
    steps:
      - replace: *new-deployment
        expect: {status: 404}

  - name: replacing a Deployment with a stale resourceVersion is refused with 409
    description: The object has changed since it was read.
    steps:
      - create: *new-deployment
        save: stale
      - patch: {<<: *new-deployment, spec: {minReadySeconds: 5}}
      - replace: "${{ stale }}"
        expect: &stale {status: 409, message: has been modified}

  - name: a Deployment can be replaced without a resourceVersion
    steps:
      - create: *new-deployment
      - replace: {<<: *new-deployment, spec: {<<: *web, minReadySeconds: 5}}
        expect: {status: 200, body: {spec: {minReadySeconds: 5}}}

  - name: replacing a scaled Deployment resets its replicas
    description: A replace resets what it leaves out to the default, so the Deployment falls back to one replica.
    steps:
      - create: *new-deployment
      - &scale {patch: {<<: *new-deployment, spec: {replicas: 3}}}
      - createOrReplace: *new-deployment
        expect: {body: {spec: {replicas: 1}}}

  - name: applying over a scaled Deployment keeps its replicas
    steps:
      - apply: *new-deployment
      - *scale
      - apply: {<<: *new-deployment, spec: {<<: *web, minReadySeconds: 5}}
        expect: {body: {spec: {replicas: 3, minReadySeconds: 5}}}

  - name: a replace that changes a Deployment's selector is refused with 422
    description: The selector is immutable.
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
        expect: {status: 422, message: spec.selector.*immutable}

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

  - name: replacing a Job by the manifest that created it is refused with 422
    description: The server added a selector and labels, and a Job's selector and template are immutable.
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
        expect: {status: 422, message: immutable}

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

  - name: replacing a custom resource without a resourceVersion is refused with 422
    description: Unlike a Deployment, a custom resource takes no unconditional update.
    steps:
      - create: &widget {apiVersion: replace.kubematrix.dev/v1, kind: Widget, metadata: {name: a}, spec: {size: 1}}
      - replace: &bigger {<<: *widget, spec: {size: 2}}
        expect: {status: 422, message: resourceVersion.*must be specified}

  - name: replacing a custom resource with a stale resourceVersion is refused with 409
    steps:
      - create: *widget
        save: stale
      - patch: *bigger
      - replace: "${{ stale }}"
        expect: *stale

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
