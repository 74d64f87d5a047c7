# A tag such as v1.2.3 becomes a release, with the archives and SHA256SUMS that action.yml looks for.
name: release
on:
  push: {tags: ["v[0-9]+.[0-9]+.[0-9]+"]}
permissions: {contents: read}
jobs:
  build:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-musl}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl}
          - {runner: macos-15, target: aarch64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v6
        with: {persist-credentials: false}
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq musl-tools
      - name: Build
        run: |
          rustup toolchain install 1.95 --profile minimal --target "$TARGET"
          cargo +1.95 build --locked --release --target "$TARGET"
          test "$("target/$TARGET/release/kubematrix" --version)" = "kubematrix ${GITHUB_REF_NAME#v}"
          tar -czf "kubematrix-$RUNNER_OS-$RUNNER_ARCH.tar.gz" LICENSE -C "target/$TARGET/release" kubematrix
      - uses: actions/upload-artifact@v7
        with: {name: "${{ matrix.target }}", path: "*.tar.gz"}

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions: {contents: write}
    steps:
      - uses: actions/download-artifact@v8
        with: {merge-multiple: true}
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum -- *.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes ./*.tar.gz SHA256SUMS
