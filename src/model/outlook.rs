//! What lies ahead of a waiting gang: its place, its start, and what would bring that forward.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Name, Time, count_of};

/// What the scheduler publishes with a reason. It names no other gang.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outlook {
    pub queue: String,
    /// From 1. `None` beyond [`Outlook::PLACES`].
    pub place: Option<u32>,
    pub start: Start,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remedies: Vec<Remedy>,
}

impl Outlook {
    /// Further back, every start in the queue would be news for thousands of gangs.
    pub const PLACES: usize = 100;
    pub const ANNOTATION: &str = "scheduling.tutti.dev/outlook";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Start {
    /// It waits only for pods that are shutting down.
    Soon,
    At(#[serde(with = "rfc3339")] Time),
    /// It rests on how long work that declares nothing has run before.
    Guess(#[serde(with = "rfc3339")] Time),
    Unknown(NoEstimate),
}

impl Start {
    /// A guess moves with every run that ends, so it is news only when the wait has about doubled or halved.
    pub fn is_about(self, other: Start, now: Time) -> bool {
        const SLACK: Duration = Duration::from_mins(2);
        const SLACK_OF_GUESS: Duration = Duration::from_mins(15);
        let apart = |one: Time, other: Time| one.max(other).since(one.min(other));
        match (self, other) {
            (Start::At(start), Start::At(other)) => apart(start, other) < SLACK,
            (Start::Guess(start), Start::Guess(other)) => {
                apart(start, other) < start.min(other).since(now).max(SLACK_OF_GUESS)
            }
            _ => self == other,
        }
    }
}

/// Why there is no estimate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NoEstimate {
    Undeclared,
    /// It doesn't start even when all has ended that ever does.
    Lasting,
    NeverFits,
    AwaitsNodes,
    NotInLine,
    Hero,
    /// It may wait for room that a hero has, for a time that nobody knows.
    BehindHero,
    TooFar,
    /// The scheduler makes no forecast for a cluster of this size.
    TooLarge,
}

impl fmt::Display for NoEstimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            NoEstimate::Undeclared => {
                "work that runs or is ahead of it declares no runtime, or has outrun it, and too little has ended to guess. \
                 Workloads declare one with scheduling.tutti.dev/max-runtime or activeDeadlineSeconds."
            }
            NoEstimate::Lasting => {
                "it would not start even if every job ended. What is in its way doesn't end by itself, \
                 such as a service, or a node that is out of service."
            }
            NoEstimate::NeverFits => "waiting doesn't help. The gang, its queue or the nodes must change.",
            NoEstimate::AwaitsNodes => "it needs new nodes, and only the autoscaler knows when they come.",
            NoEstimate::NotInLine => "it is not in line until the reason above is resolved.",
            NoEstimate::Hero => "its HeroPolicy has no date for it. An administrator sees more with `tutti hero plan`.",
            NoEstimate::TooFar => "Tutti has not looked that far ahead.",
            NoEstimate::BehindHero => {
                "a hero has or gathers room, and it is not known for how long: it declares no runtime, has no date, \
                 or another hero follows it. An administrator sees more with `tutti hero plan`."
            }
            NoEstimate::TooLarge => {
                "with so many nodes and pods, Tutti publishes none. `tutti explain` works one out for someone who may \
                 list the whole cluster."
            }
        })
    }
}

/// A change under which a trial has started the gang.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all_fields = "camelCase")]
pub enum Remedy {
    /// `pods` and `of` count the role, if there is one. Unless it `starts_now`, it only stops being `NeverFits`.
    FewerPods {
        pods: u32,
        of: u32,
        role: Option<Name>,
        starts_now: bool,
    },
    /// Without a level `to`, the rule becomes a preference.
    LooserTopology {
        from: String,
        to: Option<String>,
    },
    /// With `nodes`, neither would do alone.
    MoreQuota {
        queue: String,
        quota: Vec<ExtraQuota>,
        nodes: Option<ExtraNodes>,
        with_those_ahead: bool,
    },
    MoreNodes {
        nodes: ExtraNodes,
        /// In the trial, other gangs started first.
        with_those_ahead: bool,
    },
    /// Unless it `starts_now`, it only gets the first place in its queue.
    HigherPriority {
        priority: i32,
        starts_now: bool,
        /// Whether other gangs would be evicted for it.
        preempts: bool,
    },
    DeclareRuntime {
        runtime: String,
    },
    Preemptible,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExtraQuota {
    pub resource: Name,
    pub flavor: Option<Name>,
    /// A Kubernetes quantity.
    pub amount: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExtraNodes {
    pub count: u32,
    /// The node whose size, labels and taints they have.
    pub like: Name,
    pub size: String,
}

impl fmt::Display for ExtraNodes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} like {} ({})", count_of(self.count, "more node", "more nodes"), self.like, self.size)
    }
}

impl fmt::Display for ExtraQuota {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} more {}", self.amount, self.resource)?;
        self.flavor.iter().try_for_each(|flavor| write!(f, " of flavor {flavor}"))
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Remedy::FewerPods { pods, of, role, starts_now } => {
                let role = role.as_ref().map(|role| format!("{role} ")).unwrap_or_default();
                let pods = count_of(*pods, &format!("{role}pod"), &format!("{role}pods"));
                let then = if *starts_now { "start now" } else { "fit, and wait for its turn" };
                write!(f, "With {pods} instead of {of}, it would {then}.")
            }
            Remedy::LooserTopology { from, to: Some(to) } => {
                write!(f, "With its topology rule widened from {from} to {to}, it would start now.")
            }
            Remedy::LooserTopology { from, to: None } => {
                write!(f, "With {from} preferred instead of required, it would start now.")
            }
            Remedy::MoreQuota { queue, quota, nodes, with_those_ahead } => {
                let quota = quota.iter().map(ExtraQuota::to_string).collect::<Vec<_>>().join(" and ");
                let nodes = nodes.as_ref().map(|nodes| format!(", and {nodes}")).unwrap_or_default();
                write!(
                    f,
                    "With {quota} in the quota of {queue}{nodes}, it would start now.{}",
                    share(*with_those_ahead)
                )
            }
            Remedy::MoreNodes { nodes, with_those_ahead } => {
                write!(f, "With {nodes}, it would start now.{}", share(*with_those_ahead))
            }
            Remedy::HigherPriority { priority, starts_now: false, .. } => {
                write!(f, "With priority {priority}, it would be first in its queue.")
            }
            Remedy::HigherPriority { priority, preempts, .. } => {
                let how = if *preempts { ", by preempting other work" } else { "" };
                write!(f, "With priority {priority}, it would start now{how}.")
            }
            Remedy::DeclareRuntime { runtime } => {
                write!(
                    f,
                    "With the annotation scheduling.tutti.dev/max-runtime: {runtime} or less, it would start now."
                )
            }
            Remedy::Preemptible => {
                f.write_str("With the annotation scheduling.tutti.dev/preemptible: \"true\", it would start now.")
            }
        }
    }
}

/// The reason counts what the gang alone lacks, so a larger number needs a word.
fn share(with_those_ahead: bool) -> &'static str {
    if with_those_ahead { " That includes what the gangs ahead of it, in any queue, would take first." } else { "" }
}

mod rfc3339 {
    use jiff::Timestamp;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Time;

    pub fn serialize<S: Serializer>(time: &Time, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&Timestamp::from_second(time.seconds()).unwrap_or(Timestamp::MAX))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Time, D::Error> {
        let time: Timestamp = String::deserialize(deserializer)?.parse().map_err(D::Error::custom)?;
        Ok(Time(time.as_millisecond()))
    }
}
