//! What `tutti explain` says about one workload. It does no I/O.
//!
//! - `target` reads the workload's name as kubectl would.
//! - `namespace` finds its gang (`subject`) and its `state` among its own namespace's objects, and `published` what
//!   the scheduler has said there. That is a whole answer.
//! - `cluster` adds what only the whole cluster tells, for a caller who may read it, and `nodes` which members are
//!   on a node that is down.
//! - `listing` has an entry for each workload of a namespace.
//! - `text` and `json` write the answer.

mod cluster;
mod json;
mod listing;
mod namespace;
mod nodes;
mod published;
mod state;
mod subject;
mod target;
mod text;

pub use cluster::likely_config;
pub use listing::Entry;
pub use namespace::{Namespace, kinds};
pub use published::{Event, PublishedStatus};
pub use target::Target;
pub use text::Section;

use crate::api::{Kind, ObjectKey};
use crate::cache::GangKey;
use crate::model::{Code, Name, Remedy, Resources, Start, Time};

pub struct Answer {
    pub now: Time,
    pub kind: Kind,
    pub key: ObjectKey,
    pub gang: Option<GangKey>,
    /// That of its pods, if any of them or their template was seen.
    pub scheduler: Option<Name>,
    pub state: State,
    /// The state in a sentence or two.
    pub summary: String,
    pub reason: Option<Verdict>,
    pub queue: Option<Place>,
    /// The first of those ahead of it in its queue, and of those that have what it lacks.
    pub ahead: Others,
    pub blockers: Others,
    pub remedies: Vec<Remedy>,
    pub start: Option<Start>,
    pub notes: Vec<String>,
    /// What was left out for lack of rights.
    pub omitted: Vec<String>,
    bound: Vec<nodes::BoundPod>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum State {
    Waiting,
    Starting,
    Running,
    Finished,
    Failed,
    Paused,
    OtherScheduler,
}

pub struct Verdict {
    pub code: Code,
    /// It starts with the code.
    pub message: String,
    /// `None` if it was worked out from the cluster just now.
    pub source: Option<Source>,
}

/// Where the scheduler has published a reason.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Pod,
    PodGroup,
    Event(Time),
    /// The annotation on a suspended workload.
    Workload,
}

#[derive(Default)]
pub struct Place {
    /// With its kind.
    pub queue: String,
    /// From 1.
    pub place: Option<u32>,
    /// It is in line, further back than places are published.
    pub is_far_back: bool,
    pub waiting: Option<u32>,
    pub priority: Option<i32>,
}

#[derive(Default)]
pub struct Others {
    pub first: Vec<Other>,
    pub count: usize,
}

pub struct Other {
    pub kind: Kind,
    pub key: ObjectKey,
    pub queue: Option<String>,
    pub pods: u32,
    pub resources: Resources,
    pub priority: Option<i32>,
    pub since: Option<Time>,
    pub end: Option<Time>,
    /// It doesn't run yet, and room or quota is held for it.
    pub is_held_for: bool,
    pub is_shutting_down: bool,
}

impl Others {
    const SHOWN: usize = 5;

    fn of<T>(all: Vec<T>, describe: impl FnMut(T) -> Option<Other>) -> Others {
        Others { count: all.len(), first: all.into_iter().filter_map(describe).take(Self::SHOWN).collect() }
    }
}
