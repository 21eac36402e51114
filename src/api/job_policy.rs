//! How few pods a Job can do with.

use super::Job;
use super::meta::Metadata;
use super::terms::{invalid, parse_bool, parse_count};
use crate::messages::Reason;

impl Job {
    /// Pods that run in waves, or that fail and are retried one by one, don't need each other.
    pub(super) fn read_min_members(&mut self, metadata: &Metadata, retries_by_index: bool) -> Result<(), Reason> {
        if self.member.is_some() {
            return Ok(());
        }
        let original = self.admission.unwrap_or_default();
        let parallelism = original.parallelism.unwrap_or(self.parallelism);
        let runs_in_waves = original.completions.or(self.completions) > Some(parallelism);
        self.min_members = self.min_members.or((runs_in_waves || retries_by_index).then_some(1));
        if let Some(text) = &metadata.annotations.min_members {
            let problem = format!(
                "the annotation scheduling.tutti.dev/min-members is {text:?}, and must be a whole number from 1. Correct it."
            );
            self.min_members = Some(parse_count(text).ok_or_else(|| Reason::invalid(problem))?);
        }
        Ok(())
    }
    pub(super) fn read_partial_admission(&mut self, metadata: &Metadata) -> Result<(), Reason> {
        let original = self.admission.unwrap_or_default();
        let parallelism = original.parallelism.unwrap_or(self.parallelism);
        let completions = original.completions.or(self.completions);
        if let Some(text) = &metadata.annotations.completions_follow {
            let refuse = |problem| invalid("annotation", "job-completions-equal-parallelism", problem);
            let follows = parse_bool(text).ok_or_else(|| refuse("must be \"true\" or \"false\""))?;
            self.completions_follow = follows && self.indexed && completions == Some(parallelism);
            // As in Kueue, a Job is not checked again when it is resized later.
            if follows && !self.completions_follow && !self.has_run {
                return Err(refuse("needs an Indexed Job whose completions equal its parallelism"));
            }
        }
        if let Some(text) = &metadata.annotations.min_parallelism {
            let count = parallelism.min(completions.unwrap_or(u32::MAX));
            let Some(least) = parse_count(text).filter(|least| *least < count || self.has_run) else {
                let problem =
                    format!("is {text:?}, and must be a whole number from 1 and below the pod count of {count}");
                return Err(invalid("annotation", "job-min-parallelism", &problem));
            };
            self.min_parallelism = (least < count).then_some(least);
        }
        Ok(())
    }
}
