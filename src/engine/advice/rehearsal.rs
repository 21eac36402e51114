//! A copy of the engine, in which pods start and stop the moment that they are told to.

use std::cmp::Reverse;

use crate::engine::residents::SeatId;
use crate::engine::{Decision, Effort, Engine, HeroPlan};
use crate::model::{Basis, Cut, Demand, GangId, Member, Minimum, Name, PodId, QueueTree, Rank, Shape, Urgency};

/// What copying, ending or charging anew one seat is taken to cost, in the solver's steps.
const STEPS_PER_SEAT: u64 = 100;

pub struct Rehearsal<'a> {
    origin: &'a Engine,
    pub engine: Engine,
    pub effort: &'a mut Effort,
}

pub enum Happening {
    Started(GangId),
    /// The gang has its room, and these are queued again.
    Preempted(GangId, Vec<GangId>),
}

impl<'a> Rehearsal<'a> {
    pub fn of(origin: &'a Engine, effort: &'a mut Effort) -> Self {
        Rehearsal { origin, engine: origin.clone(), effort }
    }

    /// The engine when the gang has got its room after `change`, with all those ahead of it served first.
    pub fn start_after(
        origin: &Engine,
        gang: GangId,
        effort: &mut Effort,
        change: impl FnOnce(&mut Engine),
    ) -> Option<Engine> {
        effort.spend(STEPS_PER_SEAT * origin.bulk() as u64);
        if effort.is_spent() {
            return None;
        }
        let mut rehearsal = Rehearsal::of(origin, effort);
        change(&mut rehearsal.engine);
        let starts = std::iter::from_fn(|| rehearsal.next_happening())
            .any(|(Happening::Started(own) | Happening::Preempted(own, _))| own == gang);
        starts.then_some(rehearsal.engine)
    }

    /// It gives nothing when no gang can start, or the effort is spent.
    pub fn next_happening(&mut self) -> Option<Happening> {
        Some(match self.engine.decide(self.effort)? {
            Decision::Place(placement) => Happening::Started(placement.gang),
            Decision::Confirm(gang, _) => Happening::Started(gang),
            Decision::Preempt(preemption) => {
                preemption.victims.iter().for_each(|victim| self.evict(victim.gang, &victim.pods, victim.whole));
                let whole = preemption.victims.iter().filter(|victim| victim.whole);
                Happening::Preempted(preemption.gang, whole.map(|victim| victim.gang).collect())
            }
        })
    }

    fn evict(&mut self, gang: GangId, pods: &[PodId], is_whole: bool) {
        pods.iter().for_each(|&pod| self.engine.unseat(pod));
        let waited_with = || Some(self.origin.line.get(gang)?.demand.clone()).filter(|own| !own.rank.elastic);
        if let Some(demand) = is_whole.then(|| waited_with().or_else(|| self.comeback(gang))).flatten() {
            self.engine.submit(gang, demand);
        }
    }

    /// What a gang that ran would ask for again. Its seats tell their sizes, but not its rules.
    fn comeback(&self, gang: GangId) -> Option<Demand> {
        let tenant = self.origin.tenants.get(gang)?;
        let (terms, seats) = (tenant.terms.as_ref()?, tenant.seats.iter().map(|&seat| &self.origin.residents[seat]));
        let members = (0..).zip(seats).map(|(number, own)| Member {
            pod: PodId::expected(number),
            count: 1,
            role: Name::default(),
            shape: Shape { footprint: own.seat.load.footprint.clone(), ..Shape::default() },
            identity: own.identity.clone(),
            part: 0,
        });
        let (members, (created, arrival)) = (members.collect::<Vec<_>>(), terms.queued);
        (!members.is_empty()).then(|| Demand {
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
            filler: terms.filler,
            calling: Default::default(),
        })
    }

    pub fn vacate(&mut self, seat: SeatId) {
        self.effort.spend(STEPS_PER_SEAT);
        if self.engine.residents.get(seat).is_some() {
            self.engine.vacate(seat);
        }
    }

    /// A gang that is in line for more than its seats, such as a next stage, stays there.
    pub fn end(&mut self, gang: GangId) {
        let seats = self.engine.tenants.get(gang).map(|tenant| tenant.seats.clone()).unwrap_or_default();
        seats.into_iter().for_each(|seat| self.vacate(seat));
        if self.engine.line.get(gang).is_none_or(|waiting| waiting.demand.rank.elastic) {
            self.engine.forget(gang);
        }
    }

    /// Carries out the plan, but for placing its hero: that leaves the line, and its room stays held.
    pub fn give_to_hero(&mut self, policy: &Name, plan: &HeroPlan, hero: GangId) {
        self.effort.spend(STEPS_PER_SEAT * self.engine.bulk() as u64);
        self.engine.withdraw(hero);
        for victim in &plan.victims {
            if self.engine.has_seats(victim.gang) {
                self.engine.give_up_holds(victim.gang);
                self.evict(victim.gang, &victim.pods, victim.whole);
            }
        }
        self.engine.hold_for_hero(policy, plan, None, false);
        self.set_cuts(policy, &plan.cuts);
    }

    /// Its nodes are free, and its donors have their quota again.
    pub fn end_policy(&mut self, policy: &Name) {
        self.effort.spend(STEPS_PER_SEAT * self.engine.bulk() as u64);
        self.engine.close_estate(policy);
        self.set_cuts(policy, &[]);
    }

    fn set_cuts(&mut self, policy: &Name, own: &[Cut]) {
        let cuts = self.engine.quotas.cuts.iter().filter(|cut| cut.policy != *policy).chain(own).cloned().collect();
        self.engine.replace_queues(self.engine.quotas.whole_tree(cuts));
    }
}

impl Engine {
    /// With all who wait submitted again.
    pub(super) fn replace_queues(&mut self, tree: QueueTree) {
        let waiting: Vec<_> = self.line.all().map(|(gang, own)| (gang, own.demand.clone())).collect();
        self.set_queues(tree);
        waiting.into_iter().for_each(|(gang, demand)| self.submit(gang, demand));
    }
}
