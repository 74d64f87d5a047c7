apiVersion: example.kubematrix.dev/v1
kind: Website
metadata: {name: shop}
spec: {image: "nginx:1", replicas: 2}
