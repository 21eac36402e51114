#!/usr/bin/env bash
# Builds a set of controllers from their released Go modules, once, and prints its folder. The sets are below.
# The testbed runs it when it needs one. To build ahead, run it yourself, and let it end before the tests begin.
set -euo pipefail
# shellcheck source=tests/testbed/go.sh
source "$(dirname "$0")/go.sh"

# Each line: name, module, version, the program's package in it, and the folder of its manifests.
# The modules of one set can be required together, so what they share is compiled once.
case ${1:-trainer-2.3} in
trainer-2.3)
  controllers=(
    "jobset sigs.k8s.io/jobset v0.12.0 . config/components"
    "trainer github.com/kubeflow/trainer/v2 v2.3.0 cmd/trainer-controller-manager manifests/base"
  )
  ;;
trainer-2.4)
  export GOTOOLCHAIN=go1.27.3
  controllers=(
    "jobset sigs.k8s.io/jobset v0.13.0 . config/components"
    "trainer github.com/kubeflow/trainer/v2 v2.4.0 cmd/trainer-controller-manager manifests/base"
  )
  ;;
ray)
  export GOTOOLCHAIN=go1.27.3
  controllers=(
    "kuberay github.com/ray-project/kuberay/ray-operator v1.8.0 . config"
    "appwrapper github.com/project-codeflare/appwrapper v1.2.3 cmd config"
  )
  ;;
kubeflow)
  controllers=(
    "training-operator github.com/kubeflow/training-operator v1.9.4 cmd/training-operator.v1 manifests/base"
    "mpi-operator github.com/kubeflow/mpi-operator v0.8.2 cmd/mpi-operator manifests/base"
    "lws sigs.k8s.io/lws v0.10.0 cmd config"
  )
  ;;
volcano)
  controllers=(
    "volcano volcano.sh/volcano v1.14.1 cmd/controller-manager config/crd"
  )
  ;;
volcano-scheduler)
  controllers=(
    "volcano-scheduler volcano.sh/volcano v1.14.1 cmd/scheduler config/crd"
  )
  ;;
kueue)
  controllers=(
    "kueue sigs.k8s.io/kueue v0.17.0 cmd/kueue config/components"
  )
  ;;
*)
  echo "There is no set of controllers called $1." >&2
  exit 2
  ;;
esac
folder=$cache/controllers$(printf '%s\n' "${controllers[@]}" | awk '{ printf "-%s-%s", $1, $3 }')

# A module's own replacements don't count where it is required. Its staging folders are also published by themselves.
replacements_of() {
  awk -v version="$2" '$2 == "=>" { print "replace", $1, "=>", $3 ~ /^\./ ? $1 " " version : $3 " " $4 }' \
    "$(go list -m -f '{{.GoMod}}' "$1@$2")"
}

build() {
  echo "Building $folder (once, some minutes)."
  rm -rf "$folder"
  mkdir -p "$folder"
  cd "$folder"
  local controller name module version package manifests
  go mod init controllers
  for controller in "${controllers[@]}"; do
    read -r name module version package manifests <<<"$controller"
    printf '%s\n' "$(replacements_of "$module" "$version")" "require $module $version" >>go.mod
  done
  for controller in "${controllers[@]}"; do
    read -r name module version package manifests <<<"$controller"
    package=$module/$package
    go build -mod=mod -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' -o "bin/$name" "${package%/.}"
    cp -R --no-preserve=mode "$(go list -m -f '{{.Dir}}' "$module")/$manifests" "$name"
  done
  touch complete
}

if [[ ! -e $folder/complete ]]; then
  obtain_go >&2
  build >&2
fi
echo "$folder"
