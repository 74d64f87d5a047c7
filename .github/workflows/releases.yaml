# The supported releases and the coming one, which are newer than any that `.ci/run` can download.
name: releases
on:
  schedule: [{cron: "41 3 * * 1"}]
  workflow_dispatch:
permissions: {contents: read}
jobs:
  releases:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v6
        with: {persist-credentials: false}
      - uses: actions/setup-go@v6
        with: {go-version: stable, cache: false}
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: .ci/releases
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: results
          path: |
            target/releases-results
            target/examples
