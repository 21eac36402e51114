//! Devices that pods claim through Dynamic Resource Allocation, from `drivers/dra-driver`.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tutti_testbed::manifests::{Objects, object, volcano_gang};
use tutti_testbed::{Pod, stays, text, wait_until};

use crate::site::Site;
use crate::stage::A_WHILE;

const API: &str = "resource.k8s.io/v1";
const DRIVER: &str = "cards.example.com";
const TEMPLATE: &str = "two-large-cards";

/// Each node has large cards for one pod, so beside a gang of two there is room for half of another.
const CARDS: [(&str, [&str; 4]); 3] = [
    ("node-1", ["small", "large", "small", "large"]),
    ("node-2", ["large", "small", "small", "large"]),
    ("node-3", ["small", "small", "large", "large"]),
];

pub fn a_gangs_containers_get_their_devices_from_a_dra_driver(site: &mut Site) {
    site.create(&CARDS.into_iter().map(slice).collect());
    site.create(&class().and(template()));
    site.create(&site.with_claiming_program(volcano_gang("early", 2), TEMPLATE));
    works_with_its_devices(site, "early");

    site.create(&site.with_claiming_program(volcano_gang("late", 2), TEMPLATE));
    wait_until("late has its claims, and is told why it waits", || {
        site.pods("late").iter().all(|pod| claim_of(site, pod).is_some() && pod.why_it_waits().is_some())
    });
    stays("late has no node and no device", A_WHILE, || {
        let is_unallocated = |pod| claim_of(site, pod).unwrap()["status"]["allocation"].is_null();
        site.pods("late").iter().all(|pod| pod.node().is_none() && is_unallocated(pod))
    });

    ends_and_loses_its_claims(site, "early");
    works_with_its_devices(site, "late");
    ends_and_loses_its_claims(site, "late");
}

fn slice((node, models): (&str, [&str; 4])) -> Objects {
    let card = |(index, model)| json!({"name": format!("card-{index}"), "attributes": {"model": {"string": model}}});
    object(API, "ResourceSlice", node).spec(json!({
        "driver": DRIVER,
        "nodeName": node,
        "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
        "devices": models.into_iter().enumerate().map(card).collect::<Value>(),
    }))
}

fn class() -> Objects {
    object(API, "DeviceClass", "card").spec(json!({
        "selectors": [{"cel": {"expression": format!("device.driver == '{DRIVER}'")}}],
        "config": [{"opaque": {"driver": DRIVER, "parameters": {"clock": "base", "ecc": "on"}}}],
    }))
}

fn template() -> Objects {
    let is_large = json!({"cel": {"expression": format!("device.attributes['{DRIVER}'].model == 'large'")}});
    object(API, "ResourceClaimTemplate", TEMPLATE).spec(json!({"spec": {"devices": {
        "requests": [{"name": "cards", "exactly": {"deviceClassName": "card", "count": 2, "selectors": [is_large]}}],
        "config": [{"requests": ["cards"], "opaque": {"driver": DRIVER, "parameters": {"clock": "boost"}}}],
    }}}))
}

fn claim_of(site: &Site, pod: &Pod) -> Option<Value> {
    let claims = site.api().list(&format!("/apis/{API}/resourceclaims")).unwrap();
    claims.into_iter().find(|claim| claim["metadata"]["ownerReferences"][0]["uid"] == pod.uid())
}

fn works_with_its_devices(site: &Site, gang: &str) {
    let mut given = BTreeSet::new();
    for pod in site.works(gang, 2) {
        let name = pod.name();
        let claim = claim_of(site, &pod).unwrap();
        let results = claim["status"]["allocation"]["devices"]["results"].as_array().unwrap();
        assert_eq!(results.len(), 2, "{claim}");

        // The claim's clock overrides the class's.
        let mut expected = BTreeSet::from(["DRA_CLOCK=boost".to_owned(), "DRA_ECC=on".to_owned()]);
        let (_, models) = CARDS.iter().find(|(node, _)| pod.node() == Some(node)).unwrap();
        for result in results {
            let (pool, card) = (text(&result["pool"]), text(&result["device"]));
            let index: usize = card.trim_start_matches("card-").parse().unwrap();
            assert_eq!((Some(pool), models[index]), (pod.node(), "large"), "{name} has {card}");
            assert!(given.insert(format!("{pool}/{card}")), "{pool}/{card} was given twice");
            expected.insert(format!("DRA_DEVICE_CARD_{index}={pool}/{card}"));
        }
        let environment = site.note_of(&pod, "env").unwrap();
        let seen: BTreeSet<_> = environment.lines().filter(|line| line.starts_with("DRA_")).map(String::from).collect();
        assert_eq!(seen, expected, "in the container of {name}");
        // A kubelet tries again, which would hide a device that was given before it was free.
        assert_eq!(site.told("Pod", name, "FailedPrepareDynamicResources"), [""; 0]);
    }
}

/// The pods stay, so it is the claim controller that frees their devices, and not the garbage collector.
fn ends_and_loses_its_claims(site: &Site, gang: &str) {
    site.let_exit(gang, 0);
    wait_until(&format!("{gang} has succeeded, and its claims are gone"), || {
        let pods = site.pods(gang);
        pods.len() == 2 && pods.iter().all(|pod| pod.phase() == "Succeeded" && claim_of(site, pod).is_none())
    });
}
