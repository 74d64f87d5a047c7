description: The installer is only `admin` of one namespace.
source: The apiserver's own RBAC, with its built-in ClusterRole `admin`.
leavesOut:
  - The quotas and network policies that a shared cluster often adds.
installer: namespace-admin
