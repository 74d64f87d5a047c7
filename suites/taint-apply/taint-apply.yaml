name: taint-apply
description: |
  A client crashed while applying a taint to a Node. It extracted the fields that its manager owned, to add the taint and
  apply them again, but for a manager that owns nothing the extract has no spec. Behind the crash lies a second trap:
  taints are one atomic list, which only one set of values can own.
setup:
  # The Nodes here have no kubelet, and the node controller would change their taints in the middle of a test. It sends
  # no fieldManager, and these tests always do.
  - webhook:
      type: validating
      rules: [{apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}]
      when: request.name.startsWith('km-') && !has(request.options.fieldManager)
      deny: this Node belongs to a test
tests:
  - name: applying a taint to a new Node is refused with 409
    description: Admission has already added a not-ready taint, and the list is atomic, so any other list conflicts.
    steps:
      - create: &node {apiVersion: v1, kind: Node, metadata: {name: "${{ id }}"}}
        expect: {body: {spec: {taints: [&not-ready {key: node.kubernetes.io/not-ready, effect: NoSchedule}]}}}
      - apply: &with-gpu {<<: *node, spec: {taints: [&gpu {key: example.com/gpu, value: "true", effect: NoSchedule}]}}
        manager: first
        expect: {status: 409, message: spec.taints}

  - name: a taint without timeAdded can be applied with force, which replaces the list
    steps:
      - create: *node
      - &first-forces
        apply: *with-gpu
        manager: first
        force: true
        expect: {body: {spec: {taints: [{<<: *gpu, timeAdded: null}]}}}

  - name: a taint with timeAdded can be applied with force, and keeps its time
    steps:
      - create: *node
      - apply:
          <<: *node
          spec: &timed {taints: [{key: example.com/drain, effect: NoExecute, timeAdded: "2024-03-01T10:00:00Z"}]}
        manager: first
        force: true
        expect: {body: {spec: *timed}}

  - name: a manager that has applied no taints has no spec to extract
    description: >-
      This is the crash. The client took for granted that its extract had a spec.
      A manager owns only what it has applied, so its extract has no spec.
    steps:
      - create: *node
      - *first-forces
      - apply: *node
        manager: second
      - get: *node
        name: extract
        expect:
          cel: "!body.metadata.managedFields.exists(entry, entry.manager == 'second' && 'f:spec' in entry.fieldsV1)"

  - name: a manager that has applied taints owns the list as a whole
    steps:
      - create: *node
      - *first-forces
      - get: *node
        lists: contains
        expect:
          body: {metadata: {managedFields: [{manager: first, operation: Apply, fieldsV1: {"f:spec": {"f:taints": {}}}}]}}
          cel: >-
            body.metadata.managedFields.filter(entry, entry.?fieldsV1[?'f:spec'][?'f:taints'] == optional.of({}))
              .map(entry, entry.manager) == ['first']

  - name: a second manager's apply of another taint is refused with 409
    description: The first manager owns the whole list.
    steps:
      - create: *node
      - *first-forces
      - apply: &with-spot {<<: *node, spec: {taints: [&spot {key: example.com/spot, effect: PreferNoSchedule}]}}
        manager: second
        expect: {status: 409, message: conflict with "first"}

  - name: a second manager's forced apply drops the first one's taint
    description: Force replaces the whole list, and the other manager's taint is lost.
    steps:
      - create: *node
      - *first-forces
      - apply: *with-spot
        name: force
        manager: second
        force: true
        expect: {body: {spec: {taints: [*spot]}}}

  - name: two managers can share the same list
    steps:
      - create: *node
      - *first-forces
      - apply: *with-gpu
        manager: second
        lists: contains
        expect:
          body:
            metadata:
              managedFields:
                - {manager: first, fieldsV1: {"f:spec": {"f:taints": {}}}}
                - {manager: second, fieldsV1: {"f:spec": {"f:taints": {}}}}

  - name: the owner removes its taints by applying without them
    knownFailure:
      versions: "<=1.18"
      reason: Early server-side apply gives up a field that is left out, but does not remove it.
      message: "^leave out: spec.taints is .*example.com/gpu"
    steps:
      - create: *node
      - *first-forces
      - apply: *node
        name: leave out
        manager: first
        expect: {body: {spec: {taints: null}}}

  - name: the owner removes its taints by applying an empty list
    steps:
      - create: *node
      - *first-forces
      - apply: {<<: *node, spec: {taints: []}}
        manager: first
        expect: {body: {spec: {taints: null}}}

  - name: a strategic merge patch of one taint drops the others
    description: Taints have no merge key, so a strategic merge patch replaces the list too.
    steps:
      - create: *node
      - patch: *with-gpu
        type: strategic
        manager: first
        expect: {body: {spec: {taints: [*gpu]}}}

  - name: an update adds a taint and keeps the others
    steps:
      - create: *node
        save: node
      - update:
          <<: *node
          spec: {taints: "${{ node.spec.taints + [{'key': 'example.com/spot', 'effect': 'PreferNoSchedule'}] }}"}
        manager: first
        expect: {body: {spec: {taints: [*not-ready, *spot]}}}

  - name: a JSON patch adds and removes one taint, and keeps the others
    steps:
      - create: *node
      - patch: *node
        manager: first
        ops: [{op: add, path: /spec/taints/-, value: *gpu}]
        expect: {body: {spec: {taints: [*not-ready, *gpu]}}}
      - patch: *node
        manager: first
        ops: [{op: test, path: /spec/taints/1/key, value: example.com/gpu}, {op: remove, path: /spec/taints/1}]
        expect: {body: {spec: {taints: [*not-ready]}}}
