//! Carries each HeroPolicy from its plan to the return of its nodes.
//!
//! A policy has a [`PolicyState`]. Each of its turns plans afresh from the present state and then acts on that plan, so
//! there is one path for a first plan, a changed cluster, a failed node and a restart.
//!
//! - `policies` follows the objects and their windows, and `restart` recovers an earlier scheduler's plan.
//! - `reconcile` plans, starts and holds. `recovery` counts members, losses and failed runs.
//! - `victims` gives notice and evicts. `status` says what is going on, and `writes` puts all that in the cluster.
//! - `stuck` deletes pods on failed nodes, and `runs` sees to the notice of a gang that is no hero any more.
//! - `reasons` answers for waiting heroes, and `preview` for `tutti hero plan`.

mod policies;
mod policy_state;
mod preview;
mod reasons;
mod reconcile;
mod recovery;
mod restart;
mod runs;
mod status;
mod stuck;
mod victims;
mod writes;

pub use preview::{HeroPreview, Stranded};
pub use status::HeroReading;
pub use writes::Record;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use self::policy_state::{PolicyState, WindowPhase};
use self::runs::HeroRun;
use self::writes::Warning;
use super::{Alarm, Scheduler};
use crate::api::{Kind, ObjectKey};
use crate::model::{GangId, Name, NodeHold, PodId};

/// Policies that keep changing each other's plans go on after a pause.
const TURNS_PER_STEP: u32 = 32;
const PAUSE_AFTER_TOO_MANY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Heroes {
    /// By policy. A policy is taken out for its turn.
    policies: BTreeMap<Name, PolicyState>,
    /// The running gangs that are heroes, or have been.
    runs: BTreeMap<GangId, HeroRun>,
    /// The stuck pods that have yet to be deleted.
    deletions: BTreeSet<PodId>,
    /// Whether a policy, something that it names, or the phase of its window may have changed.
    pub are_outdated: bool,
    /// What each node says, by the watch or by the last acknowledged write.
    on_nodes: BTreeMap<Name, NodeHold>,
    /// The nodes that may not say what they should.
    doubted_nodes: BTreeSet<Name>,
    /// The notices that have yet to be written, or taken back.
    warnings: BTreeMap<(Kind, ObjectKey), Warning>,
    /// Whether a write has ever gone unanswered. It may land after newer ones, and undo them.
    pub has_doubts: bool,
}

/// Where a step stands when the policies are looked at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    /// No ordinary gang has had a turn yet.
    First,
    Between,
    /// No ordinary gang can start.
    Last,
}

impl Scheduler {
    /// Gives one policy that is due its turn, and says whether there was one, or else whether a notice has ended.
    pub(super) fn lead_heroes(&mut self, moment: Moment) -> bool {
        let Some((name, mut policy_state)) = self.next_policy(moment) else {
            if moment != Moment::Between && self.follow_runs(moment) {
                return true;
            }
            if moment == Moment::Last {
                self.reconcile_nodes();
            }
            return false;
        };
        self.reconcile_policy(&mut policy_state);
        self.heroes.policies.insert(name, policy_state);
        true
    }

    fn next_policy(&mut self, moment: Moment) -> Option<(Name, PolicyState)> {
        let engine = &mut self.engine;
        let now = self.now;
        let name = self.heroes.policies.iter_mut().find_map(|(name, policy_state)| {
            policy_state.is_urgent |=
                engine.take_hero_changed(name) | policy_state.sees_last_victim_go(|pod| engine.node_of(pod).is_none());
            // Before its window a hero is an ordinary gang, and may well start as one.
            let yields = policy_state.window_phase != WindowPhase::InForce
                && policy_state.id.is_none()
                && moment != Moment::Last;
            // A hero without a plan holds nothing, so it must see freed room before others take it.
            let looks = moment == Moment::Last || moment == Moment::First && !policy_state.obstacles.is_empty();
            let is_stale = looks && policy_state.revision != engine.revision() && !policy_state.is_at_rest();
            let pause = if yields || !policy_state.is_urgent && !is_stale {
                return None;
            } else if policy_state.turns >= TURNS_PER_STEP {
                PAUSE_AFTER_TOO_MANY
            } else if policy_state.is_urgent {
                Duration::ZERO
            } else {
                engine.pause_between_plans()
            };
            if policy_state.planned_at + pause > now {
                self.timers.set_no_later_than(Alarm::Policy(name.clone()), policy_state.planned_at + pause);
                return None;
            }
            Some(name.clone())
        })?;
        self.heroes.policies.remove_entry(&name)
    }

    /// Call it once in each step, before the policies are looked at.
    pub(super) fn begin_hero_step(&mut self) {
        for policy_state in self.heroes.policies.values_mut() {
            policy_state.turns = 0;
        }
        if !self.has_decided {
            self.catch_up();
            self.recover_runs();
        }
    }

    pub(super) fn wake_policy(&mut self, name: &Name) {
        if let Some(policy_state) = self.heroes.policies.get_mut(name) {
            policy_state.is_urgent = true;
        }
    }
}
