#!/usr/bin/env bash
# What one would write without `check --lifecycle`. Prints a line for each chart: its name, and the scenarios that fail.
# The scenarios share one install, so one can spoil those after it. With ISOLATED set, each starts from a fresh install.
# Usage: lifecycle.sh HELM KUBECTL CHART...
set -u
helm=$1 kubectl=$2 n=0
shift 2

deploy() { "$helm" "$1" "$2" "$chart" --namespace "$3" --timeout 30s "${@:4}" >&2; }
remove() { "$helm" uninstall "$1" --namespace "$2" --timeout 30s >&2; }
render() { "$helm" template release "$chart" --namespace "a$n" --include-crds --skip-tests; }
afresh() { [ -z "${ISOLATED:-}" ] || { remove release "a$n"; deploy install release "a$n"; }; }
state() {
  "$kubectl" get secrets,deployments,statefulsets,daemonsets --namespace "a$n" --selector 'owner!=helm' \
    --output 'jsonpath={range .items[*]}{.metadata.name} {.data} {.spec.template}{"\n"}{end}'
}

for chart; do
  n=$((n + 1)) failed=()
  if deploy install release "a$n" --create-namespace; then
    before=$(state)
    deploy upgrade release "a$n" && [ "$(state)" = "$before" ] || failed+=(reapply)
    [ "$(render)" = "$(render)" ] || failed+=(render)
    afresh
    deploy install other "b$n" --create-namespace || failed+=(second)
    remove other "b$n"
    afresh
    remove release "a$n" && deploy install release "a$n" || failed+=(uninstall)
  else
    failed+=(install)
  fi
  remove release "a$n"
  echo "$(basename "$chart") ${failed[*]}"
done
