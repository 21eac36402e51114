//! Making a certificate, and going over to the next.

use std::time::Duration;

use serde_json::{Value, json};

use super::{HOST, NOW, certificate};
use crate::webhook::certificate::{Certificate, LIFETIME, RENEW_WITH, renewed};
use crate::webhook::encoding::base64;
use crate::webhook::rotation::{MAX_EARLIER, OVERLAP, Rotation, SERVE_AFTER};

const MINUTE: Duration = Duration::from_secs(60);

#[test]
fn a_certificate_is_due_well_before_its_end_and_for_another_host() {
    let (certificate, due_at) = (certificate(), NOW + (LIFETIME - RENEW_WITH));
    assert!(certificate.is_valid(HOST, NOW - MINUTE) && !certificate.is_due(HOST, due_at - MINUTE));
    assert!(certificate.is_due(HOST, due_at + MINUTE) && certificate.is_valid(HOST, NOW + LIFETIME - MINUTE));
    assert!(!certificate.is_valid(HOST, NOW + LIFETIME + MINUTE));
    assert!(certificate.is_due("127.0.0.1", NOW));
}

#[test]
fn replicas_with_different_hosts_settle_on_one_certificate() {
    let hosts = [HOST, "127.0.0.1", "::1"];
    let data = hosts.iter().fold(Value::Null, |data, host| renewed(&data, host, NOW).unwrap());
    let shared = Certificate::read(&data).unwrap();
    assert!(hosts.iter().all(|host| !shared.is_due(host, NOW)));
}

#[test]
fn a_damaged_secret_is_not_served_and_is_mended() {
    let (good, other) = (renewed(&Value::Null, HOST, NOW).unwrap(), renewed(&Value::Null, HOST, NOW).unwrap());
    for damaged in [
        json!("text"),
        json!({"tls.crt": good["tls.crt"]}),
        json!({"tls.crt": good["tls.crt"], "tls.key": other["tls.key"]}),
        json!({"tls.crt": "not base64", "tls.key": good["tls.key"], "hosts": base64("no host\né".into())}),
    ] {
        assert!(Certificate::read(&damaged).is_none(), "{damaged}");
        assert!(!Certificate::read(&renewed(&damaged, HOST, NOW).unwrap()).unwrap().is_due(HOST, NOW));
    }
}

#[test]
fn two_replicas_only_ever_serve_what_the_api_servers_trust() {
    let (old, new) = (certificate(), certificate());
    for lag in [0, 1, 7, OVERLAP.as_secs() - 2 * SERVE_AFTER.as_secs()] {
        let mut replicas = [Rotation::new(old.clone()), Rotation::new(old.clone())];
        let mut bundles = vec![vec![old.der.clone()]];
        for second in 0..3 * OVERLAP.as_secs() {
            let (now, mut bundle) = (NOW + Duration::from_secs(second), bundles.last().unwrap().clone());
            for replica in &mut replicas[..if second < lag { 1 } else { 2 }] {
                replica.follow(new.clone());
                bundle = replica.bundle(now, &bundle);
                replica.registered(now);
            }
            bundles.push(bundle);
            // An API server may be some seconds behind.
            for known in bundles.iter().rev().take(SERVE_AFTER.as_secs() as usize) {
                assert!(
                    replicas.iter().all(|rotation| known.contains(&rotation.serving().der)),
                    "lag {lag}, at {second}"
                );
            }
        }
        bundles.dedup();
        let (old, new) = (&old.der, &new.der);
        assert_eq!(bundles, [vec![old.clone()], vec![old.clone(), new.clone()], vec![new.clone()]]);
    }
}

#[test]
fn the_bundle_stays_small_when_the_secret_is_emptied_again_and_again() {
    let (mut replica, mut bundle) = (Rotation::new(certificate()), Vec::new());
    for _ in 0..3 * MAX_EARLIER {
        replica.follow(certificate());
        bundle = replica.bundle(NOW, &bundle);
        replica.registered(NOW);
        assert!(bundle.len() <= MAX_EARLIER + 2 && bundle.contains(&replica.serving().der));
    }
}
