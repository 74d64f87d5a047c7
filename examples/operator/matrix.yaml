versions: [1.20, 1.34]
suites: [greetings.yaml]
setup:
  - install: deploy
  - start:
      name: operator
      run: [../../target/debug/examples/operator, "${{ ports.webhook }}", "${{ certs }}"]
      serviceAccount: greeter/operator
      ports: [webhook]
      webhookPort: webhook
      ready: {port: webhook}
