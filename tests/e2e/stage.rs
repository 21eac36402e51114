//! A cluster with Tutti's CRDs, and the words in which the stories are told.

use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use tutti_testbed::manifests::Objects;
use tutti_testbed::manifests::unclaimed::plain_pod;
use tutti_testbed::{Cluster, Condition, Port, Proxy, Tutti, stays, wait_for, wait_until};

/// How long to look for something that must not happen. Status trails decisions by about half a second.
pub const A_WHILE: Duration = Duration::from_millis(1500);

/// Where the chart puts Tutti.
pub const HOME: &str = "tutti-system";

pub fn program() -> Command {
    Command::new(env!("CARGO_BIN_EXE_tutti"))
}

pub fn defaults() -> Value {
    json!({})
}

/// Settings under which a partial gang is soon rolled back.
pub fn impatient() -> Value {
    json!({"gangs": {"completeWithin": "2s"}})
}

pub struct Stage(Cluster);

impl Stage {
    pub fn new() -> Self {
        let stage = Self::without_crds();
        stage.install_tuttis_crds();
        stage
    }

    pub fn without_crds() -> Self {
        Self(Cluster::start().unwrap_or_else(|error| panic!("{error:#}")))
    }

    /// With the claim controller, and the gates of Dynamic Resource Allocation on.
    pub fn with_devices() -> Self {
        let stage = Self(Cluster::start_with_devices().unwrap_or_else(|error| panic!("{error:#}")));
        stage.install_tuttis_crds();
        stage
    }

    /// Without Tutti's account either.
    pub fn bare() -> Self {
        Self(Cluster::start_bare().unwrap_or_else(|error| panic!("{error:#}")))
    }

    pub fn install_tuttis_crds(&self) {
        self.install_crds(&self.tuttis_crds());
    }

    pub fn tuttis_crds(&self) -> String {
        self.sandbox().output(program().arg("crds")).unwrap()
    }

    /// Returns at once, while Tutti may not be ready.
    pub fn spawn_tutti(&self, kubeconfig: &Path, settings: Value) -> Tutti {
        Tutti::spawn(self.sandbox(), program(), kubeconfig, &settings).unwrap()
    }

    #[track_caller]
    pub fn start_tutti(&self, settings: Value) -> Tutti {
        let mut tutti = self.spawn_tutti(self.kubeconfig(), settings);
        tutti.wait_until_ready();
        tutti
    }

    #[track_caller]
    pub fn start_tutti_behind_proxy(&self, settings: Value) -> (Tutti, Proxy) {
        let proxy = self.proxy();
        let mut tutti = self.spawn_tutti(proxy.kubeconfig(), settings);
        tutti.wait_until_ready();
        (tutti, proxy)
    }

    /// `flags` must say how the API server reaches the webhook.
    pub fn spawn_tutti_with_webhook(&self, port: &Port, settings: &Value, flags: &[&str]) -> Tutti {
        let address = port.address().to_string();
        let flags = [&["--namespace", HOME, "--webhook-listen", &address], flags].concat();
        Tutti::spawn_with(self.sandbox(), program(), self.kubeconfig(), settings, &flags).unwrap()
    }

    #[track_caller]
    pub fn start_tutti_with_webhook(&self, settings: Value) -> (Tutti, Port) {
        let port = Port::reserve().unwrap();
        let url = format!("--webhook-url=https://{}/mutate", port.address());
        let mut tutti = self.spawn_tutti_with_webhook(&port, &settings, &[&url]);
        tutti.wait_until_ready();
        wait_until("the API server calls the webhook", || self.webhook_answers());
        (tutti, port)
    }

    /// What the API server would store, or why it wouldn't.
    pub fn dry_run(&self, object: &Objects) -> Result<Value, String> {
        let path = self.api().collection_of(object.first()).unwrap() + "?dryRun=All";
        self.api().post(&path, object.first()).map_err(|error| error.to_string())
    }

    pub fn webhook_answers(&self) -> bool {
        self.dry_run(&plain_pod("probe").in_local_queue("a")).is_ok_and(|pod| pod["spec"]["schedulerName"] == "tutti")
    }

    /// Waits until exactly `size` pods of the gang are placed.
    #[track_caller]
    pub fn runs(&self, gang: &str, size: usize) {
        wait_until(&format!("{gang} has {size} pods placed"), || self.placed(gang).len() == size);
    }

    /// Waits until every unbound pod of the gang gives this reason code, and returns the condition of one.
    #[track_caller]
    pub fn says(&self, gang: &str, code: &str) -> Condition {
        wait_for(&format!("{gang} says {code}"), || self.reason(gang, code))
    }

    /// The gang gives this reason code, and none of its pods has ever been bound.
    #[track_caller]
    pub fn waits_whole(&self, gang: &str, code: &str) -> Condition {
        let why = self.says(gang, code);
        assert_eq!(self.kubelets().ever_bound(gang), 0, "pods of {gang} were bound, though it says {code}");
        why
    }

    /// For a while, Tutti neither binds the gang's pods nor gives them a reason.
    #[track_caller]
    pub fn is_left_alone(&self, gang: &str) {
        stays(&format!("{gang} is left alone"), A_WHILE, || {
            self.pods(gang).iter().all(|pod| pod.node().is_none() && pod.why_it_waits().is_none())
        });
    }

    /// Waits until the object's status has these fields. A counter that is absent is 0.
    #[track_caller]
    pub fn has_status(&self, object: &Objects, expected: Value) {
        let name = &object.first()["metadata"]["name"];
        wait_until(&format!("the status of {name} has {expected}"), || {
            let status = self.get(object)["status"].take();
            let mut fields = expected.as_object().unwrap().iter();
            fields.all(|(field, value)| status[field] == *value || (status[field].is_null() && *value == 0))
        });
    }

    /// The messages of the object's Events with this reason, each as often as it happened.
    pub fn told(&self, kind: &str, name: &str, reason: &str) -> Vec<String> {
        let events = self.events(kind, name).into_iter().filter(|event| event["reason"] == reason);
        let repeated = events.flat_map(|event| {
            let times = event["count"].as_u64().or(event["series"]["count"].as_u64()).unwrap_or(1);
            (0..times).map(move |_| event["message"].as_str().unwrap_or_default().to_owned())
        });
        repeated.collect()
    }

    #[track_caller]
    pub fn has_one_scheduled_event(&self, kind: &str, name: &str) {
        let count = || self.told(kind, name, "Scheduled").len();
        wait_until(&format!("{kind} {name} has a Scheduled Event"), || count() > 0);
        stays(&format!("{kind} {name} has one Scheduled Event"), A_WHILE, || count() == 1);
    }

    #[track_caller]
    pub fn nobody_was_evicted(&self) {
        assert_eq!(self.kubelets().evicted(), [""; 0]);
    }
}

impl From<Cluster> for Stage {
    fn from(cluster: Cluster) -> Self {
        Self(cluster)
    }
}

impl Deref for Stage {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.0
    }
}

impl DerefMut for Stage {
    fn deref_mut(&mut self) -> &mut Cluster {
        &mut self.0
    }
}
