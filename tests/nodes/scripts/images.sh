#!/usr/bin/env bash
# images.sh FOLDER PROGRAM...: puts localhost/shell:test and localhost/tutti:test into FOLDER, as archives.
# No registry is asked. So deploy/Dockerfile gets a stand-in for its Rust image, whose `cargo install` copies the PROGRAMs.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../../..")
archives=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# It would leave caches in /var/lib and /var/tmp, whatever its --root.
buildah() {
  TMPDIR=$work unshare --mount sh -c 'mount -t tmpfs tmpfs /var/lib && exec buildah "$@"' buildah \
    --root "$work/images" --runroot "$work/run" --storage-driver vfs "$@"
}

add_with_libraries() {
  local root=$1 program library
  for program in "${@:2}"; do
    install -D "$program" "$root/bin/${program##*/}"
  done
  for library in $(ldd "$root"/bin/* 2>/dev/null | grep -oE '\s/lib\S+' | sort -u); do
    install -D "$library" "$root$library"
  done
}

add_shell() {
  add_with_libraries "$1" "$(command -v busybox)"
  chroot "$1" /bin/busybox --install -s /bin
}

commit() {
  local container
  container=$(buildah from scratch)
  buildah copy --quiet "$container" "$1" /
  buildah config --env PATH=/bin --cmd 'sleep inf' "$container"
  buildah commit --quiet --rm "$container" "$2"
}

# It also holds each pod's namespaces, in place of the pause image.
add_shell "$work/shell"
commit "$work/shell" "docker-archive:$archives/shell.tar:localhost/shell:test"

cat >"$work/cargo" <<'END'
#!/bin/sh -eu
test -f Cargo.lock
if [ "$1" = tree ]; then
  echo "stand-in v1.0.0 MIT"
  exit
fi
test "$1" = install
while [ "$1" != --root ]; do shift; done
install -D -t "$2/bin" /programs/*
END
mkdir -p "$work/rust/programs"
for program in "${@:2}"; do
  strip -o "$work/rust/programs/${program##*/}" "$program"
done
# The Dockerfile looks for the programs' libraries with glibc's ldd, which is a bash script.
add_with_libraries "$work/rust" "$work/cargo" "$work"/rust/programs/* /bin/{sh,bash} /usr/bin/{ldd,grep,sort,xargs,install,touch}
for file in /usr/share/doc/{libc6,libgcc-s1}/copyright /usr/share/common-licenses/{LGPL-2.1,GPL-3}; do
  install -D "$file" "$work/rust$file"
done
commit "$work/rust" localhost/rust:stand-in

buildah build --quiet --pull-never --isolation chroot --from localhost/rust:stand-in --tag localhost/tutti:test \
  --file "$repository/deploy/Dockerfile" "$repository"
buildah push --quiet localhost/tutti:test "docker-archive:$archives/tutti.tar:localhost/tutti:test"
