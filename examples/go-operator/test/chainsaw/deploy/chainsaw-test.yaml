apiVersion: chainsaw.kyverno.io/v1alpha1
kind: Test
metadata: {name: deploy}
spec:
  description: A Website gets ready, and leaves the directory when it is deleted.
  steps:
    - name: create
      try:
        - apply: {file: ../../../config/samples/website.yaml}
        - assert:
            resource: {apiVersion: example.kubematrix.dev/v1, kind: Website, metadata: {name: shop}, status: {readyReplicas: 2}}
        - assert:
            resource: {apiVersion: v1, kind: ConfigMap, metadata: {name: websites}, data: {shop: "nginx:1"}}
    - name: delete
      try:
        - delete:
            ref: {apiVersion: example.kubematrix.dev/v1, kind: Website, name: shop}
        - assert:
            resource: {apiVersion: v1, kind: ConfigMap, metadata: {name: websites}, (data == null): true}
