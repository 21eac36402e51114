#!/usr/bin/env bash
# isolate.sh COMMAND...: runs it as process 1 of new namespaces, whose network has no link to the host's. Its processes,
# mounts and files end with it, and its cgroups are then removed.
set -euo pipefail
# shellcheck source=tests/nodes/scripts/cgroups.sh
source "$(dirname "$0")/cgroups.sh"

refuse() {
  echo "The tests on real nodes need $1. See docs/testing.md." >&2
  exit 1
}

check_host() {
  ((EUID == 0)) || refuse "root, to make namespaces and cgroups"
  [[ -e /sys/fs/cgroup/cpuset/cpuset.cpus ]] || refuse "cgroup v1"
  [[ -x /usr/lib/cni/ptp ]] || refuse "the CNI plugins in /usr/lib/cni"
  local program
  for program in kubelet containerd ctr runc buildah busybox ip strip; do
    command -v "$program" >/dev/null || refuse "$program on PATH"
  done
  [[ $(containerd config default) == *cdi_spec_dirs* ]] || refuse "containerd 1.7 or later, for CDI"
}

clean_up() {
  kill -KILL "$namespaces" 2>/dev/null || true
  # A cgroup can be removed only when its last process has gone.
  for _ in {1..100}; do
    find /sys/fs/cgroup/*/"$cgroup" -depth -type d -delete 2>/dev/null && return
    sleep 0.1
  done
  echo "The cgroups named $cgroup could not be removed." >&2
}

case ${TUTTI_ISOLATION:-none} in
none)
  check_host
  TUTTI_ISOLATION=mounts exec unshare --mount --cgroup "$0" "$@"
  ;;
mounts)
  remount_cgroups
  cgroup=tutti-nodes-$$
  make_cgroup "$cgroup"
  trap clean_up EXIT
  (
    join_cgroup "$cgroup"
    TUTTI_ISOLATION=processes exec setpriv --pdeathsig KILL \
      unshare --mount --cgroup --net --pid --fork --kill-child --mount-proc "$0" "$@"
  ) &
  namespaces=$!
  wait "$namespaces"
  ;;
processes)
  remount_cgroups
  mount -t tmpfs tmpfs /run
  export TMPDIR=/run/tmp
  mkdir "$TMPDIR"
  ip link set lo up
  # Pods look for the API server at the first address of the Services' range.
  ip address add 10.96.0.1/32 dev lo
  TUTTI_ISOLATION=complete exec "$@"
  ;;
esac
