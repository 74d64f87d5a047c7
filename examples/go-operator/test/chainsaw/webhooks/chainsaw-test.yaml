apiVersion: chainsaw.kyverno.io/v1alpha1
kind: Test
metadata: {name: webhooks}
spec:
  description: An old Website is converted, and one with no tag is refused.
  steps:
    - name: convert
      try:
        - create:
            resource: {apiVersion: example.kubematrix.dev/v1alpha1, kind: Website, metadata: {name: old}, spec: {image: "nginx:1", size: 3}}
        - assert:
            resource: {apiVersion: example.kubematrix.dev/v1, kind: Website, metadata: {name: old}, spec: {replicas: 3}}
    - name: validate
      try:
        - create:
            resource: {apiVersion: example.kubematrix.dev/v1, kind: Website, metadata: {name: untagged}, spec: {image: nginx}}
            expect:
              - check: {"(contains($error, 'the image needs a tag'))": true}
