#!/usr/bin/env bash
# run.sh [ARGUMENT...]: builds the operators and their tests, and runs those in a network namespace with only loopback.
# The arguments are the test program's, such as a part of a test's name.
set -euo pipefail
script=$(realpath "$0")

# Cargo comes back here with the test program, once all that needs the network is done.
if [[ ${1:-} == --isolated ]]; then
  shift
  ip link set lo up
  # The training operator waits for a file at this very path, though it serves the certificate under TMPDIR.
  awaited=/tmp/k8s-webhook-server/serving-certs
  mkdir -p "$awaited"
  mount -t tmpfs tmpfs "$awaited"
  touch "$awaited/tls.crt"
  # Kueue insists on a certificate under /etc, so this mount namespace gets an /etc of its own.
  mkdir "$awaited"/{upper,work}
  mount -t overlay overlay -o "lowerdir=/etc,upperdir=$awaited/upper,workdir=$awaited/work" /etc
  exec "$@"
fi

cd "$(dirname "$script")/../.."
for set in trainer-2.3 trainer-2.4 ray kubeflow volcano volcano-scheduler kueue; do
  tests/testbed/build-controllers.sh "$set" >/dev/null
done
# Kubernetes' programs cannot be downloaded from inside.
cargo test --quiet --workspace --test operators -- --exact kubernetes_is_installed >/dev/null

as_root=
((EUID == 0)) || as_root="'--map-root-user',"
runner="['unshare', $as_root '--net', '--mount', '$script', '--isolated']"
exec cargo test --config "target.'cfg(unix)'.runner = $runner" --workspace --test operators -- "$@"
