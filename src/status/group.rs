//! What a PodGroup's status should say, by its own project's rules.

use crate::api::{Dialect, GroupCondition, GroupStatus, PodGroup};
use crate::cache::{Gang, Readiness, Stage};
use crate::messages::Reason;
use crate::model::{Code, Time, format_time};

const STARTED: &str = "MinimumBound";
const BOUND: &str = "The gang's minimum has been bound.";

pub fn desired_status(
    gang: &Gang,
    group: &PodGroup,
    readiness: &Readiness,
    reason: Option<&Reason>,
    now: Time,
) -> GroupStatus {
    // The record of a finished run outlives its pods.
    if gang.members.is_empty() && matches!(group.status.phase.as_str(), "Completed" | "Finished" | "Failed") {
        return group.status.clone();
    }
    let mut status = GroupStatus {
        running: gang.running,
        succeeded: gang.succeeded(),
        failed: gang.tally[Stage::Failed],
        ..GroupStatus::default()
    };
    match group.dialect {
        Dialect::Native => return native_status(gang, group, readiness, reason, now),
        Dialect::Volcano => {
            status.phase = volcano_phase(gang, readiness, reason).into();
            let is_over = status.phase == "Completed";
            status.conditions = conditions(gang, group, readiness, reason.filter(|_| !is_over), now);
        }
        Dialect::Coscheduling => status.phase = coscheduling_phase(gang, group, readiness, &status).into(),
    }
    status
}

/// It has one condition, which stays true once it is. A group without pods may be another scheduler's.
fn native_status(
    gang: &Gang,
    group: &PodGroup,
    readiness: &Readiness,
    reason: Option<&Reason>,
    now: Time,
) -> GroupStatus {
    let r#type =
        if group.api_version.ends_with("v1alpha2") { "PodGroupScheduled" } else { "PodGroupInitiallyScheduled" };
    let mut status = group.status.clone();
    let old = status.conditions.iter().position(|condition| condition.r#type == r#type);
    let (holds, reason, message) = match reason {
        _ if gang.members.is_empty() || old.is_some_and(|old| status.conditions[old].status == "True") => {
            return status;
        }
        _ if readiness.has_min_members => ("True", "Scheduled", BOUND.to_owned()),
        Some(reason) => ("False", "Unschedulable", reason.to_string()),
        None => return status,
    };
    let since = old.map(|old| &status.conditions[old]).filter(|old| old.status == holds);
    let condition = GroupCondition {
        r#type: r#type.into(),
        status: holds.into(),
        reason: reason.into(),
        message,
        last_transition_time: since
            .map_or_else(|| Some(format_time(now).into()), |old| old.last_transition_time.clone()),
        observed_generation: Some(group.generation).filter(|generation| *generation > 0),
        transition_id: None,
    };
    match old {
        Some(old) => status.conditions[old] = condition,
        None => status.conditions.push(condition),
    }
    status
}

fn volcano_phase(gang: &Gang, readiness: &Readiness, reason: Option<&Reason>) -> &'static str {
    let live = gang.unbound() + gang.bound();
    let enough_ended = gang.succeeded().saturating_add(gang.tally[Stage::Failed]) >= readiness.size;
    if gang.outcome().is_some() || !gang.is_set() && enough_ended && live == 0 {
        "Completed"
    } else if readiness.has_min_members {
        "Running"
    } else if gang.running > 0 && !readiness.missing.is_met() {
        "Unknown"
    } else if reason
        .is_some_and(|reason| reason.code < Code::WaitingForPods || gang.members.is_empty() && keeps_out(reason))
    {
        "Pending"
    } else {
        "Inqueue"
    }
}

/// Whether a PodGroup that has no pods, and this reason, should not get any yet.
pub fn keeps_out(reason: &Reason) -> bool {
    reason.code != Code::WaitingForPods && !reason.code.is_backoff()
}

fn coscheduling_phase<'a>(gang: &Gang, group: &'a PodGroup, readiness: &Readiness, counts: &GroupStatus) -> &'a str {
    let GroupStatus { running, succeeded, failed, .. } = *counts;
    match group.status.phase.as_str() {
        last @ ("Finished" | "Failed") => last,
        _ if gang.outcome() == Some(true) => "Finished",
        _ if gang.outcome() == Some(false) => "Failed",
        _ if gang.is_set() && readiness.has_min_members => "Running",
        _ if gang.is_set() && gang.unbound() > 0 => "Scheduling",
        _ if gang.is_set() => "Pending",
        _ if succeeded >= readiness.size => "Finished",
        _ if failed > 0 && running + succeeded + failed >= readiness.size => "Failed",
        _ if running + succeeded >= readiness.size => "Running",
        _ if gang.members.len() >= readiness.size as usize => "Scheduling",
        _ => "Pending",
    }
}

/// Volcano lets `Unschedulable` and `Scheduled` stand together. Here only the one that is true now is kept.
fn conditions(
    gang: &Gang,
    group: &PodGroup,
    readiness: &Readiness,
    reason: Option<&Reason>,
    now: Time,
) -> Vec<GroupCondition> {
    let mut conditions = group.status.conditions.clone();
    if gang.members.is_empty() && !reason.is_some_and(keeps_out) {
        // It may be another scheduler's, so nothing but Tutti's own words is taken away.
        conditions.retain(|old| old.reason != STARTED && Code::of_message(&old.message).is_none());
        return conditions;
    }
    let current = match reason {
        Some(reason) => Some(("Unschedulable", reason.code.as_str(), reason.to_string())),
        None => readiness.has_min_members.then(|| ("Scheduled", STARTED, BOUND.to_owned())),
    };
    conditions.retain(|old| old.r#type != "Unschedulable" && old.r#type != "Scheduled");
    conditions.extend(current.map(|(r#type, reason, message)| {
        let old = group.status.conditions.iter().find(|old| old.r#type == r#type && old.reason == reason);
        GroupCondition {
            r#type: r#type.into(),
            status: "True".into(),
            reason: reason.into(),
            message,
            last_transition_time: old
                .map_or_else(|| Some(format_time(now).into()), |old| old.last_transition_time.clone()),
            ..GroupCondition::default()
        }
    }));
    conditions
}
