//! The guard for programs that listen on every interface.

use std::fs;

/// Panics unless loopback is all the network there is.
#[track_caller]
pub fn require_own_network() {
    // Not the list of devices: some kernels put idle tunnels in every namespace.
    let has_no_routes = fs::read_to_string("/proc/net/route").is_ok_and(|table| table.lines().skip(1).count() == 0);
    let ipv6_addresses = fs::read_to_string("/proc/net/if_inet6").unwrap_or_default();
    assert!(
        has_no_routes && ipv6_addresses.lines().all(|address| address.ends_with(" lo")),
        "some operators listen on every interface, so this test needs a network namespace with only loopback; \
         run it with tests/operators/run.sh"
    );
}
