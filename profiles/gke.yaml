like: GKE
description: The version has GKE's suffix, and only kube-system has a quota for the critical priority classes.
source: The apiserver's own ResourceQuota admission, set up to give the error that GKE's users report.
leavesOut:
  - Workload Identity, load balancers, and GKE's own CRDs such as BackendConfig.
versions: ">=1.28"
versionSuffix: -gke.1200
admissionPlugins:
  ResourceQuota:
    apiVersion: apiserver.config.k8s.io/v1
    kind: ResourceQuotaConfiguration
    limitedResources:
      - resource: pods
        matchScopes: &critical
          - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
objects:
  - apiVersion: v1
    kind: ResourceQuota
    metadata: {name: gcp-critical-pods, namespace: kube-system}
    spec: {hard: {pods: 1G}, scopeSelector: {matchExpressions: *critical}}
  - &class {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: standard-rwo}, provisioner: kubematrix.dev/simulated, allowVolumeExpansion: true}
  - {<<: *class, metadata: {name: premium-rwo}}
