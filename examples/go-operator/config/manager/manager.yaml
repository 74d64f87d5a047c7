apiVersion: v1
kind: Namespace
metadata: {name: system}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: manager, namespace: system}
spec:
  selector: {matchLabels: {app: website-manager}}
  template:
    metadata: {labels: {app: website-manager}}
    spec:
      serviceAccountName: manager
      containers:
        - name: manager
          image: website-manager:dev
          args: [--leader-elect, --webhook-host=]
          readinessProbe: {httpGet: {port: 8081, path: /readyz}}
          volumeMounts: [{name: certs, mountPath: /tmp/k8s-webhook-server/serving-certs}]
      volumes: [{name: certs, secret: {secretName: website-serving}}]
