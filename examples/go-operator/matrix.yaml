versions: [1.21, 1.34]
nodes: 1
suites: [test/chainsaw, test/lifecycle.yaml]
setup:
  - install: config/default
  - start:
      name: manager
      run: [go, run, ./cmd, "--health-probe-bind-address=127.0.0.1:${{ ports.health }}", "--webhook-port=${{ ports.webhook }}"]
      serviceAccount: website-system/website-manager
      ports: [health, webhook]
      ready: {port: health, path: /readyz}
      webhookPort: webhook
    timeout: 15m
