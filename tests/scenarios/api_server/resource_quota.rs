//! ResourceQuota's admission of pods, and its controller. Scopes, init containers and other kinds are left out.

use serde_json::{Map, Value, json};
use tutti::api::Kind;

use super::{ApiServer, has_ended, items, name, text};

fn quota_kind() -> Option<Kind> {
    Kind::of("v1", "ResourceQuota")
}

fn thousandths(quantity: &Value) -> i128 {
    let quantity = quantity.as_str().map_or_else(|| quantity.to_string(), String::from);
    let (number, suffix) = quantity.split_at(quantity.find(char::is_alphabetic).unwrap_or(quantity.len()));
    let unit: i128 = match suffix {
        "m" => 1,
        "" => 1000,
        "Ki" => 1000 << 10,
        "Mi" => 1000 << 20,
        "Gi" => 1000 << 30,
        "Ti" => 1000 << 40,
        _ => panic!("the model doesn't know the unit of {quantity}"),
    };
    number.parse::<i128>().expect("a whole number") * unit
}

fn quantity(thousandths: i128) -> String {
    if thousandths % 1000 == 0 { (thousandths / 1000).to_string() } else { format!("{thousandths}m") }
}

/// In thousandths. `None` if a container leaves out the CPU or memory that the quota counts.
fn usage(pod: &Value, counted: &str) -> Option<i128> {
    let (list, resource) = match counted.split_once('.') {
        None if counted == "count/pods" => return Some(1000),
        _ if has_ended(pod) => return Some(0),
        None if counted == "pods" => return Some(1000),
        None => ("requests", counted),
        Some(parts) => parts,
    };
    // An extended resource is counted only by its requests.
    if list != "requests" && (list != "limits" || resource.contains('/')) {
        return Some(0);
    }
    let of_container = |container: &Value| {
        let resources = &container["resources"];
        match resources[list].get(resource).or(resources["limits"].get(resource)) {
            Some(amount) => Some(thousandths(amount)),
            None if matches!(resource, "cpu" | "memory") => None,
            None => Some(0),
        }
    };
    items(&pod["spec"]["containers"]).iter().map(of_container).sum()
}

fn hard_limits(quota: &Value) -> impl Iterator<Item = (&String, &Value)> {
    quota["spec"]["hard"].as_object().into_iter().flatten()
}

fn share_a_namespace(a: &Value, b: &Value) -> bool {
    text(&a["metadata"]["namespace"]) == text(&b["metadata"]["namespace"])
}

impl ApiServer {
    pub fn resource_quotas(&self) -> impl Iterator<Item = &Value> {
        self.stored(quota_kind())
    }

    pub(super) fn is_within_resource_quotas(&self, pod: &Value) -> bool {
        self.resource_quotas().filter(|quota| share_a_namespace(quota, pod)).all(|quota| {
            hard_limits(quota).all(|(counted, hard)| {
                let used = thousandths(&quota["status"]["used"][counted]);
                usage(pod, counted).is_some_and(|more| more == 0 || used + more <= thousandths(hard))
            })
        })
    }

    pub(super) fn update_resource_quotas(&mut self) {
        let mut outdated = Vec::new();
        for quota in self.resource_quotas() {
            let mut used = Map::new();
            for (counted, _) in hard_limits(quota) {
                let pods = self.all(Kind::Pod).filter(|pod| share_a_namespace(quota, pod));
                used.insert(counted.clone(), quantity(pods.filter_map(|pod| usage(pod, counted)).sum()).into());
            }
            let status = json!({"hard": quota["spec"]["hard"], "used": used});
            if status != quota["status"] {
                outdated.push((name(quota).to_owned(), status));
            }
        }
        for (quota, status) in outdated {
            self.store(quota_kind(), &quota, |quota| quota["status"] = status);
        }
    }
}
