#!/usr/bin/env bash
# licenses.sh FOLDER: puts the licences of Tutti, and of each crate that is built into its programs, into FOLDER.
# Run it from the root of the repository, after a build has unpacked the crates.
set -euo pipefail
shopt -s nullglob nocaseglob
folder=$1

install -D -m 644 LICENSE "$folder/LICENSE"
cargo tree --locked --package tutti-scheduler --edges normal,no-proc-macro --prefix none --no-dedupe --format '{p} {l}' |
  grep -v '^tutti-scheduler ' | sort -u >"$folder/crates.txt"

while read -r name version _; do
  crate=$name-${version#v}
  for file in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$crate"/{licen[cs]e*,copying*,copyright*,notice*,unlicense*,mpl-*}; do
    [[ -d $file ]] || install -D -m 644 -t "$folder/crates/$crate" "$file"
  done
done <"$folder/crates.txt"
