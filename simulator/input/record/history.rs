//! What really happened, in the form that a played run has.

use std::collections::BTreeMap;
use std::time::Duration;

use super::replayed;
use crate::model::{HashMap, Name, Time};
use crate::record::{Contents, Workload};
use crate::simulator::history::{Chronicle, History, Record, State, Stay};
use crate::simulator::scenario::Scenario;

/// The scenario is that of the record alone.
pub fn recorded_history<'a>(scenario: &'a Scenario, contents: &Contents) -> History<'a> {
    let nodes: HashMap<&Name, u32> = scenario.nodes.iter().map(|plan| &plan.node.name).zip(0..).collect();
    let mut chronicle = Chronicle::default();
    let records: Vec<Record> =
        replayed(contents).map(|workload| record_of(workload, contents, &nodes, &mut chronicle)).collect();
    let ends =
        records.iter().filter_map(|record| if let Some(State::Finished(at)) = record.state { Some(at) } else { None });
    let end = ends.chain(chronicle.unexplained.iter().map(|(_, until)| *until)).max().unwrap_or_default();
    History {
        scenario,
        records,
        heroes: BTreeMap::new(),
        rentals: Vec::new(),
        end,
        reasons_are_sampled: false,
        chronicle,
    }
}

fn record_of(
    workload: &Workload,
    contents: &Contents,
    nodes: &HashMap<&Name, u32>,
    chronicle: &mut Chronicle,
) -> Record {
    let (began, last_seen) = (contents.coverage.began, contents.coverage.last_seen);
    let at = |time: Time| time.since(began);
    let submitted = at(workload.submitted);
    // A gang that never had its minimum waited for as long as it was there.
    let started = at(workload.started.or(workload.ended).unwrap_or(last_seen)).max(submitted);
    let mut record = Record::default();
    record.queue = Some(workload.named_queue.clone());
    record.whole_at = Some(Box::new(started));
    let mut finished = started;
    for run in workload.runs.iter().filter(|run| run.ends_after(began)) {
        let (start, end) = (at(run.started), at(run.ended.unwrap_or(last_seen)));
        finished = finished.max(end);
        // Its Node can have been deleted before the record began.
        let Some(&node) = nodes.get(&run.node) else { continue };
        if let Some(lost_since) = run.lost_since {
            record.lost_gpu_hours += run.gpus * end.saturating_sub(at(lost_since)).as_secs_f64() / 3600.0;
            chronicle.evictions.push((end, node as usize));
        }
        record.stays.push(Stay {
            pod: run.pod.clone(),
            role: Name::default(),
            node,
            gpus: run.gpus as f32,
            start,
            end: Some(end),
        });
    }

    let mut waits = vec![(submitted, started)];
    for eviction in workload.evictions.iter().filter(|eviction| eviction.time > began) {
        record.restarts += 1;
        record.preemptions += u32::from(matches!(eviction.cause.as_str(), "Preempted" | "Suspended"));
        let next = workload.runs.get(workload.runs.partition_point(|run| run.started < eviction.time));
        let waited_until = waits.last().map_or(Duration::ZERO, |(_, until)| *until);
        let back = next.map(|run| run.started).or(workload.ended).unwrap_or(last_seen);
        waits.push((at(eviction.time).max(waited_until), at(back).max(waited_until)));
    }
    for (from, until) in waits {
        record.waited_for.add(None, until.saturating_sub(from).as_millis() as u64);
        chronicle.unexplained.push((from, until));
    }
    record.state = Some(State::Finished(finished));
    record
}
