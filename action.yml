name: kubematrix
description: Run tests on a real cluster of each Kubernetes version, and get JUnit and a compatibility table
branding: {icon: grid, color: blue}
inputs:
  command:
    description: run, check, exec or report
    default: run
  args:
    description: Paths and more flags. Quotes group words, and nothing is expanded
    default: ""
  versions:
    description: Versions in place of the matrix file's, such as supported, 1.29,1.34 or >=1.29
    default: ""
  shard:
    description: I/N, to run one share of the matrix
    default: ""
  out:
    description: The directory for reports and logs
    default: results
  reuse:
    description: With true, keep the results in the cache, and rerun only the cells whose inputs have changed since
    default: "false"
  working-directory:
    description: The directory with matrix.yaml and matrix.lock
    default: .
runs:
  using: composite
  steps:
    - name: Install kubematrix
      id: install
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        REPOSITORY: ${{ github.action_repository }}
        RELEASE: ${{ github.action_ref }}
        COLUMNS_WANTED: ${{ inputs.command }} ${{ inputs.versions }} ${{ inputs.shard }}
        ASKED: ${{ inputs.working-directory }} ${{ inputs.args }}
        REUSE: ${{ inputs.reuse }}
      run: |
        tools=$RUNNER_TEMP/kubematrix
        archive=kubematrix-$RUNNER_OS-$RUNNER_ARCH.tar.gz
        download() {
          curl --fail --silent --show-error --location --retry 3 --create-dirs --output "$tools/$1" \
            "$GITHUB_SERVER_URL/$REPOSITORY/releases/download/$RELEASE/$1"
        }
        if command -v kubematrix >/dev/null; then
          echo "using $(command -v kubematrix)"
        # A release may have no archive for this machine, or none yet. It is then built.
        elif [[ $RELEASE =~ ^v[0-9]+\.[0-9]+\.[0-9]+$ ]] && download "$archive" && download SHA256SUMS; then
          (cd "$tools" && mkdir -p bin && grep -F " $archive" SHA256SUMS | shasum -a 256 --check && tar -xzf "$archive" -C bin kubematrix)
        else
          # By what is built, since a branch moves and a local action has no ref.
          sum=$(cd "$GITHUB_ACTION_PATH" && find Cargo.toml Cargo.lock build.rs profiles runner suites -type f -exec shasum -a 256 {} + | sort | shasum -a 256)
          echo "build=kubematrix-build-$RUNNER_OS-$RUNNER_ARCH-${ImageOS:-}-${sum%% *}" >>"$GITHUB_OUTPUT"
        fi
        echo "$tools/bin" >>"$GITHUB_PATH"
        # `deployment` and `inCluster` need user namespaces, which Ubuntu withholds. GitHub's machines serve one job.
        if [[ ${RUNNER_ENVIRONMENT:-} == github-hosted && $RUNNER_OS == Linux ]]; then
          sudo -n sysctl --quiet --ignore kernel.apparmor_restrict_unprivileged_userns=0 || true
        fi
        # Each shard needs other versions, so each has a cache of its own.
        key=$({ cat matrix.lock 2>/dev/null || date +%G-%V; echo "$COLUMNS_WANTED"; } | shasum -a 256)
        echo "key=kubematrix-$RUNNER_OS-$RUNNER_ARCH-${key%% *}" >>"$GITHUB_OUTPUT"
        echo "cache=${KUBEMATRIX_CACHE:-$RUNNER_TEMP/kubematrix-cache}" >>"$GITHUB_OUTPUT"
        case $REUSE in
          true)
            sum=$(echo "$COLUMNS_WANTED $ASKED" | shasum -a 256)
            echo "results=kubematrix-results-$RUNNER_OS-$RUNNER_ARCH-${sum%% *}" >>"$GITHUB_OUTPUT"
            ;;
          false) ;;
          *) echo "::error::reuse must be true or false"; exit 2 ;;
        esac
    - uses: actions/cache/restore@v5
      id: built
      if: steps.install.outputs.build
      with:
        path: ${{ runner.temp }}/kubematrix/bin
        key: ${{ steps.install.outputs.build }}
    - name: Build kubematrix
      if: steps.install.outputs.build && steps.built.outputs.cache-hit != 'true'
      shell: bash
      run: |
        # The variable comes before the project's rust-toolchain.toml, which may name a compiler that is too old.
        if command -v rustup >/dev/null; then
          RUSTUP_TOOLCHAIN=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' "$GITHUB_ACTION_PATH/Cargo.toml")
          export RUSTUP_TOOLCHAIN
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
        fi
        cargo install --locked --path "$GITHUB_ACTION_PATH" --root "$RUNNER_TEMP/kubematrix"
    - uses: actions/cache/save@v5
      if: steps.install.outputs.build && steps.built.outputs.cache-hit != 'true'
      with:
        path: ${{ runner.temp }}/kubematrix/bin
        key: ${{ steps.install.outputs.build }}
    - uses: actions/cache/restore@v5
      id: binaries
      if: inputs.command != 'report'
      with:
        path: ${{ steps.install.outputs.cache }}
        key: ${{ steps.install.outputs.key }}
        restore-keys: ${{ steps.install.outputs.key }}-partial
    # A cache can never be replaced, so each run saves its own, and the newest is restored.
    - uses: actions/cache/restore@v5
      if: steps.install.outputs.results && inputs.command != 'report'
      with:
        path: ${{ runner.temp }}/${{ steps.install.outputs.results }}
        key: ${{ steps.install.outputs.results }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ${{ steps.install.outputs.results }}-
    - name: Run kubematrix
      id: run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        COMMAND: ${{ inputs.command }}
        ARGS: ${{ inputs.args }}
        VERSIONS: ${{ inputs.versions }}
        SHARD: ${{ inputs.shard }}
        OUT: ${{ inputs.out }}
        RESULTS: ${{ steps.install.outputs.results }}
        KUBEMATRIX_CACHE: ${{ steps.install.outputs.cache }}
      run: |
        # xargs splits at spaces and honours quotes, but runs and expands nothing.
        printf '%s' "$ARGS" | xargs -r printf '%s\0' >"$RUNNER_TEMP/kubematrix-args"
        words=()
        while IFS= read -r -d '' word; do words+=("$word"); done <"$RUNNER_TEMP/kubematrix-args"
        earlier=
        [[ -z $RESULTS || $COMMAND == report ]] || earlier=$RUNNER_TEMP/$RESULTS
        kubematrix "$COMMAND" --github "--out=$OUT" ${VERSIONS:+"--versions=$VERSIONS"} ${SHARD:+"--shard=$SHARD"} \
          ${earlier:+"--reuse=$earlier"} "${words[@]}" || code=$?
        if [[ -n $earlier && -f $OUT/results.json ]]; then
          mkdir -p "$earlier" && cp "$OUT/results.json" "$earlier" && echo "kept=true" >>"$GITHUB_OUTPUT"
        fi
        # After bad input or a fault, downloads may be missing, and a cache that is saved can never be replaced.
        case ${code:=0} in 2 | 3) echo "suffix=-partial" >>"$GITHUB_OUTPUT" ;; esac
        # A version whose cells were all reused was not downloaded either.
        if [[ -n $earlier ]] && ! jq -e 'all(.clusters[]; .logs)' "$OUT/results.json" &>/dev/null; then
          echo "suffix=-partial" >>"$GITHUB_OUTPUT"
        fi
        exit "$code"
    # actions/cache itself saves only after a job that succeeds.
    - uses: actions/cache/save@v5
      if: ${{ !cancelled() && steps.binaries.outcome == 'success' && steps.binaries.outputs.cache-hit != 'true' }}
      with:
        path: ${{ steps.install.outputs.cache }}
        key: ${{ steps.install.outputs.key }}${{ steps.run.outputs.suffix }}
    - uses: actions/cache/save@v5
      if: ${{ !cancelled() && steps.run.outputs.kept }}
      with:
        path: ${{ runner.temp }}/${{ steps.install.outputs.results }}
        key: ${{ steps.install.outputs.results }}-${{ github.run_id }}-${{ github.run_attempt }}
