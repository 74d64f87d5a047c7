name: ci
on:
  push: {branches: [main]}
  pull_request:
  schedule: [{cron: "5 2 * * 1"}]
permissions: {contents: read}
jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # `.ci/run` is written for root on Debian 12, and its container tests run Podman.
    container: {image: "rust:1.95-bookworm", options: --privileged, volumes: [/var/tmp]}
    steps:
      - uses: actions/checkout@v6
        with: {persist-credentials: false}
      - uses: mamba-org/setup-micromamba@v3
        with: {init-shell: none}
      # The checkout belongs to the runner's user, and the container's is root.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/cache@v5
        with:
          key: ci-${{ hashFiles('Cargo.lock', 'matrix.lock', '.ci/go', 'examples/go-operator/go.sum') }}
          restore-keys: ci-
          path: |
            /usr/local/cargo/registry
            ~/.cache/kubematrix/bin
            ~/.cache/go-build
            ~/go/pkg/mod
            target
      - if: github.event_name != 'schedule'
        run: .ci/run
      - if: github.event_name == 'schedule'
        run: .ci/run --all
