#!/usr/bin/env bash
# Builds the JobSet and Kubeflow Trainer controllers from their released Go modules, once, and prints their folder.
# The testbed runs it when it needs them. To build ahead, run it yourself, and let it end before the tests begin.
set -euo pipefail
# shellcheck source=tests/testbed/go.sh
source "$(dirname "$0")/go.sh"

jobset=sigs.k8s.io/jobset
jobset_version=v0.12.0
trainer=github.com/kubeflow/trainer/v2
trainer_version=v2.3.0
folder=$cache/controllers-jobset-$jobset_version-trainer-$trainer_version

build() {
  echo "Building JobSet $jobset_version and Trainer $trainer_version in $folder (once, some minutes)."
  rm -rf "$folder"
  mkdir -p "$folder"
  cd "$folder"
  # Trainer pins this JobSet, so one module can require both, and what they share is compiled once.
  printf '%s\n' "module controllers" "go $oldest_go.0" "require $jobset $jobset_version" "require $trainer $trainer_version" >go.mod
  go build -mod=mod -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' -o bin/ "$jobset" "$trainer/cmd/trainer-controller-manager"
  cp -R "$(go list -m -f '{{.Dir}}' "$jobset")/config/components" jobset
  cp -R "$(go list -m -f '{{.Dir}}' "$trainer")/manifests/base" trainer
  chmod -R u+w jobset trainer
  touch complete
}

if [[ ! -e $folder/complete ]]; then
  obtain_go >&2
  build >&2
fi
echo "$folder"
