# shellcheck shell=bash
# What the scripts that build Go programs for the testbed share.
oldest_go=1.26
cache=${XDG_CACHE_HOME:-$HOME/.cache}/tutti-testbed
export CGO_ENABLED=0 GOWORK=off GOGC=400

has_go() {
  local version
  version=$(go env GOVERSION 2>/dev/null) && printf '%s\n' "go$oldest_go" "$version" | sort --version-sort --check=quiet
}

obtain_go() {
  has_go && return
  local prefix=$cache/go-$oldest_go client
  unset GOROOT
  PATH=$prefix/bin:$PATH
  has_go && return
  for client in micromamba mamba conda; do
    if command -v "$client" >/dev/null; then
      echo "Installing Go $oldest_go in $prefix."
      "$client" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "go-nocgo=$oldest_go"
      hash -r
      return
    fi
  done
  echo "This needs Go $oldest_go or later. Put it on PATH, or install micromamba."
  return 1
}
