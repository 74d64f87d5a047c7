apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: greetings.example.kubematrix.dev}
spec:
  group: example.kubematrix.dev
  scope: Namespaced
  names: {kind: Greeting, plural: greetings}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties: {spec: {type: object, required: [to], properties: {to: {type: string}}}}
---
apiVersion: v1
kind: Namespace
metadata: {name: greeter}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: operator, namespace: greeter}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: greeter}
rules:
  - {apiGroups: [example.kubematrix.dev], resources: [greetings], verbs: [watch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: greeter}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: greeter}
subjects: [{kind: ServiceAccount, name: operator, namespace: greeter}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: greeter}
webhooks:
  - name: greetings.example.kubematrix.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: greeter, name: operator, path: /validate}}
    rules: [{apiGroups: [example.kubematrix.dev], apiVersions: [v1], resources: [greetings], operations: [CREATE, UPDATE]}]
