//! Carries each HeroPolicy from its plan to the return of its nodes.
//!
//! A policy has a [`PolicyState`]. Each of its turns plans afresh from the present state and then acts on that plan, so
//! there is one path for a first plan, a changed cluster, a failed node and a restart.
//!
//! - `policies` follows the objects and their windows, and `restart` recovers an earlier scheduler's plan.
//! - `reconcile` plans, starts and holds. `recovery` counts members, losses and failed runs.
//! - `victims` gives notice and evicts. `status` says what is going on, and `writes` puts all that in the cluster.
//! - `stuck` deletes pods on failed nodes, and `runs` remembers the notice that a former hero is owed.
//! - `preemptions` gives the same notices to the victims of ordinary gangs.
//! - `protection` keeps autoscalers off the nodes that are reserved for ordinary gangs.
//! - `reasons` answers for waiting heroes, and `preview` for `tutti hero plan`.

mod policies;
mod policy_state;
mod preemptions;
mod preview;
mod protection;
mod reasons;
mod reconcile;
mod recovery;
mod restart;
mod runs;
mod status;
mod stuck;
mod victims;
mod writes;

pub use policies::follow_policies;
pub use preemptions::{close_notices, notice_ends};
pub use preview::{HeroPreview, Stranded, preview_heroes};
pub use reasons::{hero_holds, is_called, reason_in_line, start_as_hero};
pub use recovery::{note_hero_pod_ended, release_hero_room, timeout_of_hero};
pub use status::{HeroReading, read_heroes};
pub use victims::{sweep_notices, sweep_notices_of};
pub use writes::{Record, action_for_record, note_record_refused, note_recorded, see_node_hold, see_status};

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use self::policy_state::{PolicyState, WindowPhase};
use self::preemptions::follow_warnings;
use self::protection::{ReservedNodes, follow_reserved_nodes};
use self::reconcile::reconcile_policy;
use self::runs::{HeroRun, follow_runs, recover_runs};
use self::victims::EvictionNotice;
use self::writes::{Warning, reconcile_nodes};
use super::context::Context;
use super::gang::Resumes;
use super::{Alarm, Scheduler};
use crate::api::{Kind, ObjectKey};
use crate::engine::{pause_between_plans, take_hero_changed};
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
    /// Those to the victims of ordinary gangs.
    notices: BTreeMap<GangId, EvictionNotice>,
    /// The stuck pods that have yet to be deleted.
    deletions: BTreeSet<PodId>,
    /// Whether a policy, something that it names, or the phase of its window may have changed.
    pub are_outdated: bool,
    /// What each node says, by the watch or by the last acknowledged write.
    on_nodes: BTreeMap<Name, NodeHold>,
    /// The same for the marks against scale-down, and whether they are all there.
    protected: BTreeMap<Name, bool>,
    reserved: ReservedNodes,
    /// The nodes that may not say what they should.
    doubted_nodes: BTreeSet<Name>,
    /// The notices that have yet to be written, or taken back.
    warnings: BTreeMap<(Kind, ObjectKey), Warning>,
    /// Whether a write has ever gone unanswered. It may land after newer ones, and undo them.
    pub has_doubts: bool,
}

/// Where a step stands when the policies are looked at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StepPhase {
    /// No ordinary gang has had a turn yet.
    First,
    Between,
    /// No ordinary gang can start.
    Last,
}

/// Gives one policy that is due its turn, and says whether there was one, or else whether a notice has ended.
pub fn reconcile_next_policy(cx: &mut Context, resumes: &mut Resumes, heroes: &mut Heroes, round: StepPhase) -> bool {
    let Some((name, mut hero)) = next_policy(cx, heroes, round) else {
        if round != StepPhase::Between {
            follow_runs(cx, heroes);
            if follow_warnings(cx, heroes) {
                return true;
            }
        }
        if round == StepPhase::Last {
            follow_reserved_nodes(cx, heroes);
            reconcile_nodes(cx, heroes);
        }
        return false;
    };
    reconcile_policy(cx, resumes, heroes, &mut hero);
    heroes.policies.insert(name, hero);
    true
}

fn next_policy(cx: &mut Context, heroes: &mut Heroes, round: StepPhase) -> Option<(Name, PolicyState)> {
    let engine = &mut cx.engine;
    let now = cx.now;
    let name = heroes.policies.iter_mut().find_map(|(name, hero)| {
        hero.is_urgent |= take_hero_changed(&mut engine.state, name)
            | hero.sees_last_victim_go(|pod| engine.state.node_of(pod).is_none());
        // Before its window a hero is an ordinary gang, and may well start as one.
        let yields = hero.window_phase != WindowPhase::InForce && hero.id.is_none() && round != StepPhase::Last;
        // A hero without a plan holds nothing, so it must see freed room before others take it.
        let looks = round == StepPhase::Last || round == StepPhase::First && !hero.obstacles.is_empty();
        let is_stale = looks && hero.revision != engine.state.revision() && !hero.is_at_rest();
        let pause = if yields || !hero.is_urgent && !is_stale {
            return None;
        } else if hero.turns >= TURNS_PER_STEP {
            PAUSE_AFTER_TOO_MANY
        } else if hero.is_urgent {
            Duration::ZERO
        } else {
            pause_between_plans(&engine.state)
        };
        if hero.planned_at + pause > now {
            cx.timers.set_no_later_than(Alarm::Policy(name.clone()), hero.planned_at + pause);
            return None;
        }
        Some(name.clone())
    })?;
    heroes.policies.remove_entry(&name)
}

/// Call it once in each step, before the policies are looked at.
pub fn begin_hero_step(scheduler: &mut Scheduler) {
    if !scheduler.backlog.has_cut_a_step_short() {
        scheduler.heroes.policies.values_mut().for_each(|hero| hero.turns = 0);
    }
    if !scheduler.cx.has_decided {
        scheduler.catch_up();
        recover_runs(&scheduler.cx, &mut scheduler.heroes);
    }
}

pub fn wake_policy(heroes: &mut Heroes, name: &Name) {
    if let Some(hero) = heroes.policies.get_mut(name) {
        hero.is_urgent = true;
    }
}
