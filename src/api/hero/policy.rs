//! A HeroPolicy's spec. No field may go unread: a misspelt `floors` would take what a donor was promised.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::{HeroObject, HeroStatus};
use crate::api::decode::{FieldError, Wire, from_value};
use crate::api::meta::{Metadata, Timestamp};
use crate::api::quantity::Quantity;
#[cfg(test)]
use crate::api::tests::hero_schema::DurationText;
use crate::api::{Body, Kind, LabelSelector};
use crate::model::{Ceiling, Floor, HeroPolicy, Name, QueueKind, parse_duration};

const DEFAULT_NOTICE: Duration = Duration::from_secs(5 * 60);
const DEFAULT_HOLD: Duration = Duration::from_secs(15 * 60);
const MAX_SPARES: u32 = 10_000;

/// Lets the gangs of one queue take other queues' nominal quota, and keep it while they run.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(in crate::api) struct HeroWire {
    #[serde(default)]
    #[cfg_attr(test, schemars(skip))]
    metadata: Metadata,
    #[cfg_attr(test, schemars(with = "Spec"))]
    spec: Value,
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "HeroStatus"))]
    status: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.queue.kind != 'Queue' || has(self.namespaceSelector)",
    "message": "a Volcano Queue needs a namespaceSelector, since anyone may name it; {} admits all",
}])))]
struct Spec {
    /// The queue whose gangs are heroes.
    queue: QueueWire,
    /// Whose gangs are heroes. Other namespaces' gangs in the queue are ordinary ones.
    namespace_selector: Option<LabelSelector>,
    /// The most that the queue may use, by resource. A quantity, or a share of all nodes such as 75%.
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "BTreeMap<Name, Ceiling>"))]
    ceiling: BTreeMap<Name, Value>,
    /// When the policy is in force. Without it, always.
    #[serde(default)]
    window: Window,
    /// The queues or cohorts that give. Without it, the rest of the queue's cohort tree, or every queue.
    #[cfg_attr(test, schemars(inner(length(min = 1, max = 253)), extend("x-kubernetes-list-type" = "set")))]
    donors: Option<Vec<Name>>,
    /// What a donor keeps in each of its flavors, by queue and resource. A key like product/h100 is for one flavor.
    #[serde(default)]
    floors: BTreeMap<Name, BTreeMap<Name, Quantity>>,
    /// How long before the window a submitted hero starts to gather nodes, such as 24h.
    #[cfg_attr(test, schemars(with = "Option<DurationText>"))]
    drain_ahead: Option<Value>,
    /// How long victims are warned before they are evicted, and a hero that outlasts the policy.
    #[cfg_attr(test, schemars(with = "Option<DurationText>", extend("default" = DurationText(DEFAULT_NOTICE))))]
    notice: Option<Value>,
    /// Extra nodes that are kept for replacing failed members, and lent to preemptible work.
    #[serde(default)]
    #[cfg_attr(test, schemars(range(max = MAX_SPARES), extend("format" = "int32")))]
    spares: u32,
    /// How long a crashed hero keeps its nodes.
    #[cfg_attr(test, schemars(with = "Option<DurationText>", extend("default" = DurationText(DEFAULT_HOLD))))]
    hold_on_failure: Option<Value>,
    /// Publish the plan, and touch nothing.
    #[serde(default)]
    dry_run: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct QueueWire {
    #[serde(default)]
    #[cfg_attr(test, schemars(extend("default" = "ClusterQueue")))]
    kind: KindWire,
    #[cfg_attr(test, schemars(length(min = 1, max = 253)))]
    name: Name,
}

#[derive(Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
enum KindWire {
    #[default]
    ClusterQueue,
    Queue,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Window {
    start: Option<Timestamp>,
    end: Option<Timestamp>,
}

fn duration(field: &str, stated: Option<Value>, default: Duration) -> Result<Duration, FieldError> {
    let Some(stated) = stated else { return Ok(default) };
    let text = stated.as_str().map_or_else(|| stated.to_string(), str::to_owned);
    parse_duration(&text).map_err(FieldError::at(format!("spec.{field}")))
}

fn ceiling(resource: &Name, stated: &Value) -> Result<Ceiling, String> {
    let Some(percent) = stated.as_str().and_then(|text| text.trim().strip_suffix('%')) else {
        let quantity: Quantity = from_value(stated).map_err(|error| format!("{}, or like 75%", error.problem))?;
        return Ok(Ceiling::Amount(quantity.amount_of(resource)));
    };
    let is_number = percent.trim().bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let share = Quantity::parse(percent).ok().filter(|share| is_number && share.0 <= 100_000);
    share.map(|share| Ceiling::Share(share.0)).ok_or_else(|| format!("{stated} is not a percentage from 0% to 100%"))
}

/// A key is `QUEUE` or `QUEUE/FLAVOR`. No queue's name has a slash.
fn floors(stated: BTreeMap<Name, BTreeMap<Name, Quantity>>) -> Result<Vec<Floor>, FieldError> {
    let mut floors = Vec::new();
    for (key, quantities) in stated {
        let (queue, flavor) = key.split_once('/').map_or((key.as_str(), None), |(queue, flavor)| (queue, Some(flavor)));
        if queue.is_empty() || flavor.is_some_and(|flavor| flavor.is_empty() || flavor.contains('/')) {
            let problem = "is neither a queue nor a queue's flavor; write it like product or product/h100";
            return Err(FieldError::at(format!("spec.floors[{key}]"))(problem.into()));
        }
        for (resource, quantity) in quantities {
            let amount = quantity.amount_of(&resource);
            floors.push(Floor { queue: queue.into(), flavor: flavor.map(Name::from), resource, amount });
        }
    }
    Ok(floors)
}

impl Spec {
    fn read(spec: &Value) -> Result<Spec, FieldError> {
        from_value(spec).map_err(|FieldError { field, problem }| FieldError {
            field: if field.is_empty() { "spec".into() } else { format!("spec.{field}") },
            problem,
        })
    }

    fn policy(self, source: &Value) -> Result<HeroPolicy, FieldError> {
        if self.spares > MAX_SPARES {
            return Err(FieldError::at("spec.spares")(format!("is above the limit of {MAX_SPARES}")));
        }
        let limit = |(name, stated): (&Name, &Value)| {
            Ok((name.clone(), ceiling(name, stated).map_err(FieldError::at(format!("spec.ceiling[{name}]")))?))
        };
        let kind = if self.queue.kind == KindWire::Queue { QueueKind::Volcano } else { QueueKind::ClusterQueue };
        Ok(HeroPolicy {
            queue: kind.named(self.queue.name),
            namespaces: self.namespace_selector.unwrap_or_default().0,
            ceiling: self.ceiling.iter().map(limit).collect::<Result<_, FieldError>>()?,
            start: self.window.start.map(|time| time.0),
            end: self.window.end.map(|time| time.0),
            donors: self.donors,
            floors: floors(self.floors)?,
            drain_ahead: duration("drainAhead", self.drain_ahead, Duration::ZERO)?,
            notice: duration("notice", self.notice, DEFAULT_NOTICE)?,
            spares: self.spares,
            hold_on_failure: duration("holdOnFailure", self.hold_on_failure, DEFAULT_HOLD)?,
            dry_run: self.dry_run,
            source: source.to_string(),
        })
    }
}

impl Wire for HeroWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self, _: Kind) -> Result<Body, FieldError> {
        let spec = Spec::read(&self.spec)?;
        let is_open_to_all = spec.queue.kind == KindWire::Queue && spec.namespace_selector.is_none();
        let policy = Arc::new(spec.policy(&self.spec)?);
        let problem = "spec.namespaceSelector is missing, and anyone may name a Volcano Queue; {} admits all";
        let policy = if is_open_to_all { Err(problem.into()) } else { Ok(policy) };
        Ok(body(policy, self.metadata.generation, &self.status))
    }
}

impl HeroStatus {
    pub fn last_good_policy(&self) -> Option<HeroPolicy> {
        let spec: Value = serde_json::from_str(self.last_good_spec.as_ref()?).ok()?;
        Spec::read(&spec).ok()?.policy(&spec).ok()
    }
}

/// A policy that can't be read keeps its status, so that a hero which runs under it keeps its nodes.
pub(in crate::api) fn stand_in(value: &Value, error: &FieldError) -> Body {
    body(Err(error.to_string()), value["metadata"]["generation"].as_i64().unwrap_or(0), &value["status"])
}

fn body(policy: Result<Arc<HeroPolicy>, String>, generation: i64, status: &Value) -> Body {
    let status = HeroStatus::deserialize(status).unwrap_or_default();
    Body::HeroPolicy(Box::new(HeroObject { policy, generation, status }))
}
