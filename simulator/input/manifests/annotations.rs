//! The `sim.tutti.dev/` annotations.

use std::time::Duration;

use serde_json::Value;

use crate::api::FieldError;
use crate::model::parse_duration;
use crate::simulator::input::limits;
use crate::simulator::scenario::{Outage, Rent};

const PREFIX: &str = "sim.tutti.dev/";
const OF_WORKLOADS: &[&str] = &["submit-at", "duration", "checkpoint-every", "replicas"];
const OF_NODES: &[&str] =
    &["fail-at", "recover-at", "replicas", "stagger", "max-replicas", "start-up", "scale-down-after", "price"];
/// Sums of costs then stay finite.
const HIGHEST_PRICE: f64 = 1e9;

/// What the simulator does with an object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Workload,
    Node,
    Fixture,
}

#[derive(Clone, Copy, Default)]
pub struct Annotations {
    pub submit_at: Option<Duration>,
    pub duration: Option<Duration>,
    pub checkpoint_every: Option<Duration>,
    pub replicas: Option<u32>,
    pub outage: Option<Outage>,
    pub stagger: Duration,
    /// How many of its copies are always there, if the others are rented.
    pub pool: Option<(u32, Rent)>,
    pub price: Option<f64>,
}

impl Annotations {
    pub fn read(manifest: &Value, used_as: Use) -> Result<Annotations, FieldError> {
        check_keys(manifest, used_as)?;
        let text = |name: &str| {
            let value = manifest["metadata"]["annotations"].get(format!("{PREFIX}{name}"))?;
            Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned))
        };
        let time = |name: &str| text(name).map(|text| parse_duration(&text)).transpose().map_err(at(name));

        let checkpoint_every = time("checkpoint-every")?;
        if checkpoint_every.is_some_and(|every| every.is_zero()) {
            return Err(at("checkpoint-every")("must be more than 0".into()));
        }
        let outage = match (time("fail-at")?, time("recover-at")?) {
            (None, None) => None,
            (Some(from), until) if until.is_none_or(|until| from < until) => {
                Some(Outage { from, until, is_drained: false })
            }
            (Some(_), _) => return Err(at("recover-at")("must be later than fail-at".into())),
            (None, _) => return Err(at("recover-at")("needs a fail-at; for a node that joins late, use 0s".into())),
        };
        let stagger = time("stagger")?;
        if stagger.is_some() && (outage.is_none() || text("replicas").or(text("max-replicas")).is_none()) {
            return Err(at("stagger")("needs replicas and a fail-at".into()));
        }
        let count = |name: &str| text(name).map(|text| parse_replicas(&text)).transpose().map_err(at(name));
        let (replicas, most) = (count("replicas")?, count("max-replicas")?);
        if most.is_some() && most < replicas {
            return Err(at("max-replicas")("must be at least replicas".into()));
        }
        if let Some(name) =
            ["start-up", "scale-down-after"].into_iter().find(|name| text(name).is_some() && most.is_none())
        {
            return Err(at(name)("needs a max-replicas".into()));
        }
        let rent = Rent {
            start_up: time("start-up")?.unwrap_or(Rent::default().start_up),
            scale_down_after: time("scale-down-after")?.unwrap_or(Rent::default().scale_down_after),
        };
        Ok(Annotations {
            pool: most.map(|_| (replicas.unwrap_or(0), rent)),
            price: text("price").map(|text| parse_price(&text)).transpose().map_err(at("price"))?,
            submit_at: time("submit-at")?,
            duration: time("duration")?,
            checkpoint_every,
            replicas: most.or(replicas),
            outage,
            stagger: stagger.unwrap_or_default(),
        })
    }

    pub fn outage_of(&self, copy: Option<u32>) -> Option<Outage> {
        let delay = self.stagger.saturating_mul(copy.unwrap_or(0));
        let delayed = |time: Duration| time.saturating_add(delay);
        self.outage.map(|outage| Outage { from: delayed(outage.from), until: outage.until.map(delayed), ..outage })
    }

    pub fn rent_of(&self, copy: Option<u32>) -> Option<Rent> {
        self.pool.filter(|(reserved, _)| copy >= Some(*reserved)).map(|(_, rent)| rent)
    }

    pub fn copy_count(&self) -> u64 {
        self.replicas.unwrap_or(1).into()
    }

    /// The number of each copy, or one `None` for an object that is not copied.
    pub fn copies(&self) -> impl Iterator<Item = Option<u32>> + use<> {
        let copied = self.replicas.is_some();
        (0..self.replicas.unwrap_or(1)).map(move |number| copied.then_some(number))
    }
}

pub fn at(name: &str) -> impl FnOnce(String) -> FieldError + use<> {
    FieldError::at(format!("metadata.annotations[{PREFIX}{name}]"))
}

fn parse_replicas(text: &str) -> Result<u32, String> {
    let count = text.trim().parse().ok().filter(|count| u64::from(*count) <= limits::REPLICAS);
    count.ok_or_else(|| format!("{text:?} is not a whole number from 0 to the limit of {}", limits::REPLICAS))
}

fn parse_price(text: &str) -> Result<f64, String> {
    let price = text.trim().parse().ok().filter(|price| (0.0..=HIGHEST_PRICE).contains(price));
    price.ok_or_else(|| format!("{text:?} is not the price of a node for an hour; write a plain number, such as 31.5"))
}

/// Whether the object says anything to the simulator.
pub fn are_on(manifest: &Value) -> bool {
    own_keys(&manifest["metadata"]["annotations"]).next().is_some()
}

/// The keys of a map that are meant for the simulator, however they are spelt.
fn own_keys(map: &Value) -> impl Iterator<Item = &str> {
    map.as_object().into_iter().flat_map(|map| map.keys()).map(String::as_str).filter(|key| {
        let key = key.trim().to_ascii_lowercase();
        let (domain, name) = key.split_once('/').unwrap_or((&key, ""));
        let known = OF_WORKLOADS.contains(&name) || OF_NODES.contains(&name);
        domain.starts_with("sim.tutti") || known && (domain.contains("tutti") || domain.starts_with("sim.t"))
    })
}

fn check_keys(manifest: &Value, used_as: Use) -> Result<(), FieldError> {
    let template = &manifest["spec"]["template"]["metadata"];
    for (field, map) in [
        ("metadata", &manifest["metadata"]),
        ("metadata.labels", &manifest["metadata"]["labels"]),
        ("annotations", &manifest["annotations"]),
        ("spec.template.metadata.labels", &template["labels"]),
        ("spec.template.metadata.annotations", &template["annotations"]),
    ] {
        if let Some(key) = own_keys(map).next() {
            let problem = "is not read here; move it to the object's own metadata.annotations";
            return Err(FieldError::at(format!("{field}[{key}]"))(problem.into()));
        }
    }
    let names = match used_as {
        Use::Workload => OF_WORKLOADS,
        Use::Node => OF_NODES,
        Use::Fixture => &[],
    };
    let is_read = |key: &&str| key.strip_prefix(PREFIX).is_some_and(|name| names.contains(&name));
    let Some(key) = own_keys(&manifest["metadata"]["annotations"]).find(|key| !is_read(key)) else { return Ok(()) };
    let problem = match names {
        [] => "this kind takes no annotation of the simulator".into(),
        _ => format!("is unknown; this kind takes {PREFIX} and then one of {}", names.join(", ")),
    };
    Err(FieldError::at(format!("metadata.annotations[{key}]"))(problem))
}
