versions: [1.21, 1.34]
nodes: 1
suites: [test/chainsaw, test/lifecycle.yaml]
setup:
  - install: config/default
  - start:
      name: manager
      deployment: website-system/website-manager
      build: [go, build, -o, "${{ bin }}/manager", ./cmd]
      run: ["${{ bin }}/manager"]
    timeout: 2m
