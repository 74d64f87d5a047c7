# The images that `.ci/containers` builds.
kind: {image: "localhost/kubematrix-node:v{version}", config: kind.yaml}
k3s: {image: "localhost/kubematrix-k3s:v{version}-k3s1"}
clusters:
  - {version: 1.30.3, provider: native}
  - {version: 1.30.3, provider: k3s}
  - {version: 1.30.3, provider: kind}
  - {version: 1.29.4, provider: kind}
