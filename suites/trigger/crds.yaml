apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: functions.serverless.kubematrix.dev}
spec:
  group: serverless.kubematrix.dev
  scope: Namespaced
  names: {kind: Function, plural: functions}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                runtime: {type: string}
                handler: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: httptriggers.serverless.kubematrix.dev}
spec:
  group: serverless.kubematrix.dev
  scope: Namespaced
  names: {kind: HTTPTrigger, plural: httptriggers}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                function: {type: string}
                host: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: crontriggers.serverless.kubematrix.dev}
spec:
  group: serverless.kubematrix.dev
  scope: Namespaced
  names: {kind: CronTrigger, plural: crontriggers}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                function: {type: string}
                schedule: {type: string}
