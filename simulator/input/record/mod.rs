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
use super::{Remarks, Source};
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
        let unstarted = jobs().filter(|workload| workload.started.is_none()).count();
        warn(unstarted, "workload", "workloads", "never started. Such work has no duration, and is left out");
        let earlier = jobs().filter(|workload| workload.started.is_some() && !is_replayed(workload, coverage)).count();
        warn(earlier, "workload", "workloads", "had ended before the record began. Such work is left out");
        let unfinished = replayed(&self.contents).filter(|workload| workload.ended.is_none()).count();
        warn(
            unfinished,
            "workload",
            "workloads",
            "had not ended. Such work lasts as long as it had run by the record's end",
        );
    }
}

fn is_replayed(workload: &Workload, coverage: &Coverage) -> bool {
    let is_within = workload.runs.iter().any(|run| run.ended.is_none_or(|ended| ended > coverage.began));
    is_within && workload.started.is_some() && !workload.is_background
}

/// In the order of their gangs.
fn replayed(contents: &Contents) -> impl Iterator<Item = &Workload> {
    contents.workloads.iter().filter(|workload| is_replayed(workload, &contents.coverage))
}
