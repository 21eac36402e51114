#!/usr/bin/env bash
# Builds the device plugin into the testbed's cache, and prints its path.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=tests/testbed/go.sh
source ../../testbed/go.sh
obtain_go >&2
go build -o "$cache/device-plugin"
echo "$cache/device-plugin"
