name: crd-upgrade
description: |
  After a CRD gained a v1beta1, objects stored as v1alpha1 could not be edited through the new version while an
  admission webhook was registered. That was fixed in 1.13.10 and 1.14. These tests guard the fix, and walk through the
  rest of a CRD's upgrade: conversion, a new storage version, migration and removal.
setup:
  # For the tests that leave their CRD as it is. Its v1beta1 renames `size` to `replicas`.
  - create: &gadgets
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: gadgets.upgrade.kubematrix.dev}
      spec:
        group: upgrade.kubematrix.dev
        scope: Namespaced
        names: {kind: Gadget, plural: gadgets}
        versions: &renaming
          - &alpha
            name: v1alpha1
            served: true
            storage: true
            schema:
              openAPIV3Schema:
                type: object
                properties: {spec: {type: object, properties: {size: {type: integer}}}}
          - name: v1beta1
            served: true
            storage: false
            schema:
              openAPIV3Schema:
                type: object
                properties: {spec: {type: object, properties: {replicas: {type: integer}}}}
tests:
  - name: objects stored as v1alpha1 can be patched and PUT through both versions, with webhooks registered
    steps:
      # A test that changes its CRD has an API group of its own.
      - create: &crd
          apiVersion: apiextensions.k8s.io/v1
          kind: CustomResourceDefinition
          metadata: {name: "widgets.${{ id }}.kubematrix.dev"}
          spec: &spec
            group: "${{ id }}.kubematrix.dev"
            scope: Namespaced
            names: {kind: Widget, plural: widgets}
            versions: [*alpha]
      - create: &old {apiVersion: "${{ id }}.kubematrix.dev/v1alpha1", kind: Widget, metadata: {name: a}, spec: {size: 1}}
      - &add-beta
        patch: {<<: *crd, spec: {versions: [*alpha, &beta {<<: *alpha, name: v1beta1, storage: false}]}}
      - webhook:
          type: mutating
          rules: &updates
            - {apiGroups: ["${{ id }}.kubematrix.dev"], apiVersions: ["*"], resources: [widgets], operations: [UPDATE]}
          patch: [{op: add, path: /metadata/labels, value: {through: "${{ request.kind.version }}"}}]
      - webhook:
          type: validating
          rules: *updates
          when: request.object.spec.size > 9
          deny: too big
        save: validator
      - patch: &new {<<: *old, apiVersion: "${{ id }}.kubematrix.dev/v1beta1", spec: {size: 2}}
        expect: {body: {metadata: {labels: {through: v1beta1}}, spec: {size: 2}}}
      - patch: {<<: *old, spec: {size: 3}}
        expect: {body: {metadata: {labels: {through: v1alpha1}}, spec: {size: 3}}}
      - update: {<<: *new, spec: {size: 4}}
        expect: {body: {metadata: {labels: {through: v1beta1}}, spec: {size: 4}}}
      - update: {<<: *old, spec: {size: 5}}
        expect: {body: {metadata: {labels: {through: v1alpha1}}, spec: {size: 5}}}
      - patch: {<<: *new, spec: {size: 10}}
        expect: {status: 403, message: too big}
      - assert: validator.calls.map(call, call.object.spec.size).distinct() == [2, 3, 4, 5, 10]

  - name: a webhook for v1alpha1 with matchPolicy Exact does not see edits through v1beta1
    description: Exact, the default of v1beta1 webhook configurations, lets the new version bypass the webhook.
    steps:
      - webhook: &alpha-guard
          type: validating
          rules:
            - {apiGroups: [upgrade.kubematrix.dev], apiVersions: [v1alpha1], resources: [gadgets], operations: [UPDATE]}
          settings: {matchPolicy: Exact}
          deny: "refused as ${{ request.object.apiVersion }}"
      - create: &gadget {apiVersion: upgrade.kubematrix.dev/v1alpha1, kind: Gadget, metadata: {name: a}, spec: {size: 1}}
      - patch: {<<: *gadget, spec: {size: 2}}
        expect: {status: 403}
      - &beta-edit
        patch: {<<: *gadget, apiVersion: upgrade.kubematrix.dev/v1beta1, spec: {replicas: 2}}
        name: edit through v1beta1
        expect: {status: 200}

  - name: a webhook for v1alpha1 with matchPolicy Equivalent guards edits through v1beta1
    steps:
      - webhook: {<<: *alpha-guard, settings: {matchPolicy: Equivalent}}
      - create: *gadget
      - <<: *beta-edit
        expect: {status: 403, message: refused as .*/v1alpha1}

  - name: a version can be removed and added again
    steps:
      - create: {<<: *crd, spec: {<<: *spec, versions: [*alpha, *beta]}}
      - create: *old
        save: widget
      - patch: *crd
      - get: *new
        expect: {status: 404}
      - *add-beta
      - patch: *new
        expect: {body: {metadata: {uid: "${{ widget.metadata.uid }}"}, spec: {size: 2}}}

  - name: a renamed field is lost without a conversion webhook
    description: Without a webhook only apiVersion changes, and the old field is pruned.
    steps:
      - create: *gadget
      - get: {<<: *gadget, apiVersion: upgrade.kubematrix.dev/v1beta1}
        expect: {cel: "!body.?spec.?replicas.hasValue() && !body.?spec.?size.hasValue()"}

  - name: a field can be renamed with a conversion webhook
    steps:
      - webhook:
          type: conversion
          convert:
            - {to: v1beta1, patch: {spec: {size: null, replicas: "${{ object.spec.size }}"}}}
            - {to: v1alpha1, patch: {spec: {replicas: null, size: "${{ object.spec.replicas }}"}}}
        save: converter
      - create:
          <<: *crd
          spec:
            <<: *spec
            versions: *renaming
            conversion:
              strategy: Webhook
              webhook: {conversionReviewVersions: [v1], clientConfig: "${{ converter.clientConfig }}"}
      - create: *old
      - get: *new
        expect: {body: {spec: {replicas: 1, size: null}}}
      - patch: {<<: *new, spec: {replicas: 2}}
      - get: *old
        expect: {body: {spec: {size: 2, replicas: null}}}
      - assert: converter.calls.exists(call, call.desiredAPIVersion.endsWith('/v1alpha1'))

  - name: dropping a version that objects were stored in is refused with 422
    description: status.storedVersions still lists it, since objects may still be stored that way.
    steps:
      - patch: {<<: *gadgets, spec: &only-beta {versions: [{<<: *beta, storage: true}]}}
        query: {dryRun: All}
        expect: {status: 422, message: status.storedVersions}

  - name: a version can be dropped after its objects are migrated and storedVersions is trimmed
    steps:
      - create: *crd
      - create: *old
        save: before
      - &store-as-beta
        patch: {<<: *crd, spec: {versions: [{<<: *alpha, storage: false}, {<<: *beta, storage: true}]}}
        expect: {body: {status: {storedVersions: [v1alpha1, v1beta1]}}}
      - patch: {<<: *crd, spec: *only-beta}
        expect: {status: 422, message: status.storedVersions}
      # A write that changes nothing still stores the object anew, if its encoding differs.
      - update: {<<: *new, spec: {}}
        expect: {cel: body.metadata.resourceVersion != before.metadata.resourceVersion}
      - patch: {<<: *crd, spec: {}, status: {storedVersions: [v1beta1]}}
        subresource: status
      - patch: {<<: *crd, spec: *only-beta}
      - list: {apiVersion: "${{ id }}.kubematrix.dev/v1beta1", kind: Widget}
        expect: {body: {items: [{metadata: {uid: "${{ before.metadata.uid }}"}, spec: {size: 1}}]}}

  - name: objects stored as v1alpha1 can be edited through v1beta1 after a restart
    steps:
      - create: *crd
      - create: *old
        save: before
      - *store-as-beta
      - restart: apiserver
      - patch: *new
        expect: {body: {metadata: {uid: "${{ before.metadata.uid }}"}, spec: {size: 2}}}

  - name: a CRD can be created and given a version through apiextensions.k8s.io/v1beta1
    knownFailure:
      versions: ">=1.22"
      reason: apiextensions.k8s.io/v1beta1 was removed in 1.22.
      message: "^create CustomResourceDefinition .*: got 404"
    steps:
      - create: &beta-crd
          <<: *crd
          apiVersion: apiextensions.k8s.io/v1beta1
          spec: {<<: *spec, versions: [{name: v1alpha1, served: true, storage: true}]}
        expect: {cel: "(size(warnings) > 0) == version.within('>=1.19')"}
      - create: *old
      - patch:
          <<: *beta-crd
          spec: {versions: [{name: v1alpha1, served: true, storage: true}, {name: v1beta1, served: true, storage: false}]}
      - patch: *new
        expect: {body: {spec: {size: 2}}}

  - name: objects stored as v1alpha1 can be edited through v1beta1 after an upgrade, with a webhook registered
    steps:
      - create: *crd
      - create: *old
        save: before
      - *store-as-beta
      - webhook: {type: validating, rules: *updates}
        save: validator
      - upgrade: cluster
      - patch: *new
        expect: {body: {metadata: {uid: "${{ before.metadata.uid }}"}, spec: {size: 2}}}
      - assert: size(validator.calls) > 0

  - name: a v1beta1 CRD and its objects survive an upgrade from 1.21 or earlier
    steps:
      - create: *beta-crd
      - create: *old
        save: before
      - upgrade: {from: "<=1.21"}
      - get: *crd
        expect: {body: {spec: {preserveUnknownFields: true}}}
      - patch: {<<: *old, spec: {size: 2}}
        expect: {body: {metadata: {uid: "${{ before.metadata.uid }}"}, spec: {size: 2}}}

  - name: a v1beta1 CRD can be applied again after an upgrade from 1.21 or earlier
    knownFailure:
      versions: ">=1.22"
      reason: The stored CRD stays, but its manifest has to move to apiextensions.k8s.io/v1.
      message: "^patch CustomResourceDefinition .*: got 404"
    steps:
      - create: *beta-crd
      - upgrade: {from: "<=1.21"}
      - patch: *beta-crd

  - name: a v1beta1 CRD still keeps unknown fields once its v1 manifest is applied after an upgrade
    description: v1beta1 defaults preserveUnknownFields to true, and a patch that leaves it out keeps it so.
    steps:
      - create: *beta-crd
      - upgrade: {from: "<=1.21"}
      - patch: *crd
      - create: {<<: *old, spec: {size: 1, stray: 1}}
        expect: {body: {spec: {size: 1, stray: 1}}}
