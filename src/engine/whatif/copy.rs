//! A copy of the engine, in which pods start and stop the moment that they are told to.

use std::cmp::Reverse;

use super::bulk_of;
use crate::engine::hero::{HeroPlan, close_hero_reservation, hold_for_hero};
use crate::engine::state::AllocationId;
use crate::engine::{Decision, Effort, Engine};
use crate::model::{
    Certainty, Cut, GangId, GangRequest, Member, Minimum, Name, PodId, QueueTree, Rank, Shape, Urgency,
};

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
        let mut engine = origin.clone();
        engine.drop_delays();
        WhatIf { origin, engine, effort }
    }

    /// The engine when the gang has got its room after `change`, with all those ahead of it served first.
    pub fn start_after(
        origin: &Engine,
        gang: GangId,
        effort: &mut Effort,
        change: impl FnOnce(&mut Engine),
    ) -> Option<Engine> {
        effort.spend(STEPS_PER_ALLOCATION * bulk_of(origin) as u64);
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
            self.engine.state.deallocate(pod);
        }
        let waited_with =
            || Some(self.origin.pending.get(gang)?.request.clone()).filter(|request| !request.rank.elastic);
        if let Some(request) = is_whole.then(|| waited_with().or_else(|| self.requeued_request(gang))).flatten() {
            self.engine.submit(gang, request);
        }
    }

    /// What a gang that ran would ask for again. Its allocations tell their sizes, but not its rules.
    fn requeued_request(&self, gang: GangId) -> Option<GangRequest> {
        let admitted_gang = self.origin.state.admitted.get(gang)?;
        let terms = admitted_gang.terms.as_ref()?;
        let allocations = self.origin.state.allocations.each(&admitted_gang.allocations);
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
            account: terms.account,
            rank: Rank {
                urgency: Urgency::Normal,
                priority: Reverse(terms.priority),
                elastic: false,
                usage: 0,
                created,
                arrival,
            },
            missing: Minimum::of((members.len() as u32).saturating_sub(terms.surplus).max(1)),
            members,
            layout: Default::default(),
            preempts: false,
            borrows: true,
            certainty: Certainty::Template,
            least: None,
            backfill: terms.backfill,
            hero_role: Default::default(),
        })
    }

    pub fn vacate(&mut self, allocation: AllocationId) {
        self.effort.spend(STEPS_PER_ALLOCATION);
        if self.engine.state.allocations.get(allocation).is_some() {
            self.engine.state.free(allocation);
        }
    }

    /// A gang that is in line for more than its allocations, such as a next stage, stays there.
    pub fn end(&mut self, gang: GangId) {
        for id in self.engine.state.allocation_ids(gang).copied().collect::<Vec<_>>() {
            self.vacate(id);
        }
        if self.engine.pending.get(gang).is_none_or(|waiting| waiting.request.rank.elastic) {
            self.engine.forget(gang);
        }
    }

    /// Carries out the plan, but for placing its hero: that leaves the line, and its room stays held.
    pub fn give_to_hero(&mut self, policy: &Name, plan: &HeroPlan, hero: GangId) {
        self.effort.spend(STEPS_PER_ALLOCATION * bulk_of(&self.engine) as u64);
        self.engine.withdraw(hero);
        for victim in &plan.victims {
            if self.engine.state.has_allocations(victim.gang) {
                self.engine.state.give_up_holds(victim.gang);
                self.evict(victim.gang, &victim.pods, victim.entire_gang);
            }
        }
        hold_for_hero(&mut self.engine.state, policy, plan, None, false);
        self.set_cuts(policy, &plan.cuts);
    }

    /// Its nodes are free, and its donors have their quota again.
    pub fn end_policy(&mut self, policy: &Name) {
        self.effort.spend(STEPS_PER_ALLOCATION * bulk_of(&self.engine) as u64);
        close_hero_reservation(&mut self.engine.state, policy);
        self.set_cuts(policy, &[]);
    }

    fn set_cuts(&mut self, policy: &Name, policy_cuts: &[Cut]) {
        let cuts = self
            .engine
            .state
            .quotas
            .cuts
            .iter()
            .filter(|cut| cut.policy != *policy)
            .chain(policy_cuts)
            .cloned()
            .collect();
        let tree = self.engine.state.quotas.whole_tree(cuts);
        replace_queues(&mut self.engine, tree);
    }
}

/// With all who wait submitted again.
pub fn replace_queues(engine: &mut Engine, tree: QueueTree) {
    let waiting: Vec<_> = engine.pending.all().map(|(gang, pending)| (gang, pending.request.clone())).collect();
    engine.set_queues(tree);
    for (gang, request) in waiting {
        engine.submit(gang, request);
    }
}
