#!/usr/bin/env bash
# Builds the newest tested Kubernetes and its etcd from the released Go module, once, and prints the programs' folder,
# for KUBEBUILDER_ASSETS. A build that is interrupted goes on where it stopped.
set -euo pipefail
# shellcheck source=tests/testbed/go.sh
source "$(dirname "$0")/go.sh"

minor=37
patch=3
version=v1.$minor.$patch
folder=$cache/kubernetes-1.$minor.$patch
programs=(k8s.io/kubernetes/cmd/{kube-apiserver,kube-controller-manager,kube-scheduler,kubectl})
etcd=go.etcd.io/etcd/server/v3

# Kubernetes replaces its staging modules with folders that its archive lacks. Each is also published by itself.
write_module() {
  printf '%s\n' "module control-plane" "go $oldest_go.0" >go.mod
  local upstream
  upstream=$(go list -m -f '{{.GoMod}}' "k8s.io/kubernetes@$version")
  echo "require k8s.io/kubernetes $version" >>go.mod
  awk -v version="v0.$minor.$patch" '$3 ~ /^\.\/staging\// { print "replace", $1, "=>", $1, version }' "$upstream" >>go.mod
  go list -mod=mod -deps "${programs[@]}" "$etcd" >/dev/null
  touch downloaded
}

build() {
  echo "Building Kubernetes $version in $folder (once, about 30 minutes of CPU time)."
  mkdir -p "$folder"
  cd "$folder"
  [[ -e downloaded ]] || write_module
  local linker_flags='-s -w' package program
  for package in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
    linker_flags+=" -X $package.gitVersion=$version -X $package.gitMajor=1 -X $package.gitMinor=$minor"
  done
  for program in "${programs[@]}"; do
    go build -gcflags=all=-dwarf=false -ldflags="$linker_flags" -o bin/ "$program"
  done
  go build -gcflags=all=-dwarf=false -ldflags='-s -w' -o bin/etcd "$etcd"
  touch complete
}

if [[ ! -e $folder/complete ]]; then
  obtain_go >&2
  build >&2
fi
echo "$folder/bin"
