name: lifecycle
tests:
  - name: a Deployment that is deleted while the manager is down comes back after it
    steps:
      - create: {file: ../config/samples/website.yaml}
      - assert: &deployment {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}}
      - stop: manager
      - delete: *deployment
      - absent: *deployment
        stays: 1s
      - restart: manager
        timeout: 2m
      - assert: *deployment

  - name: a change to its Deployment is undone
    steps:
      - create: {file: ../config/samples/website.yaml}
      - assert: &scaled {<<: *deployment, spec: {replicas: 2}}
      - patch: {<<: *deployment, spec: {replicas: 5}}
      - assert: *scaled
      - settles: manager

  - name: the manager's account may not read Secrets
    steps:
      - list: {apiVersion: v1, kind: Secret}
        as: {serviceAccount: website-system/website-manager}
        expect: {status: 403}
