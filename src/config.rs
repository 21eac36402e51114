//! The `SchedulerConfiguration` file.

use std::path::Path;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::api::{DeviceClassMapping, FieldError, Kind, LabelSelector, from_value};
use crate::files::{self, InputError};
use crate::model::{
    Accelerators, FairRule, Name, QueueOrder, ShareAmong, Strategy, is_extended_resource, parse_duration,
};

const API_VERSION: &str = "scheduling.tutti.dev/v1alpha1";
const KIND: &str = "SchedulerConfiguration";
const MAX_BYTES: u64 = 1 << 20;

/// `scheduler-config/default.yaml` explains every field.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Config {
    api_version: Name,
    kind: Name,
    pub scheduler_names: Vec<Name>,
    pub managed_namespaces: LabelSelector,
    pub write_queue_status: bool,
    pub accelerators: Accelerators,
    pub integrations: Integrations,
    pub resources: Resources,
    pub placement: Placement,
    pub queueing: Queueing,
    pub preemption: Preemption,
    pub gangs: Gangs,
    pub fair_sharing: FairSharing,
    pub feedback: Feedback,
    pub autoscaling: Autoscaling,
    /// Take every unbound pod, whatever its `schedulerName`, as the simulator does.
    #[serde(skip)]
    pub any_scheduler_name: bool,
    /// kube-scheduler has the pods, and asks Tutti about them.
    #[serde(skip)]
    pub is_extender: bool,
    /// No autoscaler would answer, as in a simulation without pools.
    #[serde(skip)]
    pub nodes_are_fixed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Integrations {
    pub frameworks: Vec<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Resources {
    pub device_class_mappings: Vec<DeviceClassMapping>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Placement {
    pub strategy: Strategy,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Queueing {
    pub default_order: QueueOrder,
    pub share_among: ShareAmong,
    #[serde(deserialize_with = "duration_or_never")]
    pub hold_after: Option<Duration>,
    pub unqueued: Unqueued,
    pub exclude_resource_prefixes: Vec<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Unqueued {
    Allow,
    Reject,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Preemption {
    pub enable: bool,
    #[serde(deserialize_with = "duration")]
    pub patience: Duration,
    #[serde(deserialize_with = "duration")]
    pub min_runtime: Duration,
    #[serde(deserialize_with = "duration")]
    pub notice: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Gangs {
    #[serde(deserialize_with = "duration")]
    pub complete_within: Duration,
    #[serde(deserialize_with = "duration_or_never")]
    pub ready_within: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct FairSharing {
    pub enable: bool,
    pub preemption_strategies: Vec<FairRule>,
    #[serde(deserialize_with = "duration")]
    pub half_life: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Feedback {
    pub fail_never_fits: bool,
    #[serde(deserialize_with = "duration_or_never")]
    pub fail_after: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Autoscaling {
    pub enable: bool,
    #[serde(deserialize_with = "duration")]
    pub max_node_provision_time: Duration,
}

impl Default for Autoscaling {
    fn default() -> Self {
        Autoscaling { enable: true, max_node_provision_time: Duration::from_mins(15) }
    }
}

impl Default for Config {
    fn default() -> Self {
        Config {
            api_version: API_VERSION.into(),
            kind: KIND.into(),
            scheduler_names: vec!["tutti".into()],
            managed_namespaces: LabelSelector::default(),
            write_queue_status: true,
            accelerators: Accelerators::default(),
            integrations: Integrations::default(),
            resources: Resources::default(),
            placement: Placement::default(),
            queueing: Queueing::default(),
            preemption: Preemption::default(),
            gangs: Gangs::default(),
            fair_sharing: FairSharing::default(),
            feedback: Feedback::default(),
            autoscaling: Autoscaling::default(),
            nodes_are_fixed: false,
            any_scheduler_name: false,
            is_extender: false,
        }
    }
}

impl Default for Integrations {
    fn default() -> Self {
        let mut frameworks: Vec<Name> =
            Kind::workloads().filter_map(|kind| Some(kind.adapter()?.framework.into())).collect();
        frameworks.dedup();
        Integrations { frameworks }
    }
}

impl Default for Queueing {
    fn default() -> Self {
        let hold_after = Some(Duration::from_secs(15 * 60));
        Queueing {
            default_order: QueueOrder::BestEffort,
            share_among: ShareAmong::None,
            hold_after,
            unqueued: Unqueued::Allow,
            exclude_resource_prefixes: Vec::new(),
        }
    }
}

impl Default for Preemption {
    fn default() -> Self {
        Preemption {
            enable: true,
            patience: Duration::from_mins(5),
            min_runtime: Duration::ZERO,
            notice: Duration::ZERO,
        }
    }
}

impl Default for Gangs {
    fn default() -> Self {
        Gangs { complete_within: Duration::from_secs(60), ready_within: Some(Duration::from_secs(30 * 60)) }
    }
}

impl Default for FairSharing {
    fn default() -> Self {
        let preemption_strategies = vec![FairRule::LessThanOrEqualToFinalShare, FairRule::LessThanInitialShare];
        FairSharing { enable: false, preemption_strategies, half_life: Duration::from_hours(7 * 24) }
    }
}

impl Config {
    /// Reads a YAML or JSON file; without one, gives the defaults.
    pub fn load(path: Option<&Path>) -> Result<Config, InputError> {
        let Some(path) = path else { return Ok(Config::default()) };
        Config::of_file(path, &Config::read_document(path)?)
    }

    pub fn read_document(path: &Path) -> Result<Value, InputError> {
        let refuse = |problem: String| InputError::new(path, problem);
        match files::documents(&files::read_text(path, MAX_BYTES)?).map_err(refuse)?.as_slice() {
            [] => Ok(Value::Object(Default::default())),
            [document] => Ok(document.clone()),
            several => Err(refuse(format!("has {} documents; a configuration is one {KIND}", several.len()))),
        }
    }

    pub fn of_file(path: &Path, document: &Value) -> Result<Config, InputError> {
        Config::from_document(document).map_err(|error| InputError::new(path, format!("{KIND}: {error}")))
    }

    pub fn from_document(document: &Value) -> Result<Config, FieldError> {
        let refuse = |field: &str, problem: String| Err(FieldError::at(field)(problem));
        if !document.is_object() {
            return refuse("", "expected a map of settings".into());
        }
        for (field, expected) in [("kind", KIND), ("apiVersion", API_VERSION)] {
            if let Some(found) = document.get(field).filter(|found| *found != expected) {
                return refuse(field, format!("expected {expected}, found {found}"));
            }
        }
        // Serde would take a list for a struct's fields in order.
        let mut fields = document.as_object().into_iter().flatten();
        let may_be_list = |field: &str| matches!(field, "schedulerNames" | "accelerators");
        if let Some((field, _)) = fields.find(|(field, value)| value.is_array() && !may_be_list(field)) {
            return refuse(field, "found a list; only schedulerNames and accelerators are lists".into());
        }
        let mut config: Config = from_value(document)?;
        if config.scheduler_names.is_empty() || config.scheduler_names.iter().any(|name| name.is_empty()) {
            return refuse("schedulerNames", "needs at least one name, and none may be empty".into());
        }
        if let Some(name) = config.accelerators.listed().iter().find(|name| !is_extended_resource(name)) {
            return refuse("accelerators", format!("{name:?} is not an extended resource, such as example.com/card"));
        }
        let known = Integrations::default().frameworks;
        // Kueue's list may have `pod` too.
        if let Some(name) = config.integrations.frameworks.iter().find(|name| !known.contains(name) && *name != "pod") {
            return refuse("integrations.frameworks", format!("{name:?} is not one of {}", known.join(", ")));
        }
        if config.gangs.complete_within < Duration::from_secs(1) {
            return refuse("gangs.completeWithin", "must be at least 1s, or no gang would have time to bind".into());
        }
        if config.gangs.ready_within.is_some_and(|limit| limit < Duration::from_secs(1)) {
            return refuse("gangs.readyWithin", "must be at least 1s, or never".into());
        }
        if config.feedback.fail_after.is_some_and(|limit| limit < Duration::from_secs(1)) {
            return refuse("feedback.failAfter", "must be at least 1s, or never".into());
        }
        if config.fair_sharing.half_life < Duration::from_mins(1) {
            return refuse("fairSharing.halfLife", "must be at least 1m".into());
        }
        if config.autoscaling.max_node_provision_time < Duration::from_secs(5) {
            return refuse("autoscaling.maxNodeProvisionTime", "must be at least 5s".into());
        }
        if config.queueing.exclude_resource_prefixes.iter().any(|prefix| prefix.is_empty()) {
            return refuse("queueing.excludeResourcePrefixes", "an empty prefix would turn all quota off".into());
        }
        let strategies = &config.fair_sharing.preemption_strategies;
        if strategies.len() != 1 && *strategies != FairSharing::default().preemption_strategies {
            let problem = "needs LessThanOrEqualToFinalShare, LessThanInitialShare, or both in that order";
            return refuse("fairSharing.preemptionStrategies", problem.into());
        }
        let mappings = &config.resources.device_class_mappings;
        DeviceClassMapping::check(mappings).map_err(|error| error.within("resources.deviceClassMappings"))?;
        for mapping in mappings.iter().filter(|mapping| mapping.sources.is_empty()) {
            config.accelerators.add_alias(&mapping.name, &mapping.device_class_names);
        }
        Ok(config)
    }

    /// The names of kube-scheduler's further profiles show in its calls.
    pub fn for_extender(self) -> Config {
        Config { scheduler_names: vec!["default-scheduler".into()], is_extender: true, ..self }
    }

    pub fn asks_for_nodes(&self) -> bool {
        self.autoscaling.enable && !self.is_extender && !self.nodes_are_fixed
    }

    /// Whether the kind is switched on. Pods and Jobs always are.
    pub fn reads(&self, kind: Kind) -> bool {
        let is_listed = |framework| self.integrations.frameworks.iter().any(|name| name == framework);
        let kind = if kind == Kind::NativePodGroup { Kind::NativeWorkload } else { kind };
        kind == Kind::Job
            || self.any_scheduler_name
            || kind.adapter().is_none_or(|adapter| is_listed(adapter.framework))
    }

    /// The kinds that are switched on.
    pub fn kinds(&self) -> Vec<Kind> {
        Kind::ALL.iter().copied().filter(|kind| self.reads(*kind)).collect()
    }

    pub fn answers_to(&self, scheduler_name: &Name) -> bool {
        self.any_scheduler_name || self.scheduler_names.contains(scheduler_name)
    }
}

impl Feedback {
    pub fn is_on(&self) -> bool {
        self.fail_never_fits || self.fail_after.is_some()
    }
}

/// YAML reads `0` and `90` as numbers; the duration parser has the better message for them.
fn scalar<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(match Value::deserialize(deserializer)? {
        Value::String(text) => text,
        other => other.to_string(),
    })
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    parse_duration(&scalar(deserializer)?).map_err(D::Error::custom)
}

fn duration_or_never<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let text = scalar(deserializer)?;
    if text.eq_ignore_ascii_case("never") {
        return Ok(None);
    }
    parse_duration(&text).map(Some).map_err(|problem| D::Error::custom(format!("{problem}, or never")))
}
