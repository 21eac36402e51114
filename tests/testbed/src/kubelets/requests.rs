//! What a pod takes from its node, by the kubelet's rules.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{elements, text};

/// Thousandths of each resource, which is the finest that the API server stores.
pub(super) type Amounts = BTreeMap<String, i128>;

const UNIT: i128 = 1000;

pub(super) fn amounts(quantities: &Value) -> Amounts {
    let quantities = quantities.as_object().into_iter().flatten();
    quantities.map(|(name, quantity)| (name.clone(), thousandths(text(quantity)))).collect()
}

pub(super) fn add(total: &mut Amounts, more: &Amounts) {
    for (name, &amount) in more {
        let sum = total.entry(name.clone()).or_default();
        *sum = sum.saturating_add(amount);
    }
}

fn raise(peak: &mut Amounts, other: Amounts) {
    for (name, amount) in other {
        let highest = peak.entry(name).or_default();
        *highest = amount.max(*highest);
    }
}

/// The pod's spec, less the extended resources that its status says a claim serves.
pub(super) fn without_claimed(pod: &Value) -> Value {
    let mut spec = pod["spec"].clone();
    for mapping in elements(&pod["status"]["extendedResourceClaimStatus"]["requestMappings"]) {
        for list in ["initContainers", "containers"] {
            let mut containers = spec[list].as_array_mut().into_iter().flatten();
            let container = containers.find(|container| container["name"] == mapping["containerName"]);
            if let Some(requests) = container.and_then(|found| found["resources"]["requests"].as_object_mut()) {
                requests.remove(text(&mapping["resourceName"]));
            }
        }
    }
    spec
}

pub(super) fn of_pod(spec: &Value) -> Amounts {
    let requests = |owner: &Value| amounts(&owner["resources"]["requests"]);
    let (mut running, mut total) = (Amounts::new(), Amounts::new());
    for init in elements(&spec["initContainers"]) {
        if init["restartPolicy"] == "Always" {
            add(&mut running, &requests(init));
        } else {
            let mut beside_sidecars = running.clone();
            add(&mut beside_sidecars, &requests(init));
            raise(&mut total, beside_sidecars);
        }
    }
    for container in elements(&spec["containers"]) {
        add(&mut running, &requests(container));
    }
    raise(&mut total, running);
    // The API server accepts at pod level only the resources for which that replaces the containers' sum.
    total.extend(requests(spec));
    add(&mut total, &amounts(&spec["overhead"]));
    for (_, amount) in total.iter_mut().filter(|(name, _)| *name != "cpu") {
        *amount = amount.saturating_add(UNIT - 1) / UNIT * UNIT;
    }
    total.insert("pods".to_owned(), UNIT);
    total
}

/// Reads a quantity that the API server has accepted and rounded.
pub fn thousandths(quantity: &str) -> i128 {
    let (number, suffix) = quantity.split_at(quantity.find(char::is_alphabetic).unwrap_or(quantity.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let position = |suffixes: &[&str]| suffixes.iter().zip(0..).find(|(name, _)| **name == suffix).map(|(_, at)| at);
    let (twos, tens) = if let Some(power) = position(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        (10 * power, 0)
    } else if let Some(power) = position(&["m", "", "k", "M", "G", "T", "P", "E"]) {
        (0, 3 * (power - 1))
    } else {
        (0, suffix[1..].parse().unwrap_or_else(|_| panic!("{quantity:?} is not a quantity")))
    };
    let digits = format!("{whole}{fraction}").parse().unwrap_or(i128::MAX).saturating_mul(1 << twos);
    let tens: i32 = tens + 3 - fraction.len() as i32;
    let scale = 10_i128.saturating_pow(tens.unsigned_abs());
    if tens < 0 { digits / scale } else { digits.saturating_mul(scale) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn container(cpu: &str) -> Value {
        json!({"resources": {"requests": {"cpu": cpu}}})
    }

    fn sidecar(cpu: &str) -> Value {
        json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": cpu}}})
    }

    #[test]
    fn quantities_are_exact() {
        assert_eq!(thousandths("250m"), 250);
        assert_eq!(thousandths("2"), 2000);
        assert_eq!(thousandths("12e3"), thousandths("12k"));
        assert_eq!(thousandths("1e-3"), 1);
        assert_eq!(thousandths("1.500"), 1500);
        assert_eq!(thousandths("1E3"), thousandths("1k"));
        assert_eq!(thousandths("1E"), 10_i128.pow(21));
        assert_eq!(thousandths("4Ei"), 4000 << 60);
    }

    #[test]
    fn a_claim_serves_only_the_containers_that_are_mapped_to_it() {
        let asking = |name| json!({"name": name, "resources": {"requests": {"example.com/gpu": "2"}}});
        let mapping = json!({"containerName": "served", "resourceName": "example.com/gpu"});
        let pod = json!({
            "spec": {"containers": [asking("served"), asking("other")]},
            "status": {"extendedResourceClaimStatus": {"requestMappings": [mapping]}},
        });
        assert_eq!(of_pod(&without_claimed(&pod))["example.com/gpu"], 2000);
    }

    #[test]
    fn sidecars_run_beside_the_containers() {
        let spec = json!({"initContainers": [sidecar("1")], "containers": [container("4"), container("500m")]});
        assert_eq!(of_pod(&spec)["cpu"], 5500);
    }

    #[test]
    fn an_init_container_runs_beside_only_the_sidecars_before_it() {
        let init = [sidecar("1"), container("8"), sidecar("2")];
        assert_eq!(of_pod(&json!({"initContainers": init, "containers": [container("1")]}))["cpu"], 9000);
    }

    #[test]
    fn pod_level_requests_replace_the_sum_and_overhead_adds_to_it() {
        let spec = json!({
            "containers": [container("1")],
            "resources": {"requests": {"cpu": "3"}},
            "overhead": {"cpu": "100m", "memory": "1500m"},
        });
        assert_eq!(of_pod(&spec), amounts(&json!({"cpu": "3100m", "memory": "2", "pods": "1"})));
    }
}
