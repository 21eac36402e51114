//! What a queue's status should say, in its own project's fields.

use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::api::{Observed, parse_time};
use crate::model::{Amount, CPU, IndexMap, MEMORY, Name, QueueKind, Time, format_amount, format_time};
use crate::scheduler::{GangCounts, Health, LocalQueueReport, QueueReport};
use crate::status::writes::clip;

/// Well within what upstream's schema takes.
const MAX_MESSAGE_BYTES: usize = 4096;
const HERO_DONOR: &str = "HeroDonor";
pub const QUOTA_TAKEN: &str = "QuotaTaken";

/// The fields that Tutti keeps. One that must be absent is `null`. `taken` says what heroes have of its quota.
pub fn of_queue(report: &QueueReport, taken: Option<&str>, observed: &Observed, now: Time) -> Value {
    let share = report.weighted_share.map(|share| json!({"weightedShare": share}));
    match report.key.kind {
        QueueKind::Volcano => of_volcano(report, observed),
        QueueKind::Cohort => json!({"fairSharing": share}),
        QueueKind::ClusterQueue | QueueKind::BuiltIn => {
            let usage = by_flavor(report.lines.iter().map(|line| {
                let [total, borrowed] = [line.used, line.borrowed].map(|amount| format_amount(&line.resource, amount));
                (&line.flavor, json!({"name": line.resource, "total": total, "borrowed": borrowed}))
            }));
            let mut status = of_kueue(&report.health, report.gangs, taken, observed, now);
            status["flavorsReservation"] = usage.clone();
            status["flavorsUsage"] = usage;
            status["fairSharing"] = json!(share);
            status
        }
    }
}

pub fn of_local_queue(report: &LocalQueueReport, observed: &Observed, now: Time) -> Value {
    let lines = report.used.iter();
    let usage = by_flavor(
        lines.map(|(flavor, name, used)| (flavor, json!({"name": name, "total": format_amount(name, *used)}))),
    );
    let mut status = of_kueue(&report.health, report.gangs, None, observed, now);
    if let Some(consumed) = &report.consumed {
        status["fairSharing"] = fair_sharing(consumed, observed, now);
    }
    status["flavorsReservation"] = usage.clone();
    status[if observed.api_version.ends_with("/v1beta1") { "flavorUsage" } else { "flavorsUsage" }] = usage;
    status
}

/// Usage changes all the time, so it is written only as often as Kueue samples it by default.
fn fair_sharing(consumed: &[(Name, Amount)], observed: &Observed, now: Time) -> Value {
    const SAMPLING_INTERVAL: Duration = Duration::from_mins(5);
    let old = &observed.status["fairSharing"];
    let last_update = old["admissionFairSharingStatus"]["lastUpdate"].as_str().and_then(|text| parse_time(text).ok());
    if last_update.is_some_and(|at| at <= now && now < at + SAMPLING_INTERVAL) {
        return old.clone();
    }
    let resources: Map<_, _> =
        consumed.iter().map(|(name, amount)| (name.to_string(), format!("{amount}m").into())).collect();
    json!({"weightedShare": 0, "admissionFairSharingStatus": {"consumedResources": resources, "lastUpdate": format_time(now)}})
}

/// Kueue reserves quota before its admission checks pass. Tutti has none, so the two counts are one.
fn of_kueue(health: &Health, gangs: GangCounts, taken: Option<&str>, observed: &Observed, now: Time) -> Value {
    let admitted = gangs.starting.saturating_add(gangs.running);
    json!({
        "pendingWorkloads": gangs.pending,
        "reservingWorkloads": admitted,
        "admittedWorkloads": admitted,
        "conditions": conditions(health, taken, observed, now),
    })
}

fn by_flavor<'a>(lines: impl Iterator<Item = (&'a Name, Value)>) -> Value {
    let mut flavors: IndexMap<&Name, Vec<Value>> = IndexMap::default();
    for (flavor, line) in lines {
        flavors.entry(flavor).or_default().push(line);
    }
    if flavors.is_empty() {
        return Value::Null;
    }
    flavors.into_iter().map(|(name, resources)| json!({"name": name, "resources": resources})).collect()
}

/// Conditions of other types are not Tutti's, and stay.
fn conditions(health: &Health, taken: Option<&str>, observed: &Observed, now: Time) -> Vec<Value> {
    let mut conditions = observed.status["conditions"].as_array().cloned().unwrap_or_default();
    conditions.retain(|condition| condition["type"] != HERO_DONOR || taken.is_some());
    let active = ("Active", if health.active { "True" } else { "False" }, health.reason, health.message.as_str());
    let donor = taken.map(|message| (HERO_DONOR, "True", QUOTA_TAKEN, message));
    for (r#type, status, reason, message) in [active].into_iter().chain(donor) {
        let place = conditions.iter().position(|condition| condition["type"] == r#type);
        let unchanged = place.map(|place| &conditions[place]).filter(|old| old["status"] == status);
        let since = unchanged.and_then(|old| old["lastTransitionTime"].as_str());
        let condition = json!({
            "type": r#type,
            "status": status,
            "reason": reason,
            "message": clip(message, MAX_MESSAGE_BYTES),
            "observedGeneration": observed.generation,
            "lastTransitionTime": since.map_or_else(|| format_time(now), str::to_owned),
        });
        match place {
            Some(place) => conditions[place] = condition,
            None => conditions.push(condition),
        }
    }
    conditions
}

fn of_volcano(report: &QueueReport, observed: &Observed) -> Value {
    let used = report.lines.iter().filter(|line| line.used > 0).map(|line| (line.resource.as_str(), line.used));
    // Volcano writes these two also when they are zero, and its dashboards expect them.
    let amounts = [(CPU, Amount::default()), (MEMORY, 0)].into_iter().chain(used);
    let allocated: Map<_, _> =
        amounts.map(|(name, amount)| (name.into(), format_amount(name, amount).into())).collect();
    let GangCounts { pending, starting, running } = report.gangs;
    let mut status = json!({"allocated": allocated, "pending": pending, "inqueue": starting, "running": running});
    // The state is how an administrator closes a queue, so it is only ever filled in.
    if observed.status["state"].as_str().is_none_or(str::is_empty) {
        status["state"] = "Open".into();
    }
    status
}

/// The merge patch that gives `old` these fields, or `None` if it has them. Its other fields are left alone.
pub fn patch(old: &Value, fields: &Value) -> Option<Value> {
    let differing = fields.as_object()?.iter().filter(|(name, new)| old[name.as_str()] != **new);
    let patch: Map<_, _> = differing.map(|(name, new)| (name.clone(), replacing(&old[name], new))).collect();
    (!patch.is_empty()).then_some(Value::Object(patch))
}

/// A map is merged, so the keys that are to go must be named.
fn replacing(old: &Value, new: &Value) -> Value {
    let (Some(old), Some(new)) = (old.as_object(), new.as_object()) else { return new.clone() };
    Value::Object(old.keys().map(|key| (key.clone(), Value::Null)).chain(new.clone()).collect())
}
