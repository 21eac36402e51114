//! `-o json`: each policy's status as it would be, with no list cut short.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::View;
use crate::cli::format::{queue_json, write_json};
use crate::model::format_time;
use crate::scheduler::{HeroPreview, Stranded};

pub fn write(out: &mut impl Write, view: &View) -> io::Result<()> {
    let policies: Value = view.previews.iter().map(policy).collect();
    write_json(out, &json!({"at": format_time(view.at), "policies": policies}))
}

fn policy(HeroPreview { policy, queue, status, cannot_fit, .. }: &HeroPreview) -> Value {
    json!({
        "name": policy,
        "queue": queue.as_ref().map(queue_json),
        "phase": status.phase,
        "message": status.message,
        "plan": status.plan,
        "cannotFit": cannot_fit.iter().map(stranded).collect::<Value>(),
    })
}

fn stranded(Stranded { gang, queue, pods, why }: &Stranded) -> Value {
    json!({
        "kind": gang.kind.name(),
        "namespace": gang.key.namespace,
        "name": gang.key.name,
        "queue": queue_json(queue),
        "pods": pods,
        "why": why,
    })
}
