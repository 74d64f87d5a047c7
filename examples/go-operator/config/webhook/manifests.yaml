---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: mutating-webhook-configuration
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /mutate-example-kubematrix-dev-v1-website
  failurePolicy: Fail
  name: default.example.kubematrix.dev
  rules:
  - apiGroups:
    - example.kubematrix.dev
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - websites
  sideEffects: None
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: validating-webhook-configuration
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-example-kubematrix-dev-v1-website
  failurePolicy: Fail
  name: validate.example.kubematrix.dev
  rules:
  - apiGroups:
    - example.kubematrix.dev
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - websites
  sideEffects: None
