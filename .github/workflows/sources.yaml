# The sources and platforms that `.ci/run` cannot reach, on the releases that upstream supports.
name: sources
on:
  push: {branches: [main]}
  schedule: [{cron: "29 5 * * 1"}]
  workflow_dispatch:
permissions: {contents: read}
jobs:
  supported:
    name: ${{ matrix.source }} on ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - {source: official, runner: ubuntu-24.04}
          - {source: official, runner: ubuntu-24.04-arm}
          - {source: envtest, runner: macos-15}
    env:
      KUBEMATRIX_SOURCES: ${{ matrix.source }}
    steps:
      - uses: actions/checkout@v6
        with: {persist-credentials: false}
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo run --locked matrix --update --versions supported
      - name: Use the source's kubectl
        run: cargo run --locked exec --versions latest --out results/kubectl -- kubectl version
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with: {name: "results-${{ matrix.runner }}", path: results}
