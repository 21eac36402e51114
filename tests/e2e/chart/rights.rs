//! The service account has no more rights than it needs, and the tests notice when it has fewer.

use serde_json::{Value, json};
use tutti::api::Kind;
use tutti::config::Config;
use tutti_testbed::manifests::{nodes, object, pod};
use tutti_testbed::{Helm, wait_until};

use super::{chart, find, render};
use crate::stage::{Stage, defaults};

#[test]
fn the_account_has_no_right_that_its_features_dont_need() {
    let helm = Helm::without_cluster().unwrap();
    let rules = |flags: &[&str]| {
        let rendered = render(&helm, &chart(), flags);
        ["ClusterRole", "Role"].map(|kind| find(&rendered, kind, "tutti")["rules"].as_array().unwrap().clone()).concat()
    };
    let own_only = ["secrets", "leases", "mutatingwebhookconfigurations"];
    for rule in rules(&[]) {
        assert!(!rule.to_string().contains('*'), "{rule}");
        let resources = rule["resources"].as_array().unwrap();
        if resources.iter().any(|resource| own_only.iter().any(|only| resource == only)) {
            assert_eq!(rule["resourceNames"].as_array().map(Vec::len), Some(1), "{rule}");
        }
        if rule["verbs"].as_array().unwrap().contains(&json!("create")) {
            let creatable = [
                "events",
                "pods/binding",
                "leases",
                "resourceclaims",
                "provisioningrequests",
                "podtemplates",
                "fairshareusages",
            ];
            assert!(resources.iter().all(|resource| creatable.iter().any(|name| resource == name)), "{rule}");
        }
    }
    let fewer = json!(rules(&["--set=webhook.enabled=false,config.writeQueueStatus=false"])).to_string();
    for unneeded in ["secrets", "mutatingwebhookconfigurations", "queues/status"] {
        assert!(!fewer.contains(unneeded), "{unneeded} in {fewer}");
    }
    for framework in Config::default().integrations.frameworks {
        let only = format!("--set=config.integrations.frameworks={{{framework}}}");
        let rules = rules(&[&only]);
        let config = Config::from_document(&json!({"integrations": {"frameworks": [framework]}})).unwrap();
        for kind in Kind::workloads() {
            let (group, plural) = kind.resource();
            let has = |rule: &Value, list: &str, item: &str| rule[list].as_array().unwrap().contains(&json!(item));
            let may = |verb| {
                rules.iter().any(|rule| {
                    has(rule, "apiGroups", group) && has(rule, "resources", plural) && has(rule, "verbs", verb)
                })
            };
            let is_on = config.reads(kind);
            assert_eq!((may("watch"), may("patch")), (is_on, is_on && kind.is_one_gang()), "{kind:?} with {framework}");
        }
    }
}

#[test]
fn a_missing_right_is_noticed_even_if_the_work_runs() {
    let mut stage = Stage::without_crds();
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "tutti");
    let mut rules = stage.get(&role)["rules"].take();
    rules.as_array_mut().unwrap().retain(|rule| rule["resources"] != json!(["events"]));
    stage.patch(&role, json!({"rules": rules}));

    let mut tutti = stage.start_tutti(defaults());
    stage.create(&nodes(1).and(pod("quiet")));
    stage.runs("quiet", 1);
    wait_until("the refusal is noticed", || stage.take_missing_rights() == ["create events in default"]);
    tutti.kill();
    stage.take_missing_rights();
}
