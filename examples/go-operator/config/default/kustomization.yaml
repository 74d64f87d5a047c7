namespace: website-system
namePrefix: website-
resources: [../crd, ../rbac, ../manager, ../webhook, ../certmanager]
patches:
  - target: {kind: .*WebhookConfiguration|CustomResourceDefinition}
    patch: |-
      apiVersion: v1
      kind: Any
      metadata:
        name: any
        annotations: {cert-manager.io/inject-ca-from: website-system/website-serving}
