description: Each namespace has a compute quota and no LimitRange, so every container needs requests and limits.
source: The apiserver's own ResourceQuota admission.
leavesOut:
  - A ceiling. The quota is too large to run out.
namespaces:
  - except: [kube-system]
    objects:
      - apiVersion: v1
        kind: ResourceQuota
        metadata: {name: compute}
        spec:
          hard: {requests.cpu: 100k, requests.memory: 1Pi, limits.cpu: 100k, limits.memory: 1Pi}
