#!/usr/bin/env bash
# Builds the device plugin and the DRA driver into the testbed's cache, and prints their folder.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=tests/testbed/go.sh
source ../../testbed/go.sh
obtain_go >&2
go build -o "$cache/drivers/" ./...
echo "$cache/drivers"
