# shellcheck shell=bash

# In a new cgroup namespace, the top of each hierarchy is then the caller's cgroup, so all that is made below it keeps
# to the caller's limits.
remount_cgroups() {
  local hierarchies target type options
  hierarchies=$(findmnt --raw --noheadings --types cgroup,cgroup2 --output TARGET,FSTYPE,FS-OPTIONS)
  umount --recursive /sys/fs/cgroup
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while read -r target type options; do
    mkdir "$target"
    mount -t "$type" -o "$options" "$type" "$target"
  done <<<"$hierarchies"
}

make_cgroup() {
  local hierarchy
  for hierarchy in /sys/fs/cgroup/*; do
    mkdir -p "$hierarchy/$1"
  done
  # A cpuset takes no process before it has CPUs and memory.
  cp /sys/fs/cgroup/cpuset/cpuset.{cpus,mems} "/sys/fs/cgroup/cpuset/$1"
}

join_cgroup() {
  local hierarchy
  for hierarchy in /sys/fs/cgroup/*; do
    echo "$BASHPID" >"$hierarchy/$1/cgroup.procs"
  done
}
