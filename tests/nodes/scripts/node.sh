#!/usr/bin/env bash
# node.sh NUMBER FOLDER IMAGES KUBECONFIG DRIVERS: is the machine node-NUMBER, until it is killed. It runs inside
# isolate.sh. Its logs are FOLDER/node-NUMBER-*.log, and a line written to FOLDER/node-NUMBER-restart restarts its kubelet.
set -euo pipefail
# shellcheck source=tests/nodes/scripts/cgroups.sh
source "$(dirname "$0")/cgroups.sh"
number=$1 folder=$2 images=$3 kubeconfig=$4 drivers=$5
name=node-$number
address=10.97.$number.2
gateway=10.97.$number.1
pod_range=10.98.$number.0/24

connect() {
  ip netns add "$name"
  ip link add "$name" type veth peer name eth0 netns "$name"
  ip address add "$gateway/24" dev "$name"
  ip link set "$name" up
  ip route add "$pod_range" via "$address"
  ip -netns "$name" -batch - <<END
link set lo up
link set eth0 up
address add $address/24 dev eth0
route add default via $gateway
END
}

# A kubelet sets these for the whole host, unless it reads that they are set.
protect_kernel_settings() {
  local setting
  mount -o remount,bind,ro /sys
  mount --bind /proc/sys/net /proc/sys/net
  mount --rbind /proc/sys /proc/sys
  mount -o remount,bind,ro /proc/sys
  for setting in vm/{overcommit_memory=1,panic_on_oom=0} kernel/{panic=10,panic_on_oops=1} \
    kernel/keys/{root_maxkeys=1000000,root_maxbytes=25000000}; do
    echo "${setting#*=}" >"$disk/${setting##*/}"
    mount --bind "$disk/${setting##*/}" "/proc/sys/${setting%=*}"
  done
}

write_configuration() {
  mkdir "$disk/cni"
  cat >"$disk/cni/pods.conflist" <<END
{
  "cniVersion": "1.0.0",
  "name": "pods",
  "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "$pod_range", "routes": [{"dst": "0.0.0.0/0"}]}}]
}
END
  cat >"$disk/containerd.toml" <<END
version = 2
state = "$disk/containerd"
grpc.address = "$CONTAINERD_ADDRESS"
plugins."io.containerd.internal.v1.opt".path = "$disk/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/shell:test"
restrict_oom_score_adj = true
enable_cdi = true
cdi_spec_dirs = ["/run/cdi"]
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$disk/cni"}
END
  cat >"$disk/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$CONTAINERD_ADDRESS
volumePluginDir: $disk/volume-plugins
# Two CPUs on any machine, and nothing is evicted or collected because of the host's state.
systemReserved: {cpu: "$(($(getconf _NPROCESSORS_ONLN) - 2))"}
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
failSwapOn: false
# It asks for no more than its caller has.
protectKernelDefaults: true
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
makeIPTablesUtilChains: false
resolvConf: ""
# For kubectl logs. Nothing outside the test's network can reach it.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
END
}

boot() {
  hostname "$name"
  remount_cgroups
  disk=$(mktemp -d)
  local place archive
  for place in /var/lib /var/log /run/cdi /run/containerd /run/netns; do
    mount --mkdir -t tmpfs tmpfs "$place"
  done
  protect_kernel_settings
  mount --make-rshared /
  export CONTAINERD_ADDRESS=/run/containerd/containerd.sock
  write_configuration

  containerd --config "$disk/containerd.toml" &>"$folder/$name-containerd.log" &
  for archive in "$images"/*.tar; do
    ctr --connect-timeout 60s --namespace k8s.io images import "$archive"
  done
  "$drivers/device-plugin" &>"$folder/$name-device-plugin.log" &
  "$drivers/dra-driver" "$kubeconfig" &>"$folder/$name-dra-driver.log" &
  mkfifo "$folder/$name-restart"
  while true; do
    kubelet --config "$disk/kubelet.yaml" --kubeconfig "$kubeconfig" --node-ip "$address" --v 2 &>>"$folder/$name-kubelet.log" &
    read -r <"$folder/$name-restart"
    kill $!
    wait $! || true
  done
}

if [[ ${TUTTI_ISOLATION:-} != complete ]]; then
  echo "node.sh runs only inside isolate.sh." >&2
  exit 1
elif (($$ == 1)); then
  boot
else
  connect
  make_cgroup "$name"
  join_cgroup "$name"
  exec nsenter "--net=/run/netns/$name" unshare --mount --cgroup --uts --ipc --pid --fork --kill-child --mount-proc "$0" "$@"
fi
