# Plans the matrix, runs it in shards, merges them and publishes the report. The weekly run takes up new releases.
name: matrix
on:
  push: {branches: [main]}
  schedule: [{cron: "41 3 * * 1"}]
  workflow_dispatch:
permissions: {contents: read}
concurrency: {group: matrix}
jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v6
        with: {persist-credentials: false}
      - name: Build
        run: |
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 install --locked --path . --root plan
      - name: Plan
        id: plan
        run: |
          if [ "$GITHUB_EVENT_NAME" = schedule ]; then update=--update; fi
          matrix=$(plan/bin/kubematrix plan --format github --shards 7 ${update:+"$update"})
          echo "matrix=$matrix" >>"$GITHUB_OUTPUT"
          cp matrix.lock plan/
      - uses: actions/upload-artifact@v7
        with: {name: plan, path: plan, retention-days: 1}

  shard:
    needs: plan
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    steps:
      - uses: actions/checkout@v6
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v8
        with: {name: plan, path: plan}
      - name: Use the plan's binary and lock
        run: |
          chmod +x plan/bin/kubematrix
          echo "$PWD/plan/bin" >>"$GITHUB_PATH"
          cp plan/matrix.lock .
      - uses: ./
        with:
          shard: ${{ matrix.shard }}
          out: shard
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with: {name: "shard-${{ matrix.index }}", path: shard}

  merge:
    needs: [plan, shard]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      site: ${{ steps.site.outputs.artifact_id }}
    steps:
      - uses: actions/checkout@v6
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v8
        with: {name: plan, path: plan}
      - uses: actions/download-artifact@v8
        with: {pattern: shard-*, path: shards}
      - name: Merge
        # A failure has failed its shard already, and belongs in the published table. A missing shard stops here.
        run: |
          chmod +x plan/bin/kubematrix
          plan/bin/kubematrix report shards --out site --github --fail-on never
          cp plan/matrix.lock site/
      - id: site
        uses: actions/upload-pages-artifact@v5
        with: {path: site}
      - name: Check the README's table
        run: plan/bin/kubematrix report site --readme README.md --check

  pages:
    needs: merge
    if: ${{ !cancelled() && needs.merge.outputs.site && github.ref == 'refs/heads/main' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions: {pages: write, id-token: write}
    environment: {name: github-pages, url: "${{ steps.deploy.outputs.page_url }}"}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v5
