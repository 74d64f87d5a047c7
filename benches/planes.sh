#!/usr/bin/env bash
# What one would write without kubematrix: boots one control plane, runs a script on it, and stops it.
# Usage: planes.sh KEYS KUBECTL SCRIPT MINOR ETCD_FOLDER SERVER_FOLDER
set -u
keys=$1 kubectl=$2 script=$3 minor=$4 etcd=$5 servers=$6
folder=$(mktemp -d) port=$((31000 + minor))
cd "$folder" || exit
trap 'kill -9 $(jobs -p); wait; rm -r "$folder"' EXIT 2>/dev/null
export KUBECONFIG=$folder/kubeconfig KUBECACHEDIR=$folder/cache HOME=$folder
cat >"$KUBECONFIG" <<END
{apiVersion: v1, kind: Config, current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],
 clusters: [{name: a, cluster: {server: "https://127.0.0.1:$port", insecure-skip-tls-verify: true}}],
 users: [{name: a, user: {token: $(cut -d, -f1 "$keys/tokens")}}]}
END

"$etcd/etcd" --listen-client-urls=unix://localhost:2379 --advertise-client-urls=unix://localhost:2379 \
  --listen-peer-urls=unix://localhost:2380 &>/dev/null &
until [ -S localhost:2379 ]; do sleep 0.02; done
old=(); [ "$minor" -lt 20 ] && old=(--insecure-port=0)
"$servers/kube-apiserver" --etcd-servers=unix://localhost:2379 --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
  --secure-port=$port --endpoint-reconciler-type=none --service-cluster-ip-range=127.96.0.0/16 --cert-dir=. \
  --tls-cert-file="$keys/crt" --tls-private-key-file="$keys/key" --token-auth-file="$keys/tokens" --allow-privileged \
  --authorization-mode=Node,RBAC --service-account-issuer=https://a.invalid --service-account-key-file="$keys/key" \
  --service-account-signing-key-file="$keys/key" "${old[@]}" &>/dev/null &
until "$kubectl" get --raw /readyz &>/dev/null; do kill -0 $! || exit; sleep 0.2; done
old=(); [ "$minor" -lt 22 ] && old=(--port=0)
"$servers/kube-controller-manager" --kubeconfig="$KUBECONFIG" --secure-port=0 --leader-elect=false \
  --flex-volume-plugin-dir=. --service-account-private-key-file="$keys/key" "${old[@]}" &>/dev/null &
sh -ec "$script" >/dev/null
