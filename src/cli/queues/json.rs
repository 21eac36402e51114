//! `-o json`. Amounts are Kubernetes quantities, and what is not set is `null`.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::{Branch, View, Waiter};
use crate::cli::format::{queue_json, write_json};
use crate::model::{Cut, QuotaLine, format_amount, format_time};
use crate::scheduler::{GangCounts, Health, LocalQueueReport};
use crate::status::Donation;

pub fn write(out: &mut impl Write, view: &View) -> io::Result<()> {
    let all = json!({
        "queues": view.queues.iter().map(|branch| queue(branch, view)).collect::<Value>(),
        "localQueues": view.local_queues.iter().map(local_queue).collect::<Value>(),
        "waiting": view.waiting.iter().map(waiting).collect::<Value>(),
    });
    write_json(out, &all)
}

fn state(health: &Health) -> Value {
    json!({"active": health.active, "reason": health.reason, "message": health.message})
}

fn gangs(GangCounts { pending, starting, running }: GangCounts) -> Value {
    json!({"waiting": pending, "starting": starting, "running": running})
}

fn queue(Branch { report, .. }: &Branch, view: &View) -> Value {
    let donations = view.donations.get(&report.key).into_iter().flatten();
    json!({
        "kind": report.key.kind.as_str(),
        "name": report.key.name,
        "parent": report.parent.as_ref().map(queue_json),
        "state": state(&report.health),
        "gangs": gangs(report.gangs),
        "weightedShare": report.weighted_share,
        "quota": report.lines.iter().map(line).collect::<Value>(),
        "takenByHeroes": donations.map(donation).collect::<Value>(),
    })
}

fn donation(Donation { policy, cuts, until }: &Donation) -> Value {
    let line = |Cut { flavor, resource, amount, floor, .. }: &Cut| {
        json!({
            "flavor": Some(flavor).filter(|flavor| !flavor.is_empty()),
            "resource": resource,
            "amount": format_amount(resource, *amount),
            "floor": (*floor > 0).then(|| format_amount(resource, *floor)),
        })
    };
    json!({"policy": policy, "until": until.map(format_time), "quota": cuts.iter().map(line).collect::<Value>()})
}

fn line(line: &QuotaLine) -> Value {
    let amount = |amount| format_amount(&line.resource, amount);
    json!({
        "flavor": Some(&line.flavor).filter(|flavor| !flavor.is_empty()),
        "resource": line.resource,
        "nominal": line.nominal.map(amount),
        "limit": line.limit.map(amount),
        "used": amount(line.used),
        "borrowed": amount(line.borrowed),
    })
}

fn local_queue(report: &LocalQueueReport) -> Value {
    let used = report.used.iter();
    let used = used
        .map(|(flavor, name, used)| json!({"flavor": flavor, "resource": name, "used": format_amount(name, *used)}));
    json!({
        "namespace": report.key.namespace,
        "name": report.key.name,
        "clusterQueue": report.cluster_queue,
        "state": state(&report.health),
        "gangs": gangs(report.gangs),
        "usage": used.collect::<Value>(),
    })
}

fn waiting(Waiter { gang, bound, reason }: &Waiter) -> Value {
    json!({
        "kind": gang.key.kind.name(),
        "namespace": gang.key.key.namespace,
        "name": gang.key.key.name,
        "queue": gang.queue.as_ref().map(queue_json),
        "priority": gang.priority,
        "pods": gang.pods,
        "boundPods": bound,
        "createdAt": (gang.created.0 > 0).then(|| format_time(gang.created)),
        "reason": reason.as_ref().map(|reason| json!({"code": reason.code.as_str(), "message": reason.to_string()})),
    })
}
