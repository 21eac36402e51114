//! A record of `tutti record` as input. Second 0 is when it began.
//!
//! `objects` has its nodes and queues through time, `work` makes gangs of its workloads, and `history` shows what really
//! happened to those as if it had been played.

mod history;
mod objects;
mod work;

pub use history::recorded_history;

use std::sync::Arc;
use std::time::Duration;

use super::manifests::Manifests;
use super::{Remarks, Source, limits};
use crate::files::InputError;
use crate::model::{Accelerators, Time, count_of};
use crate::record::{Contents, Coverage, Workload};
use crate::units::rough;

pub(super) struct Replay<'a> {
    pub source: Source<'a>,
    contents: Arc<Contents>,
}

impl<'a> Replay<'a> {
    /// Adds its nodes and queues to the manifests, where settings and other files can change them.
    pub fn read(
        source: Source<'a>,
        contents: Arc<Contents>,
        accelerators: &Accelerators,
        manifests: &mut Manifests<'a>,
        remarks: &mut Remarks,
    ) -> Result<Replay<'a>, InputError> {
        let replay = Replay { source, contents };
        replay.add_objects(accelerators, manifests, remarks)?;
        replay.remark(remarks);
        Ok(replay)
    }

    pub fn began(&self) -> Time {
        self.contents.coverage.began
    }

    pub fn length(&self) -> Duration {
        self.contents.coverage.last_seen.since(self.began())
    }

    fn remark(&self, remarks: &mut Remarks) {
        let Contents { coverage, workloads, .. } = &*self.contents;
        let mut warn = |count: usize, one, many, rest: &str| {
            if count > 0 {
                remarks.warn(rest, || {
                    InputError::new(self.source.path, format!("{} {rest}", count_of(count as u64, one, many)))
                });
            }
        };
        let unseen: Duration = coverage.gaps.iter().map(|gap| gap.until.since(gap.since)).sum();
        let missing = format!("{} in all. Work that came and went then is missing", rough(unseen));
        warn(coverage.gaps.len(), "gap lasts", "gaps last", &missing);
        let jobs = || workloads.iter().filter(|workload| !workload.is_background);
        let unstarted = jobs().filter(|workload| workload.runs.is_empty()).count();
        warn(unstarted, "workload", "workloads", "never started. Such work has no duration, and is left out");
        let earlier = jobs().filter(|workload| !workload.runs.is_empty() && !is_replayed(workload, coverage)).count();
        warn(earlier, "workload", "workloads", "had ended before the record began. Such work is left out");
        for (is_meant, remark) in APPROXIMATIONS {
            warn(
                replayed(&self.contents).filter(|workload| is_meant(workload)).count(),
                "workload",
                "workloads",
                remark,
            );
        }
    }
}

type Approximation = (fn(&Workload) -> bool, &'static str);

const APPROXIMATIONS: [Approximation; 4] = [
    (|workload| workload.ended.is_none(), "had not ended. Such work lasts as long as it had run by the record's end"),
    (
        |workload| workload.started.is_none(),
        "held nodes with fewer pods than it needs. Such work is replayed whole, for as many GPU-hours as it held",
    ),
    (
        ran_in_waves,
        "ran its pods one after another. Tutti takes such a workload for a gang, which needs all its pods at once, \
         unless it has the annotation scheduling.tutti.dev/min-members",
    ),
    (
        |workload| workload.ended.is_some() && workload.runs.iter().all(|run| run.lost_since.is_some()),
        "never came back after an eviction. If a replay evicts such work too, it starts again",
    ),
];

fn ran_in_waves(workload: &Workload) -> bool {
    let Some(last) = workload.runs.last().filter(|_| workload.min_members >= workload.pods.max(2)) else {
        return false;
    };
    workload.runs.iter().any(|run| {
        run.template == last.template && run.outcome.as_deref() == Some("Succeeded") && run.ended <= Some(last.started)
    })
}

fn is_replayed(workload: &Workload, coverage: &Coverage) -> bool {
    let is_within = workload.runs.iter().any(|run| run.ends_after(coverage.began));
    let can_be_whole = workload.started.is_some() || u64::from(workload.min_members) <= limits::PODS_PER_GANG;
    is_within && can_be_whole && !workload.is_background
}

/// In the order of their gangs.
fn replayed(contents: &Contents) -> impl Iterator<Item = &Workload> {
    contents.workloads.iter().filter(|workload| is_replayed(workload, &contents.coverage))
}
