# The published k3s and kind images, which `.ci/run` cannot pull.
name: containers
on:
  push: {branches: [main]}
  schedule: [{cron: "17 4 * * 1"}]
  workflow_dispatch:
permissions: {contents: read}
jobs:
  real-images:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix: {provider: [k3s, kind]}
    env:
      PROVIDER: ${{ matrix.provider }}
    steps:
      - uses: actions/checkout@v6
        with: {persist-credentials: false}
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo run --locked matrix suites tests/containers/pods.yaml --provider "$PROVIDER" --versions 1.30,1.34
      - if: always()
        uses: actions/upload-artifact@v7
        with: {name: "results-${{ matrix.provider }}", path: results}
