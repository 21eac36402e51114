#!/usr/bin/env bash
# Runs the end-to-end tests on the newest tested Kubernetes, which is built first. Arguments go to `cargo test`.
set -euo pipefail
cd "$(dirname "$0")/../.."
KUBEBUILDER_ASSETS=$(tests/testbed/build-kubernetes.sh)
export KUBEBUILDER_ASSETS
exec cargo test --workspace --test e2e "$@"
