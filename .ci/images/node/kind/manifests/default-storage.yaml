# kind applies this file, so it must hold an object.
apiVersion: v1
kind: ConfigMap
metadata: {name: no-default-storage, namespace: kube-system}
