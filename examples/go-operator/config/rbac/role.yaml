---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: manager
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - create
  - get
  - list
  - patch
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - update
  - watch
- apiGroups:
  - example.kubematrix.dev
  resources:
  - websites
  verbs:
  - get
  - list
  - patch
  - update
  - watch
- apiGroups:
  - example.kubematrix.dev
  resources:
  - websites/finalizers
  verbs:
  - update
- apiGroups:
  - example.kubematrix.dev
  resources:
  - websites/status
  verbs:
  - get
  - patch
  - update
