name: lease
description: |
  A node agent written in Rust formatted renewTime with nanoseconds, as its time library does by default. The apiserver
  takes exactly six fractional digits there, so creating the Lease got 400, and each renewal after it got 404.
tests:
  - name: renewTime with microseconds can be created
    steps:
      - create: &micros
          apiVersion: coordination.k8s.io/v1
          kind: Lease
          metadata: {name: a}
          spec: {holderIdentity: agent, renewTime: "2024-03-01T10:00:00.123456Z"}
        expect: {status: 201, warning: false, body: {spec: {renewTime: "2024-03-01T10:00:00.123456Z"}}}

  - name: renewTime with nanoseconds is refused with 400
    description: A MicroTime must have exactly six fractional digits.
    steps:
      - create: &nanos
          <<: *micros
          spec: {holderIdentity: agent, renewTime: "2024-03-01T10:00:00.123456789Z"}
        expect: &unparsed {status: 400, message: parsing time}

  - name: renewTime with milliseconds is refused with 400
    steps:
      - create: {<<: *micros, spec: {renewTime: "2024-03-01T10:00:00.123Z"}}
        expect: *unparsed

  - name: renewTime in whole seconds is refused with 400
    steps:
      - create: {<<: *micros, spec: {renewTime: "2024-03-01T10:00:00Z"}}
        expect: *unparsed

  - name: renewTime with microseconds can be written by PUT, patch and apply
    steps:
      - create: *micros
      - update: {<<: *micros, spec: {renewTime: "2024-03-01T10:00:01.000001Z"}}
        expect: {body: {spec: {renewTime: "2024-03-01T10:00:01.000001Z"}}}
      - patch: {<<: *micros, spec: {renewTime: "2024-03-01T10:00:02.000000Z"}}
        expect: {body: {spec: {renewTime: "2024-03-01T10:00:02.000000Z"}}}
      - apply: {<<: *micros, spec: {renewTime: "2024-03-01T10:00:03.999999Z"}}
        force: true
        expect: {body: {spec: {renewTime: "2024-03-01T10:00:03.999999Z"}}}

  - name: a PUT of renewTime with nanoseconds is refused with 400
    steps:
      - create: *micros
      - update: *nanos
        expect: *unparsed

  - name: a patch of renewTime with nanoseconds is refused with 422 or 500
    steps:
      - create: *micros
      - patch: *nanos
        expect: {<<: *unparsed, status: [422, 500]}

  - name: an apply of renewTime with nanoseconds is refused with 500
    steps:
      - apply: *nanos
        expect: {<<: *unparsed, status: 500}

  - name: an offset is accepted by create, PUT, patch and apply, and comes back as UTC
    steps:
      - create: {<<: *micros, spec: {renewTime: "2024-03-01T12:00:00.000001+02:00"}}
        expect: {body: {spec: {renewTime: "2024-03-01T10:00:00.000001Z"}}}
      - update: {<<: *micros, spec: {renewTime: "2024-03-01T10:00:01.000001+00:00"}}
        expect: {body: {spec: {renewTime: "2024-03-01T10:00:01.000001Z"}}}
      - patch: {<<: *micros, spec: {renewTime: "2024-03-01T15:30:02.000001+05:30"}}
        expect: {body: {spec: {renewTime: "2024-03-01T10:00:02.000001Z"}}}
      - apply: {<<: *micros, spec: {renewTime: "2024-02-29T23:00:03.000001-11:00"}}
        force: true
        expect: {body: {spec: {renewTime: "2024-03-01T10:00:03.000001Z"}}}

  - name: an agent that sends nanoseconds gets 404 on each renewal of its node lease
    description: >-
      The agent only logged the refused create, so what its users saw was a 404 on every heartbeat.
      The create was refused, so there is no Lease to renew.
    steps:
      - create: &node-lease
          <<: *nanos
          metadata: {name: "${{ id }}", namespace: kube-node-lease}
        expect: *unparsed
      - patch: *node-lease
        name: renew
        expect: {status: 404}

  - name: an agent that sends microseconds can renew its node lease
    steps:
      - create:
          <<: *node-lease
          spec: {holderIdentity: "${{ id }}", leaseDurationSeconds: 40, renewTime: "2024-03-01T10:00:00.000000Z"}
        save: first
      - patch: {<<: *node-lease, spec: {renewTime: "2024-03-01T10:00:10.000000Z"}}
      - patch: {<<: *node-lease, spec: {renewTime: "2024-03-01T10:00:20.000000Z"}}
      - watch: {<<: *node-lease, spec: null}
        query: {resourceVersion: "${{ first.metadata.resourceVersion }}"}
        expect:
          body:
            type: MODIFIED
            object:
              metadata: {uid: "${{ first.metadata.uid }}"}
              spec: {holderIdentity: "${{ id }}", leaseDurationSeconds: 40, renewTime: "2024-03-01T10:00:20.000000Z"}

  - name: a PUT creates a Lease that does not exist
    steps:
      - replace: *micros
        expect: {status: 201}

  - name: a takeover with a stale resourceVersion is refused with 409
    description: The holder renewed in between, and the conflict is what keeps two leaders apart.
    steps:
      - create: *micros
        save: seen
      - patch: {<<: *micros, spec: {renewTime: "2024-03-01T10:00:10.000000Z"}}
      - replace: &takeover
          <<: *micros
          metadata: {name: a, resourceVersion: "${{ seen.metadata.resourceVersion }}"}
          spec: {holderIdentity: rival, leaseTransitions: 1, renewTime: "2024-03-01T10:01:00.000000Z"}
        name: take over
        expect: {status: 409}

  - name: a Lease can be taken over with the current resourceVersion, and the old holder is refused
    steps:
      - create: *micros
        save: seen
      - replace: *takeover
        expect: {body: {spec: {holderIdentity: rival, leaseTransitions: 1}}}
      - replace: "${{ seen }}"
        expect: {status: 409}

  - name: v1beta1 Leases can be created
    knownFailure: &removed
      versions: ">=1.22"
      reason: Leases left coordination.k8s.io/v1beta1 in 1.22.
      message: got 404
    steps:
      - create: &beta {<<: *micros, apiVersion: coordination.k8s.io/v1beta1}
        save: lease
      - request: {method: GET, path: "/apis/coordination.k8s.io/v1/namespaces/${{ namespace }}/leases/a"}
        expect: {status: 200, warning: false, body: {metadata: {uid: "${{ lease.metadata.uid }}"}}}

  - name: v1beta1 Leases draw no warning
    knownFailure:
      - versions: 1.19-1.21
        reason: The server warns that v1beta1 is deprecated.
        message: "expected no warning, got: .*v1beta1 Lease is deprecated"
      - *removed
    steps:
      - create: *beta
        expect: {warning: false}
