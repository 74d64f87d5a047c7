kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
networking:
  # The test image has no kube-proxy.
  kubeProxyMode: none
