description: Pod Security enforces `baseline` outside kube-system, as on Talos.
source: The apiserver's own PodSecurity admission.
leavesOut:
  - A ban on opting out. A namespace's own `pod-security.kubernetes.io/enforce` label wins, as it does on such a cluster.
versions: ">=1.23"
admissionPlugins:
  PodSecurity: &configuration
    apiVersion: pod-security.admission.config.k8s.io/v1
    kind: PodSecurityConfiguration
    defaults: {enforce: baseline}
    exemptions: {namespaces: [kube-system]}
byVersion:
  - versions: "<1.25"
    admissionPlugins:
      PodSecurity: {<<: *configuration, apiVersion: pod-security.admission.config.k8s.io/v1beta1}
