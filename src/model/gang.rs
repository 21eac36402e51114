//! A gang as the engine sees it: who is waiting, and how many of them must start together.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use slotmap::{Key, KeyData};

use super::{Account, HeroRole, Identity, Layout, Name, NodeRules, NodeTerm, QueueKey, Shape, Sparse, Time};

slotmap::new_key_type! {
    pub struct GangId;
    pub struct PodId;
}

impl PodId {
    /// No cluster has so many pods.
    const FIRST_EXPECTED: u32 = 1 << 31;

    /// Stands for a pod that doesn't exist yet. Its allocation is held.
    pub fn expected(number: u32) -> PodId {
        KeyData::from_ffi((Self::FIRST_EXPECTED | number).into()).into()
    }

    pub fn is_expected(self) -> bool {
        self.data().as_ffi() & u64::from(Self::FIRST_EXPECTED) != 0
    }
}

/// How many members must have a place at once: so many in all, and so many of each role.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Minimum {
    /// Never less than the sum over the roles.
    pub total: u32,
    pub roles: BTreeMap<Name, u32>,
}

impl Minimum {
    pub fn of(total: u32) -> Self {
        Minimum { total, roles: BTreeMap::new() }
    }

    /// What is still missing, given how many members there are in all and of each role.
    pub fn less(&self, total: u32, of_role: impl Fn(&Name) -> u32) -> Minimum {
        if self.roles.is_empty() {
            return Minimum::of(self.total.saturating_sub(total));
        }
        let roles = self.roles.iter().map(|(role, needed)| (role.clone(), needed.saturating_sub(of_role(role))));
        let roles: BTreeMap<_, _> = roles.filter(|(_, missing)| *missing > 0).collect();
        Minimum { total: self.total.saturating_sub(total).max(roles.values().sum()), roles }
    }

    pub fn is_met(&self) -> bool {
        self.total == 0
    }
}

/// A pod that waits for a place, or equal pods that don't exist yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub pod: PodId,
    /// More than one only for pods that are [expected](PodId::expected).
    pub count: u32,
    pub role: Name,
    pub shape: Shape,
    pub identity: Arc<Identity>,
    /// The innermost part that it belongs to.
    pub part: usize,
}

/// What a gang asks of the engine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GangRequest {
    pub queue: QueueKey,
    pub rank: Rank,
    /// Set if gangs take turns by past usage in its queue.
    pub account: Option<Account>,
    /// When it is met already, the members are elastic, and each is placed if it fits.
    pub missing: Minimum,
    /// In the order of their ranks. Of equal members, the earlier ones are placed first.
    pub members: Vec<Member>,
    pub layout: Layout,
    /// Whether it may take room from others, as far as its queue allows.
    pub preempts: bool,
    /// Whether it may use more than its queue's share.
    pub borrows: bool,
    pub certainty: Certainty,
    /// If its members, which are all alike, don't fit, it may start with as few as these.
    pub least: Option<u32>,
    pub backfill: BackfillTerms,
    pub hero_role: HeroRole,
}

/// How well a request's members are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Certainty {
    Pods,
    /// None of its pods exists yet.
    Template,
    /// The same, and they may never be what was planned. Nobody is evicted for a guess.
    Guess,
}

impl GangRequest {
    pub fn pods(&self) -> u32 {
        self.members.iter().map(|member| member.count).fold(0, u32::saturating_add)
    }
    /// Gives some members preferences that outweigh their own.
    pub fn prefer(&mut self, terms: &[NodeTerm], applies: impl Fn(&Shape) -> bool) {
        const WEIGHT: i32 = 100_000;
        let mut last: Option<(Arc<NodeRules>, Arc<NodeRules>)> = None;
        for Shape { rules, .. } in
            self.members.iter_mut().map(|member| &mut member.shape).filter(|shape| applies(shape))
        {
            last.take_if(|(node_rules, _)| node_rules != rules);
            let (_, extended) = last.get_or_insert_with(|| {
                let mut extended = NodeRules::clone(rules);
                extended.preferred.extend(terms.iter().map(|term| (WEIGHT, term.clone())));
                (rules.clone(), Arc::new(extended))
            });
            *rules = extended.clone();
        }
    }
}

/// What lets a gang use room that is being saved up for another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BackfillTerms {
    /// As it declares it.
    pub runtime: Option<Duration>,
    /// It may be evicted whenever the room is needed.
    pub preemptible: bool,
    /// It has been given such room.
    pub backfilled: bool,
    /// It has outstayed such room before, so nothing that is said or guessed of its runtime counts.
    pub has_overrun: bool,
    /// It has pods that never end by themselves, such as a service's.
    pub is_long_running: bool,
    /// How many more pods will follow each of its present ones, as in a sweep with more tasks than run at once.
    pub later_rounds: u32,
}

/// What puts a preemption off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PreemptionDelays {
    /// The longest that a gang waits for room to come free by itself.
    pub patience: Duration,
    /// How long a gang runs before it can be a victim.
    pub min_runtime: Duration,
    /// How long a victim runs on after its warning.
    pub notice: Duration,
}

/// The terms on which a gang has its allocations.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AdmissionTerms {
    pub queue: QueueKey,
    pub priority: i32,
    /// Its [`Rank::created`] and [`Rank::arrival`].
    pub queued: (Time, u64),
    pub account: Option<Account>,
    /// How many members may be evicted singly.
    pub surplus: u32,
    /// The same, for each role that has a minimum.
    pub role_surplus: Sparse<BTreeMap<Name, u32>>,
    /// Some of its pods have no controller, so that nothing brings them back after an eviction.
    pub bare: bool,
    /// It is no victim of an ordinary gang.
    pub protected: bool,
    /// The room of its members that are shutting down will be held for their replacements.
    pub keeps_room: bool,
    /// Its work up to this time survives an eviction.
    pub checkpoint: Option<Time>,
    /// Not even a hero may take its place.
    pub immune: bool,
    pub backfill: BackfillTerms,
    /// The HeroPolicy under which it is a hero.
    pub hero: Sparse<Option<Name>>,
}

/// A place in line; the least goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rank {
    pub urgency: Urgency,
    pub priority: Reverse<i32>,
    /// At one priority, every gang's minimum comes before any gang's surplus.
    pub elastic: bool,
    /// How its account stands in its queue. The line fills it in, and in a request it is 0.
    pub usage: u64,
    pub created: Time,
    /// Breaks ties, since creation times are in whole seconds.
    pub arrival: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Urgency {
    /// Part of the gang is on nodes already, and is useless until the rest is too.
    Repair,
    Normal,
}
