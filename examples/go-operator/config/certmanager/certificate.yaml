apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: self-signed, namespace: system}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: serving, namespace: system}
spec:
  dnsNames: [website-webhook-service.website-system.svc]
  issuerRef: {name: website-self-signed}
  secretName: website-serving
