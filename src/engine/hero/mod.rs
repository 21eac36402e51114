//! Finds room for a hero in what other queues use, and keeps it.
//!
//! A hero is charged to no queue. Its donors' quota is cut instead, so everything that follows from quota holds for
//! what they have left.
//!
//! - `reservation` is the room that a policy has. `donors` says who can give how much, `nominal` what they had,
//!   `floors` what they keep, and `cuts` what they do without.
//! - `plan` puts together the hero's place, what is kept for missing members, and `spares`.
//! - `candidates` is a hero's policy in the victim search. `gather` chooses victims node by node, `search` proves that with the solver, and `refine` improves on it.
//! - `reclaim` evens out what the donors have left.
//! - `blocked` says what is in the way, and `stranded` who can't run beside the hero.

mod blocked;
mod candidates;
mod cuts;
mod donors;
mod floors;
mod gather;
mod nominal;
mod plan;
mod reclaim;
mod refine;
mod reservation;
mod search;
mod spares;
mod start;
mod stranded;
mod victims;

pub use plan::{plan_for_hero, plan_upkeep};
pub use reclaim::settle_reclaim;
pub use reservation::{
    close_hero_reservation, hero_pod_counts, heroes_end, hold_for_hero, is_taint_evicted, keep_fewer, knows_pattern,
    name_hero, node_holds, note_taken, open_hero_reservation, pause_between_plans, pods_on_failed_nodes,
    recover_hero_reservation, recover_pattern, release_hero_pod, take_hero_changed, waiting_heroes,
};
pub use start::start_hero;
pub use stranded::stranded_by;

use std::collections::BTreeSet;

use super::state::{Room, Rooms};
use crate::model::{Amount, Cut, GangId, HeroPolicy, Name, PodId, QueueKey, Time};

/// A policy, and what it may do at present.
pub struct HeroRequest<'a> {
    pub name: &'a Name,
    pub policy: &'a HeroPolicy,
    /// When the room is needed. Work that is declared to end by then is no victim.
    pub at: Time,
    pub may_evict: bool,
    /// Its victims will only be waited for, so none may be a pod that never ends.
    pub only_waits: bool,
    /// The victims so far, who are preferred to new ones.
    pub chosen: &'a BTreeSet<GangId>,
}

#[derive(Default)]
pub struct HeroPlan {
    /// The waiting gang that it places.
    pub gang: Option<GangId>,
    pub victims: Vec<HeroVictim>,
    /// Those that give something.
    pub donors: Vec<DonorShare>,
    /// They are due when the hero's own victims have been evicted.
    pub cuts: Vec<Cut>,
    /// With what the hero's pods have already.
    member_rooms: Rooms,
    spares: Rooms,
    take: Room,
}

impl HeroPlan {
    pub fn nodes(&self) -> u32 {
        self.member_rooms.len() as u32
    }

    pub fn spares(&self) -> u32 {
        self.spares.len() as u32
    }
}

#[derive(Clone, Debug)]
pub struct HeroVictim {
    pub gang: GangId,
    pub queue: QueueKey,
    /// A gang that only has room held for it has none.
    pub pods: Vec<PodId>,
    pub entire_gang: bool,
    /// Accelerators times milliseconds.
    pub lost: Amount,
    pub purpose: Purpose,
    /// It is preemptible, and was lent the policy's room.
    pub is_backfilled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Hero,
    Spare,
    /// A waiting gang is owed the room. Its queue is a donor, or else was to give nothing.
    Reclaim {
        gang: GangId,
        is_donor: bool,
    },
}

/// A donor's nominal quota, in one flavor, of the resource that the hero needs most.
pub struct DonorShare {
    pub queue: QueueKey,
    /// Empty where the queue has no flavors.
    pub flavor: Name,
    pub resource: Name,
    pub before: Amount,
    pub after: Amount,
    pub floor: Amount,
}
