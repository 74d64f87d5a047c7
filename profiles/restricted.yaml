description: Pod Security enforces `restricted` outside kube-system, as on hardened RKE2.
source: The apiserver's own PodSecurity admission.
leavesOut:
  - A ban on opting out. A namespace's own `pod-security.kubernetes.io/enforce` label wins, as it does on such a cluster.
versions: ">=1.23"
admissionPlugins:
  PodSecurity: &configuration
    apiVersion: pod-security.admission.config.k8s.io/v1
    kind: PodSecurityConfiguration
    defaults: {enforce: restricted}
    exemptions: {namespaces: [kube-system]}
byVersion:
  - versions: "<1.25"
    admissionPlugins:
      PodSecurity: {<<: *configuration, apiVersion: pod-security.admission.config.k8s.io/v1beta1}
