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
use crate::api::{Body, LabelSelector};
use crate::model::{Ceiling, Floor, HeroPolicy, Name, QueueKind, parse_duration};

const DEFAULT_NOTICE: Duration = Duration::from_secs(5 * 60);
const DEFAULT_HOLD: Duration = Duration::from_secs(15 * 60);
const MAX_SPARES: u32 = 10_000;

#[derive(Deserialize)]
pub(in crate::api) struct HeroWire {
    #[serde(default)]
    metadata: Metadata,
    spec: Value,
    #[serde(default)]
    status: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Spec {
    queue: QueueWire,
    namespace_selector: Option<LabelSelector>,
    #[serde(default)]
    ceiling: BTreeMap<Name, Value>,
    #[serde(default)]
    window: Window,
    donors: Option<Vec<Name>>,
    #[serde(default)]
    floors: BTreeMap<Name, BTreeMap<Name, Quantity>>,
    drain_ahead: Option<Value>,
    notice: Option<Value>,
    #[serde(default)]
    spares: u32,
    hold_on_failure: Option<Value>,
    #[serde(default)]
    dry_run: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct QueueWire {
    #[serde(default)]
    kind: KindWire,
    name: Name,
}

#[derive(Default, PartialEq, Deserialize)]
enum KindWire {
    #[default]
    ClusterQueue,
    Queue,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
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

    fn translate(self) -> Result<Body, FieldError> {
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
