//! Where a gang's minimum is in its life, and every way in which that changes.

use crate::cache::{Cache, Gang, Readiness, Stage, was_left_half_bound};
use crate::model::Time;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GangPhase {
    /// No bind has gone out for its minimum, so dropping its placement costs nothing.
    #[default]
    Pending,
    /// Binds have gone out. The gang is completed or rolled back.
    Binding,
    /// Its minimum is bound. Elastic members come and go.
    Running,
    /// It has lost members, and room is held for their replacements.
    Recovering,
    /// No replacement came, and the other members run on.
    Degraded,
    /// It is being taken off its nodes, and asks for no room meanwhile.
    Evicting,
}

#[derive(Clone, Copy, Debug)]
pub enum PhaseEvent {
    Counted(MemberCount),
    /// A kubelet turned a member away, so its bind has failed after all.
    MemberRejected,
    ReplacementTimedOut,
    ReplacementAppeared,
    EvictionBegan,
    EvictionEnded,
}

/// How the members on nodes compare with the gang's minimum.
#[derive(Clone, Copy, Debug)]
pub enum MemberCount {
    Absent,
    /// Too few, and binds are on their way.
    BeingBound,
    /// Too few, since some that ran are gone.
    Lost,
    /// Too few for another cause, such as a minimum that was raised.
    TooFew,
    Enough,
}

impl GangPhase {
    fn after(self, event: PhaseEvent) -> GangPhase {
        use {GangPhase::*, PhaseEvent::*};
        match (self, event) {
            (_, EvictionBegan) => Evicting,
            (Evicting, EvictionEnded) => Pending,
            (Evicting, _) => Evicting,
            (_, Counted(MemberCount::Absent)) => Pending,
            (_, Counted(MemberCount::Enough)) => Running,
            (_, Counted(MemberCount::BeingBound) | MemberRejected) | (Binding, _) => Binding,
            (_, Counted(MemberCount::TooFew)) => Pending,
            (Recovering, ReplacementTimedOut) | (Degraded, Counted(MemberCount::Lost)) => Degraded,
            (Degraded, ReplacementAppeared) | (_, Counted(MemberCount::Lost)) => Recovering,
            (phase, ReplacementTimedOut | ReplacementAppeared | EvictionEnded) => phase,
        }
    }

    pub fn has_lost_members(self) -> bool {
        matches!(self, GangPhase::Recovering | GangPhase::Degraded)
    }

    /// Whether part of its minimum is on nodes, and is useless until the rest is too.
    pub fn is_partial(self) -> bool {
        self == GangPhase::Binding || self.has_lost_members()
    }
}

/// One gang's phase, and what is remembered of its earlier ones.
#[derive(Default)]
pub struct PhaseTracker {
    phase: GangPhase,
    since: Time,
    /// When this scheduler last saw it stop running.
    ran_until: Option<Time>,
    /// Its minimum when that was last bound.
    running_size: Option<u32>,
}

impl PhaseTracker {
    /// The phase that an earlier scheduler left the gang in. A marked eviction is resumed as an event.
    pub fn recover(cache: &Cache, gang: &Gang, readiness: &Readiness, now: Time) -> PhaseTracker {
        let mut tracker = PhaseTracker { since: now, ..PhaseTracker::default() };
        if let Some(attempt) = gang.latest_attempt().filter(|_| !readiness.has_min_members) {
            if was_left_half_bound(cache, gang) {
                tracker.phase = GangPhase::Binding;
            }
            // With another size than it started with, it is taken to have been resized.
            if attempt.size != readiness.size {
                tracker.running_size = Some(readiness.size.saturating_sub(readiness.missing.total));
            }
        }
        tracker.count(gang, readiness, false, now);
        tracker
    }

    pub fn get(&self) -> GangPhase {
        self.phase
    }

    pub fn since(&self) -> Time {
        self.since
    }

    pub fn ran_until(&self) -> Option<Time> {
        self.ran_until
    }

    pub fn apply(&mut self, event: PhaseEvent, now: Time) {
        let next = self.phase.after(event);
        if next == self.phase {
            return;
        }
        if self.phase == GangPhase::Running {
            self.ran_until = Some(now);
        }
        self.phase = next;
        self.since = now;
    }

    pub fn count(&mut self, gang: &Gang, readiness: &Readiness, has_sent_binds: bool, now: Time) {
        let has_bound = gang.bound() > 0;
        if readiness.has_min_members || !has_bound {
            self.running_size = readiness.has_min_members.then_some(readiness.size);
        }
        let members = if !has_bound && (readiness.has_min_members || gang.tally[Stage::Binding] == 0) {
            MemberCount::Absent
        } else if readiness.has_min_members {
            MemberCount::Enough
        } else if has_sent_binds {
            MemberCount::BeingBound
        } else if has_bound && self.is_below_earlier_minimum(gang, readiness) {
            MemberCount::Lost
        } else {
            MemberCount::TooFew
        };
        self.apply(PhaseEvent::Counted(members), now);
    }

    fn is_below_earlier_minimum(&self, gang: &Gang, readiness: &Readiness) -> bool {
        let Some(attempt) = gang.latest_attempt() else { return false };
        let earlier = self.running_size.unwrap_or(attempt.size);
        gang.has_stages()
            || readiness.size <= earlier
            || readiness.size.saturating_sub(readiness.missing.total) < earlier
    }
}
