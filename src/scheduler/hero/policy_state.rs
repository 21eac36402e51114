//! All that the scheduler knows of one HeroPolicy beyond its object.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::recovery::RecoveryState;
use super::status::VictimTotals;
use super::stuck::StuckPod;
use super::victims::EvictionNotice;
use super::writes::StatusWriter;
use crate::api::Meta;
use crate::engine::{HeroPlan, Purpose};
use crate::messages::Reason;
use crate::model::{GangId, HeroPolicy, Name, NodeHold, PodId, Time};

/// Where several policies name one queue, the least counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum WindowPhase {
    InForce,
    /// Within `drainAhead` of its window.
    Gathering,
    Ahead,
    DryRun,
    /// Its window is over, or it is faulty.
    #[default]
    Dormant,
}

impl WindowPhase {
    pub fn of(policy: &HeroPolicy, now: Time) -> WindowPhase {
        match policy.start.filter(|start| *start > now) {
            _ if policy.end.is_some_and(|end| end <= now) => WindowPhase::Dormant,
            _ if policy.dry_run => WindowPhase::DryRun,
            Some(start) if start - policy.drain_ahead > now => WindowPhase::Ahead,
            Some(_) => WindowPhase::Gathering,
            None => WindowPhase::InForce,
        }
    }

    pub fn holds_nodes(self) -> bool {
        self <= WindowPhase::Gathering
    }
}

#[derive(Default)]
pub struct PolicyState {
    pub meta: Meta,
    pub generation: i64,
    /// While the object is faulty, the last spec that wasn't.
    pub policy: Option<Arc<HeroPolicy>>,
    /// A condition's reason, and its message.
    pub fault: Option<(&'static str, String)>,
    pub window_phase: WindowPhase,

    pub plan: HeroPlan,
    /// Set for as long as it holds any node.
    pub id: Option<Name>,
    /// The waiting gangs that have no plan, in the order of their ranks.
    pub obstacles: Vec<(GangId, Reason)>,
    /// When the first hero of this plan is to get its room.
    pub needed_at: Option<Time>,
    /// Preemption is off, so the plan's victims are only waited for.
    pub only_waits: bool,
    pub has_cuts: bool,
    /// What its nodes should say.
    pub marks: BTreeMap<Name, NodeHold>,

    pub notices: BTreeMap<GangId, EvictionNotice>,
    /// The pods that it has evicted, and that may still be on their nodes.
    pub awaited: Vec<PodId>,
    /// The waiting hero that it last evicted for.
    pub evicted_for: Option<GangId>,
    pub victim_totals: VictimTotals,
    pub stuck_pods: BTreeMap<PodId, StuckPod>,
    pub recovery: RecoveryState,
    pub status_writer: StatusWriter,

    /// Whether the gangs have been compared with the status that it found.
    pub is_recovered: bool,
    pub is_urgent: bool,
    /// The time and the engine's revision at its last turn.
    pub planned_at: Time,
    pub revision: u64,
    pub turns: u32,
}

impl PolicyState {
    pub fn name(&self) -> &Name {
        &self.meta.key.name
    }

    pub fn has_started(&self) -> bool {
        self.recovery.pod_counts.size > 0
    }

    /// Nothing but a change to the policy or its gangs can give it work.
    pub fn is_at_rest(&self) -> bool {
        self.id.is_none() && self.plan.gang.is_none() && self.obstacles.is_empty()
    }

    pub fn victims(&self) -> BTreeSet<GangId> {
        self.plan.victims.iter().map(|victim| victim.gang).collect()
    }

    /// Whether a gang still has to be evicted for the hero itself, as opposed to a spare or a reclaim.
    pub fn has_gangs_in_the_way(&self) -> bool {
        self.plan.victims.iter().any(|victim| victim.purpose == Purpose::Hero)
    }

    /// When the policy's window opens, if that is still to come.
    pub fn opens_at(&self) -> Option<Time> {
        self.policy.as_ref()?.start.filter(|_| matches!(self.window_phase, WindowPhase::Gathering | WindowPhase::Ahead))
    }

    /// When its victims get their notice, if that waits for the window.
    pub fn warns_from(&self) -> Option<Time> {
        self.opens_at().zip(self.policy.as_ref()).map(|(start, policy)| start - policy.notice.min(policy.drain_ahead))
    }

    pub fn sees_last_victim_go(&mut self, is_gone: impl Fn(PodId) -> bool) -> bool {
        let had_any = !self.awaited.is_empty();
        while self.awaited.pop_if(|pod| is_gone(*pod)).is_some() {}
        had_any && self.awaited.is_empty()
    }
}
