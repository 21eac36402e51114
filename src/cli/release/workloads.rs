//! Resumes the workloads that carry Tutti's mark. One that its user has paused has none.

use super::retry::{persist, side_by_side};
use super::{Options, first_of};
use crate::api::{Body, GangGrouping, Kind, Meta, NODE_SELECTOR, Object, decode};
use crate::binder::carry_out;
use crate::client::Client;
use crate::command::{Failure, look, print};
use crate::model::{EvictionCause, count_of, natural_order, printable};
use crate::scheduler::{Action, JobChange, Outcome};

#[derive(Clone)]
struct Marked {
    kind: Kind,
    meta: Meta,
    why: EvictionCause,
    /// If it isn't, its mark must still go, or a later pause would be taken for Tutti's.
    is_suspended: bool,
}

fn marked(object: Object) -> Option<Marked> {
    let kind = object.kind();
    let Body::Workload(job) = object.body else { return None };
    let why = job.suspended_for.filter(|_| !(job.finished || job.terms.paused && job.suspended))?;
    Some(Marked { kind, meta: object.meta, why, is_suspended: job.suspended })
}

pub async fn resume_all(client: &Client, options: &Options) -> Result<(), Failure> {
    let mut found = Vec::new();
    let Options { namespaces, all, dry_run, .. } = options;
    let kinds = Vec::from_iter(Kind::workloads().filter(|kind| kind.runs_as().grouping() == Some(GangGrouping::Gang)));
    look::list(client, &kinds, "jobs, jobsets and trainjobs", |object| found.extend(marked(object))).await?;
    found.retain(|marked| namespaces.is_empty() || namespaces.iter().any(|name| *name == marked.meta.key.namespace));
    found.sort_by(|a, b| natural_order(&a.meta.key.to_string(), &b.meta.key.to_string()).then(a.kind.cmp(&b.kind)));
    if found.is_empty() {
        return print(if namespaces.is_empty() { b"" } else { b"Tutti has suspended nothing there.\n" });
    }
    let (kept, due): (Vec<_>, Vec<_>) =
        found.into_iter().partition(|marked| marked.why == EvictionCause::TimeUp && marked.is_suspended && !all);
    let mut resumed = 0;
    let mut failures = Vec::new();
    let dry_run = *dry_run;
    let work = |marked: Marked| {
        let client = client.clone();
        async move { if dry_run { Ok(true) } else { persist(|| resume(&client, &marked)).await } }
    };
    side_by_side(&due, work, |marked, result| {
        let name = format!("{} {}", marked.kind.name(), marked.meta.key);
        let line = match result {
            Ok(is_done) => {
                resumed += usize::from(is_done && marked.is_suspended);
                format!("{name}: {}", verdict(marked, is_done, dry_run))
            }
            Err(problem) => {
                failures.push(format!("{}: {problem}", printable(&name)));
                return Ok(());
            }
        };
        print(format!("{}\n", printable(&line)).as_bytes())
    })
    .await?;
    print(summary(resumed, kept.len(), dry_run).as_bytes())?;
    first_of(&failures, workloads)
}

/// Says whether it is free of the mark now. It is not if it is gone, or has been paused for another reason.
async fn resume(client: &Client, listed: &Marked) -> Result<bool, Outcome> {
    let fresh = match client.read(&listed.kind.object_path(&listed.meta.key)).await {
        Err(Outcome::Stale) => return Ok(false),
        fresh => fresh?,
    };
    let object = decode(listed.kind, &fresh.to_string())
        .map_err(|bad| *bad)
        .or_else(|bad| bad.body.map(|body| Object { meta: bad.meta, body }).ok_or(bad.error));
    let now = marked(object.map_err(|error| Outcome::Refused(error.to_string()))?);
    let Some(Marked { kind, meta: job, .. }) =
        now.filter(|now| now.meta.uid == listed.meta.uid && now.why == listed.why)
    else {
        // An earlier try may have landed though its answer was lost.
        return Ok(fresh["metadata"]["uid"] == *listed.meta.uid && !listed.kind.is_suspended(&fresh));
    };
    // What Tutti has added to its templates would keep it to one flavor.
    if kind.is_suspended(&fresh) && fresh["spec"].to_string().contains(&format!("\"{NODE_SELECTOR}\"")) {
        let action = Action::SetNodeSelectors { kind, job: job.clone(), selectors: Default::default() };
        match carry_out(client, &action, look::now()).await {
            // The next try has the new version.
            Outcome::Done => return Err(Outcome::Stale),
            Outcome::Refused(_) => {}
            outcome => return Err(outcome),
        }
    }
    match carry_out(client, &Action::Resume { kind, job, change: JobChange::default() }, look::now()).await {
        Outcome::Done => Ok(true),
        outcome => Err(outcome),
    }
}

fn verdict(Marked { why, is_suspended, .. }: &Marked, is_done: bool, dry_run: bool) -> String {
    match (is_done, is_suspended, dry_run) {
        (false, ..) => "left alone, since it has just changed".into(),
        (true, true, false) => format!("resumed ({why})"),
        (true, true, true) => format!("would be resumed ({why})"),
        (true, false, false) => "was not suspended, and lost Tutti's mark".into(),
        (true, false, true) => "is not suspended, and would lose Tutti's mark".into(),
    }
}

fn summary(resumed: usize, kept: usize, dry_run: bool) -> String {
    let mut text = if dry_run {
        format!("{} would be resumed. Nothing was changed.", workloads(resumed))
    } else {
        format!("Resumed {}.", workloads(resumed))
    };
    if resumed > 0 {
        text += " Pods keep their schedulerName, and start only if a scheduler answers to it.";
    }
    if kept > 0 {
        text += &format!(" Only --all resumes the {} whose running time is used up.", workloads(kept));
    }
    text + "\n"
}

fn workloads(count: usize) -> String {
    count_of(count as u64, "workload", "workloads")
}
