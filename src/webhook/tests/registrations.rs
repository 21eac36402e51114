//! The endpoint's flags, and when the configuration is written.

use std::time::Duration;

use serde_json::{Value, json};

use super::{NOW, certificate};
use crate::webhook::certificate::Der;
use crate::webhook::registration::{GIVE_WAY_FOR, Registration, trusted_by};
use crate::webhook::{Endpoint, Service, Settings, Url};

fn replica(service: &str) -> Registration {
    Registration::new(&Settings {
        records_users: false,
        name: "tutti".into(),
        namespace: "tutti".into(),
        endpoint: Endpoint::Service(service.parse().unwrap()),
        scheduler_names: vec!["tutti".into()],
        managed_namespaces: Default::default(),
        kinds: crate::api::Kind::ALL.to_vec(),
    })
}

fn register(replica: &mut Registration, stored: &Value, bundle: &[Der]) -> Value {
    let written = replica.correct(NOW, stored, bundle).unwrap();
    replica.confirm();
    written
}

#[test]
fn an_endpoint_names_the_host_of_the_certificate() {
    let of_url = |text: &str| text.parse::<Url>().map(|url| Endpoint::Url(url).host("own"));
    assert_eq!(of_url("https://tutti.example.com/mutate").unwrap(), "tutti.example.com");
    assert_eq!(of_url("https://[::1]:9443").unwrap(), "::1");
    for bad in ["", "a:1", "http://a", "https://", "https://a:0", "https://a:99999", "https://me@a", "https://a/?b"] {
        assert!(of_url(bad).is_err(), "{bad}");
    }
    let service = Endpoint::Service("hook".parse().unwrap());
    assert_eq!(service.host("own"), "hook.own.svc");
    assert_eq!(service.client_config("own"), json!({"service": {"namespace": "own", "name": "hook", "port": 443}}));
    for bad in ["", "own/hook", "Hook", "hook-", "hook:", "hook:0", "hook:https"] {
        assert!(bad.parse::<Service>().is_err(), "{bad}");
    }
}

#[test]
fn an_empty_shell_is_filled_once_and_damage_is_mended() {
    let (mut registration, bundle) = (replica("hook"), [certificate().der]);
    let shell = json!({"metadata": {"resourceVersion": "7", "annotations": {"meta.helm.sh/release-name": "a"}}});
    let mut written = register(&mut registration, &shell, &bundle);
    assert_eq!(written["metadata"]["annotations"]["meta.helm.sh/release-name"], "a");
    assert_eq!((&written["metadata"]["resourceVersion"], trusted_by(&written)), (&json!("7"), bundle.to_vec()));
    for pointer in ["/webhooks", "/webhooks/1/failurePolicy", "/webhooks/3/clientConfig/caBundle"] {
        let mut damaged = written.clone();
        *damaged.pointer_mut(pointer).unwrap() = Value::Null;
        assert_eq!(registration.correct(NOW, &damaged, &bundle).as_ref(), Some(&written), "{pointer}");
    }
    written["webhooks"][0]["fieldOfALaterKubernetes"] = json!("default");
    assert_eq!(registration.correct(NOW, &written, &bundle), None);
}

#[test]
fn in_an_upgrade_the_old_replica_gives_way_until_it_is_clear_that_it_stays() {
    let (mut old, mut new, bundle) = (replica("hook:1"), replica("hook:2"), [certificate().der]);
    let before = register(&mut old, &json!({}), &bundle);
    let after = register(&mut new, &before, &bundle);
    assert_eq!(old.correct(NOW, &after, &bundle), None);

    let renewed = old.correct(NOW + Duration::from_secs(1), &after, &[certificate().der]).unwrap();
    assert_eq!(renewed["webhooks"][0]["clientConfig"]["service"]["port"], 2);
    assert_eq!(old.correct(NOW + GIVE_WAY_FOR, &after, &bundle), Some(before));
}

#[test]
fn terms_that_the_platform_adds_to_the_namespace_selector_stay() {
    let enforced = |mut stored: Value| {
        for webhook in stored["webhooks"].as_array_mut().unwrap() {
            let term = json!({"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]});
            webhook["namespaceSelector"]["matchExpressions"].as_array_mut().unwrap().insert(0, term);
        }
        stored
    };
    let (mut old, mut new, bundle) = (replica("hook:1"), replica("hook:2"), [certificate().der]);
    let before = enforced(register(&mut old, &json!({}), &bundle));
    assert_eq!(old.correct(NOW, &before, &bundle), None);
    let renewed = old.correct(NOW, &before, &[certificate().der]).unwrap();
    assert_eq!(renewed["webhooks"][0]["namespaceSelector"], before["webhooks"][0]["namespaceSelector"]);

    let mut after = enforced(register(&mut new, &before, &bundle));
    assert_eq!([old.correct(NOW, &after, &bundle), new.correct(NOW, &after, &bundle)], [None, None]);
    after["webhooks"][0]["namespaceSelector"]["matchExpressions"].as_array_mut().unwrap().pop();
    assert!(new.correct(NOW, &after, &bundle).is_some(), "Tutti's term is put back");
}
