name: ci
on:
  push: {branches: [main]}
  pull_request:
permissions: {contents: read}
jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # `.ci/run` is written for root on Debian 12, and its container tests run Podman.
    container: {image: "rust:1.95-bookworm", options: --privileged, volumes: [/var/tmp]}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      - run: .ci/run
