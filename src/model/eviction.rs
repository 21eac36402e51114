//! Why Tutti takes pods off their nodes, or keeps a Job suspended.

use std::fmt;

use super::Code;

/// Its name is written on the Job or the pod, so that a later scheduler finishes what this one began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EvictionCause {
    Queued,
    Preempted,
    PodsNotReady,
    NoPods,
    TimeUp,
    Drained,
    Overran,
    OverQuota,
    Paused,
    /// It goes by the name of its reason's code.
    RolledBack(Code),
}

impl EvictionCause {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "Queued",
            Self::Preempted => "Preempted",
            Self::PodsNotReady => "PodsNotReady",
            Self::NoPods => "NoPods",
            Self::TimeUp => "TimeUp",
            Self::Drained => "Drained",
            Self::Overran => "Overran",
            Self::OverQuota => "OverQuota",
            Self::Paused => "Paused",
            Self::RolledBack(code) => code.as_str(),
        }
    }

    /// Users can write any name there. One that is unknown only means that the workload waits for Tutti.
    pub fn named(name: &str) -> Self {
        let plain = [
            Self::Preempted,
            Self::PodsNotReady,
            Self::NoPods,
            Self::TimeUp,
            Self::Drained,
            Self::Overran,
            Self::OverQuota,
            Self::Paused,
        ];
        let found = plain.into_iter().find(|cause| cause.as_str() == name);
        found.or_else(|| Code::named(name).map(Self::RolledBack)).unwrap_or(Self::Queued)
    }

    /// Whether the gang had its room, and could not start or go on there.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::RolledBack(_) | Self::PodsNotReady)
    }
}

impl fmt::Display for EvictionCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
