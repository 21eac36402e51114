//! What a Job allows: fewer pods than it asks for, and the loss of some.

use serde::Deserialize;

use super::Job;
use super::meta::Metadata;
use super::terms::{invalid, parse_bool, parse_count};
use crate::model::{Name, Reason};

/// Those of a container that SIGKILL or SIGTERM ended.
const EVICTION_EXIT_CODES: [i32; 2] = [137, 143];

impl Job {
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

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct FailurePolicy {
    rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    action: Name,
    on_exit_codes: Option<ExitCodes>,
    on_pod_conditions: Option<Vec<Pattern>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ExitCodes {
    operator: Name,
    values: Vec<i32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pattern {
    r#type: Name,
    status: Name,
}

impl FailurePolicy {
    /// The first rule that matches decides, so one on exit codes may catch an evicted pod before the one meant for it.
    pub fn ignores_disruption(&self) -> bool {
        let is_eviction = |own: &Pattern| own.r#type == "DisruptionTarget" && matches!(&*own.status, "" | "True");
        let may_match = |codes: &ExitCodes| {
            EVICTION_EXIT_CODES.iter().any(|code| codes.values.contains(code) == (codes.operator == "In"))
        };
        let decides = |rule: &&Rule| {
            rule.on_pod_conditions.iter().flatten().any(is_eviction)
                || rule.action != "Ignore" && rule.on_exit_codes.as_ref().is_some_and(may_match)
        };
        self.rules.iter().find(decides).is_some_and(|rule| rule.action == "Ignore")
    }
}
