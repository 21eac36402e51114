//! A copy of the engine, in which pods start and stop the moment that they are told to.

use std::cmp::Reverse;

use crate::engine::state::allocations::AllocationId;
use crate::engine::{Decision, Effort, Engine, HeroPlan};
use crate::model::{Basis, Cut, GangId, GangRequest, Member, Minimum, Name, PodId, QueueTree, Rank, Shape, Urgency};

/// What copying, ending or charging anew one allocation is taken to cost, in the solver's steps.
const STEPS_PER_ALLOCATION: u64 = 100;

pub struct WhatIf<'a> {
    origin: &'a Engine,
    pub engine: Engine,
    pub effort: &'a mut Effort,
}

pub enum WhatIfDecision {
    Started(GangId),
    /// The gang has its room, and these are queued again.
    Preempted(GangId, Vec<GangId>),
}

impl<'a> WhatIf<'a> {
    pub fn of(origin: &'a Engine, effort: &'a mut Effort) -> Self {
        WhatIf { origin, engine: origin.clone(), effort }
    }

    /// The engine when the gang has got its room after `change`, with all those ahead of it served first.
    pub fn start_after(
        origin: &Engine,
        gang: GangId,
        effort: &mut Effort,
        change: impl FnOnce(&mut Engine),
    ) -> Option<Engine> {
        effort.spend(STEPS_PER_ALLOCATION * origin.bulk() as u64);
        if effort.is_spent() {
            return None;
        }
        let mut what_if = WhatIf::of(origin, effort);
        change(&mut what_if.engine);
        let starts = std::iter::from_fn(|| what_if.next_decision())
            .any(|(WhatIfDecision::Started(other) | WhatIfDecision::Preempted(other, _))| other == gang);
        starts.then_some(what_if.engine)
    }

    /// It gives nothing when no gang can start, or the effort is spent.
    pub fn next_decision(&mut self) -> Option<WhatIfDecision> {
        Some(match self.engine.decide(self.effort)? {
            Decision::Place(placement) => WhatIfDecision::Started(placement.gang),
            Decision::Confirm(gang, _) => WhatIfDecision::Started(gang),
            Decision::Preempt(preemption) => {
                for victim in preemption.victims.iter() {
                    self.evict(victim.gang, &victim.pods, victim.entire_gang);
                }
                let whole = preemption.victims.iter().filter(|victim| victim.entire_gang);
                WhatIfDecision::Preempted(preemption.gang, whole.map(|victim| victim.gang).collect())
            }
        })
    }

    fn evict(&mut self, gang: GangId, pods: &[PodId], is_whole: bool) {
        for &pod in pods.iter() {
            self.engine.deallocate(pod);
        }
        let waited_with =
            || Some(self.origin.scheduling_queue.get(gang)?.request.clone()).filter(|request| !request.rank.elastic);
        if let Some(request) = is_whole.then(|| waited_with().or_else(|| self.comeback(gang))).flatten() {
            self.engine.submit(gang, request);
        }
    }

    /// What a gang that ran would ask for again. Its allocations tell their sizes, but not its rules.
    fn comeback(&self, gang: GangId) -> Option<GangRequest> {
        let admitted_gang = self.origin.admitted_gangs.get(gang)?;
        let terms = admitted_gang.terms.as_ref()?;
        let allocations = admitted_gang.allocations.iter().map(|&allocation| &self.origin.allocations[allocation]);
        let members = (0..).zip(allocations).map(|(number, allocation)| Member {
            pod: PodId::expected(number),
            count: 1,
            role: Name::default(),
            shape: Shape { footprint: allocation.load.footprint.clone(), ..Shape::default() },
            identity: allocation.identity.clone(),
            part: 0,
        });
        let members = members.collect::<Vec<_>>();
        let (created, arrival) = terms.queued;
        (!members.is_empty()).then(|| GangRequest {
            queue: terms.queue.clone(),
            rank: Rank {
                urgency: Urgency::Normal,
                priority: Reverse(terms.priority),
                elastic: false,
                created,
                arrival,
            },
            missing: Minimum::of((members.len() as u32).saturating_sub(terms.surplus).max(1)),
            members,
            layout: Default::default(),
            preempts: false,
            basis: Basis::Template,
            least: None,
            backfill: terms.backfill,
            hero_role: Default::default(),
        })
    }

    pub fn vacate(&mut self, allocation: AllocationId) {
        self.effort.spend(STEPS_PER_ALLOCATION);
        if self.engine.allocations.get(allocation).is_some() {
            self.engine.free(allocation);
        }
    }

    /// A gang that is in line for more than its allocations, such as a next stage, stays there.
    pub fn end(&mut self, gang: GangId) {
        let allocations = self
            .engine
            .admitted_gangs
            .get(gang)
            .map(|admitted_gang| admitted_gang.allocations.clone())
            .unwrap_or_default();
        for allocation in allocations {
            self.vacate(allocation);
        }
        if self.engine.scheduling_queue.get(gang).is_none_or(|waiting| waiting.request.rank.elastic) {
            self.engine.forget(gang);
        }
    }

    /// Carries out the plan, but for placing its hero: that leaves the line, and its room stays held.
    pub fn give_to_hero(&mut self, policy: &Name, plan: &HeroPlan, hero: GangId) {
        self.effort.spend(STEPS_PER_ALLOCATION * self.engine.bulk() as u64);
        self.engine.withdraw(hero);
        for victim in &plan.victims {
            if self.engine.has_allocations(victim.gang) {
                self.engine.give_up_holds(victim.gang);
                self.evict(victim.gang, &victim.pods, victim.entire_gang);
            }
        }
        self.engine.hold_for_hero(policy, plan, None, false);
        self.set_cuts(policy, &plan.cuts);
    }

    /// Its nodes are free, and its donors have their quota again.
    pub fn end_policy(&mut self, policy: &Name) {
        self.effort.spend(STEPS_PER_ALLOCATION * self.engine.bulk() as u64);
        self.engine.close_hero_reservation(policy);
        self.set_cuts(policy, &[]);
    }

    fn set_cuts(&mut self, policy: &Name, policy_cuts: &[Cut]) {
        let cuts =
            self.engine.quotas.cuts.iter().filter(|cut| cut.policy != *policy).chain(policy_cuts).cloned().collect();
        self.engine.replace_queues(self.engine.quotas.whole_tree(cuts));
    }
}

impl Engine {
    /// With all who wait submitted again.
    pub(super) fn replace_queues(&mut self, tree: QueueTree) {
        let waiting: Vec<_> =
            self.scheduling_queue.all().map(|(gang, pending)| (gang, pending.request.clone())).collect();
        self.set_queues(tree);
        for (gang, request) in waiting {
            self.submit(gang, request);
        }
    }
}
