resources: [bases/example.kubematrix.dev_websites.yaml]
patches:
  - target: {kind: CustomResourceDefinition}
    patch: |-
      - op: add
        path: /spec/conversion
        value:
          strategy: Webhook
          webhook:
            conversionReviewVersions: [v1]
            clientConfig:
              service: {namespace: website-system, name: website-webhook-service, path: /convert}
