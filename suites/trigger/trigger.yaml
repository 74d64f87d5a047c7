name: trigger
description: |
  A serverless framework's HTTP and cron triggers stopped working on 1.18. From that version every object carries
  managedFields, whose keys can hold escaped quotes, and the framework's old JSON decoder could not read such keys. These
  tests replay the calls of such a controller.
setup:
  - create: {file: crds.yaml}
tests:
  - name: a Function and its triggers can be created and listed
    steps:
      - create: &function
          apiVersion: serverless.kubematrix.dev/v1
          kind: Function
          metadata: {name: hello}
          spec: {runtime: python, handler: hello.main}
      - create: &http-trigger
          apiVersion: serverless.kubematrix.dev/v1
          kind: HTTPTrigger
          metadata: {name: hello}
          spec: {function: hello, host: hello.example.com}
      - create: &cron-trigger
          apiVersion: serverless.kubematrix.dev/v1
          kind: CronTrigger
          metadata: {name: hello}
          spec: {function: hello, schedule: 0 0 1 1 *}
      - list: {apiVersion: serverless.kubematrix.dev/v1, kind: HTTPTrigger}
        expect: {body: {items: [{spec: {function: hello}}]}}

  - name: the old decoder can read the reply to creating an owned Service
    knownFailure: &escaped-quotes
      versions: ">=1.18"
      reason: managedFields names an owner reference by a key with escaped quotes.
      message: the raw body contains
    steps:
      - &own-function {create: *function, save: owner}
      - create: &service
          apiVersion: v1
          kind: Service
          metadata: &owned
            name: hello
            ownerReferences:
              - apiVersion: "${{ owner.apiVersion }}"
                kind: "${{ owner.kind }}"
                name: hello
                uid: "${{ owner.metadata.uid }}"
          spec: {ports: [{name: http, port: 8080}]}
        expect: &readable {raw: {contains: '"name":"hello"', notContains: 'k:{\"uid\"'}}

  - name: the old decoder can read a GET of it
    knownFailure: *escaped-quotes
    steps:
      - *own-function
      - create: *service
      - get: &the-service {apiVersion: v1, kind: Service, metadata: {name: hello}}
        expect: *readable

  - name: the old decoder can read a LIST of it
    knownFailure: *escaped-quotes
    steps:
      - *own-function
      - create: *service
      - list: {apiVersion: v1, kind: Service}
        expect: *readable

  - name: the old decoder can read a WATCH of it
    knownFailure: *escaped-quotes
    steps:
      - *own-function
      - create: *service
      - watch: {apiVersion: v1, kind: Service}
        expect: {<<: *readable, body: {type: ADDED}}

  - name: a correct decoder can read GET, LIST and WATCH
    steps:
      - *own-function
      - create: *service
      - get: *the-service
        expect: {body: *service}
      - list: {apiVersion: v1, kind: Service}
        expect: {body: {items: [{metadata: *owned}]}}
      - watch: {apiVersion: v1, kind: Service}
        expect: {body: {type: ADDED, object: *service}}

  - name: managedFields can be cleared by leaving the field out
    knownFailure:
      versions: ">=1.18"
      reason: A missing managedFields is read as "no change", so that old clients do not wipe it by accident.
      message: "^update Service hello: the raw body contains"
    steps:
      - *own-function
      - create: *service
      - update: {<<: *the-service, metadata: {name: hello, managedFields: null}}
        expect: *readable

  - name: managedFields can be cleared with one empty entry, and the old decoder reads the object again
    steps:
      - *own-function
      - create: *service
      - patch: {<<: *the-service, metadata: {name: hello, managedFields: [{}]}}
      - get: *the-service
        expect: {<<: *readable, body: {metadata: {managedFields: null}}}

  - name: objects have a selfLink
    knownFailure:
      versions: ">=1.20"
      reason: The server stopped filling in selfLink in 1.20.
      message: metadata.selfLink is missing
    steps:
      - create: {<<: *service, metadata: {name: hello}}
        expect: {body: {metadata: {selfLink: "/api/v1/namespaces/${{ namespace }}/services/hello"}}}

  - name: an HTTP trigger's Ingress can be created through extensions/v1beta1
    knownFailure: &ingress-removed
      versions: ">=1.22"
      reason: Both v1beta1 Ingress APIs were removed in 1.22.
      message: "^create Ingress hello: got 404"
    steps:
      - &own-http-trigger {create: *http-trigger, save: owner}
      - create: &beta-ingress
          apiVersion: extensions/v1beta1
          kind: Ingress
          metadata: *owned
          spec:
            rules:
              - host: hello.example.com
                http: {paths: [{path: /, backend: {serviceName: hello, servicePort: 8080}}]}
        expect: &warns-from-1-19 {cel: "(size(warnings) > 0) == version.within('>=1.19')"}

  - name: an HTTP trigger's Ingress can be created through networking.k8s.io/v1beta1
    knownFailure: *ingress-removed
    steps:
      - *own-http-trigger
      - create: {<<: *beta-ingress, apiVersion: networking.k8s.io/v1beta1}
        expect: *warns-from-1-19

  - name: an HTTP trigger's Ingress can be created through networking.k8s.io/v1
    knownFailure:
      versions: "<1.19"
      reason: Ingress v1 came in 1.19.
      message: "^create Ingress hello: got 404"
    steps:
      - *own-http-trigger
      - create:
          apiVersion: networking.k8s.io/v1
          kind: Ingress
          metadata: *owned
          spec:
            rules:
              - host: hello.example.com
                http:
                  paths: [{path: /, pathType: Prefix, backend: {service: {name: hello, port: {number: 8080}}}}]
        expect: {warning: false}

  - name: a cron trigger's CronJob can be created and updated through batch/v1beta1
    knownFailure:
      versions: ">=1.25"
      reason: CronJob v1beta1 was removed in 1.25.
      message: "^create CronJob hello: got 404"
    steps:
      - &own-cron-trigger {create: *cron-trigger, save: owner}
      - create: &cron-job
          apiVersion: batch/v1beta1
          kind: CronJob
          metadata: *owned
          spec: &cron-spec
            schedule: 0 0 1 1 *
            suspend: true
            jobTemplate:
              spec:
                template:
                  spec: {restartPolicy: Never, containers: [{name: call, image: curl}]}
      - update: {<<: *cron-job, spec: {schedule: 0 0 2 2 *}}
        expect: {body: {spec: {schedule: 0 0 2 2 *}}}

  - name: a cron trigger's CronJob can be created and updated through batch/v1
    knownFailure:
      versions: "<1.21"
      reason: CronJob v1 came in 1.21.
      message: "^create CronJob hello: got 404"
    steps:
      - *own-cron-trigger
      - create: {<<: *cron-job, apiVersion: batch/v1}
      - update: {<<: *cron-job, apiVersion: batch/v1, spec: {schedule: 0 0 2 2 *}}
        expect: {body: {spec: {schedule: 0 0 2 2 *}}}

  - name: a schedule can begin with CRON_TZ=
    knownFailure:
      - versions: "<1.22"
        reason: The cron parser of these versions counts CRON_TZ= as a sixth field.
        message: "got 422 .*xpected exactly 5 fields"
      - versions: ">=1.29"
        reason: A time zone in the schedule was never supported, and is now refused. Use spec.timeZone.
        message: got 422 .*cannot use TZ or CRON_TZ
    steps:
      - create: &any-cron-job
          <<: *cron-job
          apiVersion: "batch/${{ version.within('>=1.21') ? 'v1' : 'v1beta1' }}"
          metadata: {name: hello}
          spec: {<<: *cron-spec, schedule: CRON_TZ=UTC 0 0 1 1 *}

  - name: a CronJob keeps spec.timeZone
    knownFailure:
      versions: "<1.25"
      reason: The field is dropped without a word until 1.25 turns it on.
      message: spec.timeZone is missing
    steps:
      - create: {<<: *any-cron-job, spec: {<<: *cron-spec, timeZone: UTC}}
        expect: {body: {spec: {timeZone: UTC}}}

  - name: deleting a trigger removes what it owns, and nothing else
    requires: [controllers]
    steps:
      - *own-function
      - create: *service
      - *own-cron-trigger
      - create: {<<: *any-cron-job, metadata: *owned, spec: *cron-spec}
        save: job
      - delete: *cron-trigger
      - absent: {apiVersion: "${{ job.apiVersion }}", kind: CronJob, metadata: {name: hello}}
        # The garbage collector looks for new kinds every 30 seconds, and backs off until it knows the owner's.
        timeout: 2m
      - get: *the-service
      - delete: *function
      - absent: *the-service
        timeout: 2m
