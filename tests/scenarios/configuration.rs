//! The configuration file and its samples.

use std::path::Path;

use serde_json::json;
use tutti::config::Config;

#[test]
fn every_sample_loads_and_only_the_default_one_changes_nothing() {
    let samples: Vec<_> = Path::new(env!("CARGO_MANIFEST_DIR")).join("scheduler-config").read_dir().unwrap().collect();
    assert!(samples.len() > 1);
    for path in
        samples.into_iter().map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with("kube-scheduler.yaml"))
    {
        let config = Config::load(Some(&path)).unwrap();
        assert_eq!(config == Config::default(), path.ends_with("default.yaml"), "{}", path.display());
    }
}

#[test]
fn a_mistake_is_refused_with_its_field() {
    for (settings, expected) in [
        (json!({"placment": {}}), "placment: unknown field"),
        (
            json!({"placement": {"strategy": "Tight"}}),
            "placement.strategy: unknown variant `Tight`, expected `Pack` or `Spread`",
        ),
        (json!({"gangs": {"completeWithin": 60}}), "gangs.completeWithin: \"60\" is not a duration"),
        (json!({"gangs": {"completeWithin": "0s"}}), "gangs.completeWithin: must be at least 1s"),
        (json!({"queueing": {"holdAfter": "-5m"}}), "queueing.holdAfter: "),
        (json!({"feedback": {"failAfter": "0s"}}), "feedback.failAfter: must be at least 1s"),
        (json!({"gangs": ["5s"]}), "gangs: found a list"),
        (json!({"accelerators": ["cpu"]}), "accelerators: \"cpu\" is not an extended resource"),
        (json!({"schedulerNames": []}), "schedulerNames: needs at least one name"),
        (json!({"managedNamespaces": {"team": "a"}}), "managedNamespaces.team: unknown field"),
        (
            json!({"managedNamespaces": {"matchExpressions": [{"key": "a", "operator": "Is"}]}}),
            "managedNamespaces: \"Is\"",
        ),
        (json!({"kind": "KubeSchedulerConfiguration", "profiles": []}), "kind: expected SchedulerConfiguration"),
    ] {
        let error = Config::from_document(&settings).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{settings} gives {error}");
    }
}
