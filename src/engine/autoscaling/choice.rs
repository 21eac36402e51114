//! Goes through the line as if every pool had grown as far as its quota lets it. The gangs that would then start ask.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::backoff::PoolKey;
use super::pools::{ClusterView, CountedNodes, is_limited, is_within_reach};
use super::wanted::{can_pay, newest_node, wanted_pods, would_win_quota};
use super::{PendingScaleUp, ScaleUps};
use crate::engine::queue::{
    AgeKey, Attempt, EquivalenceClass, FlavorAssignment, QueueRank, SchedulingQueue, attempt_of,
    bypassable_reservations, has_place, never_fits,
};
use crate::engine::state::{Owner, QueueId, State, Transaction, UsageScope};
use crate::model::{Certainty, GangId, HashMap, MAX_ASKING_PODS, NoScaleUp, ScaleUp, Urgency};

/// The least goes first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    /// It has been put off until all have had their turn that needn't borrow.
    is_second: bool,
    urgency: Urgency,
    queue_rank: QueueRank,
    ticket: AgeKey,
    /// Whether later gangs of its equivalence class follow it.
    leads_class: bool,
}

enum Verdict {
    Asks(Box<PendingScaleUp>),
    Later,
    /// The gangs behind it in its class may have better luck.
    NotThisGang,
    NotItsClass(Option<NoScaleUp>),
}

/// One choice. Its transaction has the quota of those who have been chosen.
struct Round<'a> {
    tx: Transaction<'a>,
    pending: &'a mut SchedulingQueue,
    /// Those who asked before.
    earlier: &'a BTreeMap<GangId, PendingScaleUp>,
    chosen: BTreeMap<GangId, PendingScaleUp>,
    /// The chosen gangs' own reservations, for which their quota now stands.
    opened: Vec<Owner>,
    /// How many pods the chosen workloads are resumed for.
    asking_pods: HashMap<QueueId, u32>,
}

fn turn_of(class: &EquivalenceClass, ticket: AgeKey, leads_class: bool) -> Reverse<Turn> {
    let (urgency, queue_rank) = (class.key.urgency, class.queue_rank.clone());
    Reverse(Turn { is_second: false, urgency, queue_rank, ticket, leads_class })
}

impl ScaleUps {
    /// Without `may_begin`, it looks only at those who ask already. It says how many gangs it has looked at.
    pub(super) fn choose(&mut self, state: &mut State, pending: &mut SchedulingQueue, may_begin: bool) -> usize {
        state.settle_shares();
        let mut earlier = std::mem::take(&mut self.all);
        let before: BTreeMap<GangId, (ScaleUp, bool)> =
            earlier.iter().map(|(&gang, asker)| (gang, (asker.scale_up.clone(), asker.plan.is_some()))).collect();
        earlier.retain(|&gang, asker| pending.get(gang).is_some() && !self.gives_up(state, gang, asker));

        let mut line = BinaryHeap::new();
        let mut looks = 0;
        if may_begin {
            self.refusals.clear();
            looks += pending.classes.len();
            let classes = pending.classes.values().filter(|class| self.is_worth_a_turn(state, pending, class));
            line.extend(classes.filter_map(|class| Some(turn_of(class, class.tickets().next()?, true))));
        }
        // What is reserved for a gang is taken from it only by those who may pass the reservation.
        let mut with_reservation = Vec::new();
        for (class, ticket) in earlier.keys().filter_map(|&gang| pending.class_of(gang).zip(pending.ticket_of(gang))) {
            match state.reservations.get(&Owner::ScaleUp(ticket.1)) {
                Some(_) => with_reservation.push(turn_of(class, ticket, false)),
                None => line.push(turn_of(class, ticket, false)),
            }
        }
        let (chosen, opened) = Default::default();
        // They are judged last, and must not lose their turn to those behind them.
        let mut asking_pods = HashMap::<QueueId, u32>::default();
        for gang in with_reservation.iter().map(|Reverse(turn)| turn.ticket.1) {
            let Some(class) = pending.class_of(gang) else { continue };
            *asking_pods.entry(class.key.queue).or_default() += self.pods_made_to_ask(pending, gang);
        }
        let mut round = Round { tx: state.begin(), pending, earlier: &earlier, chosen, opened, asking_pods };
        while let Some(Reverse(turn)) = line.pop() {
            looks += 1;
            line.extend(self.take_turn(&mut round, turn));
        }
        // The last in line is the first to find its quota gone.
        with_reservation.sort_unstable();
        for Reverse(turn) in with_reservation {
            self.take_turn(&mut round, Turn { is_second: true, ..turn });
        }
        self.all = std::mem::take(&mut round.chosen);
        drop(round);

        let is_as_before = |gang: &GangId| {
            before.get(gang).map(|(old, had_plan)| (old, *had_plan)) == self.get(*gang).map(|new| (new, true))
        };
        let changed: Vec<GangId> =
            before.keys().chain(self.all.keys()).copied().filter(|gang| !is_as_before(gang)).collect();
        for &gang in changed.iter().filter(|gang| !self.all.contains_key(gang)) {
            super::keeping::reserve(state, pending, gang, Default::default());
        }
        // Reasons have changed, also those of gangs that don't ask.
        state.revision += u64::from(!changed.is_empty());
        self.changed.extend(changed);
        self.has_chosen = true;
        self.keep_new_nodes(state, pending);
        looks
    }

    /// Whether the gang has waited for its nodes for as long as it may.
    fn gives_up(&mut self, state: &State, gang: GangId, asker: &mut PendingScaleUp) -> bool {
        let is_over = |asker: &PendingScaleUp| self.expiry_of(gang, asker).is_some_and(|expiry| expiry <= state.now);
        if !is_over(asker) {
            return false;
        }
        let Some(plan) = asker.plan.clone() else {
            // What it waits for is not known yet, so the next choice decides.
            asker.progress = state.now - self.limit.unwrap_or_default().saturating_sub(super::SETTLE);
            return false;
        };
        asker.progress = newest_node(state, &asker.scale_up.pods).map_or(asker.progress, |at| at.max(asker.progress));
        if !is_over(asker) {
            return false;
        }
        let until = self.backoffs.fail(plan.pool, state.now, self.limit.unwrap_or_default());
        self.last_failed.insert(gang, (asker.scale_up.flavors.clone(), until));
        true
    }

    fn is_worth_a_turn(&mut self, state: &State, pending: &SchedulingQueue, class: &EquivalenceClass) -> bool {
        let is_planned = || {
            class
                .first()
                .and_then(|gang| pending.request_of(gang))
                .is_some_and(|request| request.certainty != Certainty::Pods)
        };
        class.key.hero_role.hero().is_none()
            && class.assignments.least().any(|assignment| match is_limited(state, class.key.queue, assignment) {
                true => self.pools.has_headroom(state, assignment, CountedNodes::Registered),
                false => is_planned(),
            })
    }

    /// Gives the turns that follow from this one.
    fn take_turn(&mut self, round: &mut Round<'_>, turn: Turn) -> Vec<Reverse<Turn>> {
        let gang = turn.ticket.1;
        let Some(attempt) = attempt_of(&round.tx, round.pending, gang) else { return Vec::new() };
        let has_own_turn = turn.leads_class && round.earlier.contains_key(&gang);
        match if has_own_turn { Verdict::NotThisGang } else { self.judge(round, &attempt, turn.is_second) } {
            Verdict::Asks(asker) => {
                let own = own_reservations(gang);
                round.tx.open(&own);
                round.opened.extend(own);
                asker.plan.iter().for_each(|plan| _ = round.tx.charge(plan.queue, &plan.quota, UsageScope::Both));
                round.chosen.insert(gang, *asker);
            }
            Verdict::Later => return vec![Reverse(Turn { is_second: true, ..turn })],
            Verdict::NotThisGang => {}
            Verdict::NotItsClass(refusal) => {
                self.refusals.extend(refusal.map(|refusal| (attempt.class, refusal)));
                return Vec::new();
            }
        }
        let followers = round.pending.followers_of(gang).filter(|_| turn.leads_class);
        followers.map(|ticket| Reverse(Turn { ticket, ..turn.clone() })).collect()
    }

    fn judge(&mut self, round: &mut Round<'_>, attempt: &Attempt, may_borrow: bool) -> Verdict {
        let Round { tx, pending, earlier, chosen, opened, asking_pods } = round;
        let (gang, queue) = (attempt.gang, attempt.key.queue);
        let terms = self.terms.get(&gang).cloned().unwrap_or_default();
        let has_victims = attempt.is_nominated || tx.reservations.has_warned(gang);
        if terms.is_barred || has_victims || attempt.key.hero_role.hero().is_some() {
            return Verdict::NotThisGang;
        }
        let is_reserved =
            |gang: GangId| earlier.contains_key(&gang) && tx.reservations.get(&Owner::ScaleUp(gang)).is_some();
        let keeps_pods = is_reserved(gang);
        // After a restart, a request is there before its reservation is.
        let keeps_turn = is_reserved(gang) || earlier.contains_key(&gang) && terms.request.is_some();
        let is_next = || pending.blockers_before(gang).all(|ahead| chosen.contains_key(&ahead) || is_reserved(ahead));
        if !keeps_turn && !is_next() {
            return if may_borrow { Verdict::NotItsClass(None) } else { Verdict::Later };
        }
        let is_another_asking = || {
            let mut others = chosen.keys().chain(earlier.keys()).filter(|other| **other != gang);
            others.any(|&other| pending.class_of(other).is_some_and(|class| class.key.queue == queue))
        };
        let is_unlimited = !attempt.assignments.least().any(|assignment| is_limited(tx, queue, assignment));
        let before = earlier.get(&gang);
        if is_unlimited && before.is_none() && is_another_asking() {
            return Verdict::NotItsClass(None);
        }

        let mut passed = bypassable_reservations(tx, pending, gang);
        passed.retain(|owner| owner.waiting_gang() != Some(gang) && !opened.contains(owner));
        passed.retain(|owner| !(is_reserved(gang) && matches!(owner, Owner::ScaleUp(_))));
        let mut tx = tx.begin();
        tx.open(&own_reservations(gang)).open(&passed);
        let mut verdict = Verdict::NotItsClass(None);
        for assignment in self.in_order(&tx, attempt, before) {
            let flavors = assignment.flavors();
            let goes_on = before.filter(|before| before.scale_up.flavors == flavors);
            if terms.closed.iter().any(|(closed, until)| *closed == flavors && *until > tx.now) {
                verdict = Verdict::NotThisGang;
                continue;
            }
            let is_wanted = match goes_on {
                Some(_) => terms.request.is_some() || self.pools.has_headroom(&tx, assignment, CountedNodes::Usable),
                None if is_unlimited => never_fits(&mut tx, pending, assignment).is_some(),
                None => self.lacks_nodes(&mut tx, assignment),
            };
            if !is_wanted || !is_within_reach(&tx, queue, assignment) {
                continue;
            }
            let pool = PoolKey::of(&tx.quotas[queue].key, assignment);
            let refusal = match self.backoffs.until(&pool, tx.now).filter(|_| goes_on.is_none()) {
                Some(until) => Some(NoScaleUp::Backoff { flavors: flavors.clone(), until }),
                None if can_pay(&tx, queue, &assignment.total) => None,
                None if would_win_quota(&mut tx, pending, attempt, assignment) => None,
                None => Some(NoScaleUp::QuotaAskedFor),
            };
            let borrows =
                tx.quotas[queue].parent.is_some() && tx.quotas.would_borrow(queue, &assignment.total).is_some();
            if refusal.is_some() || borrows && !attempt.key.borrows {
                if let Verdict::NotItsClass(first @ None) = &mut verdict {
                    *first = refusal;
                }
                continue;
            }
            if borrows && !may_borrow {
                return Verdict::Later;
            }
            let Some((pods, plan)) = wanted_pods(&tx, pending, attempt, assignment) else { continue };
            if !keeps_pods {
                let sum = asking_pods.entry(queue).or_default();
                let with_own = *sum + self.pods_made_to_ask(pending, gang);
                if with_own > MAX_ASKING_PODS.max(*sum) {
                    return Verdict::NotItsClass(Some(NoScaleUp::TooManyPods));
                }
                *sum = with_own;
            }
            let (since, progress) = goes_on.map_or((tx.now, tx.now), |before| (before.scale_up.since, before.progress));
            let needed = plan.loads.iter().map(|(_, needed)| needed).sum();
            let scale_up = ScaleUp { since, flavors, pods, needed };
            return Verdict::Asks(Box::new(PendingScaleUp { scale_up, plan: Some(plan), progress }));
        }
        verdict
    }

    /// How many pods its workload is resumed for if the gang asks.
    fn pods_made_to_ask(&self, pending: &SchedulingQueue, gang: GangId) -> u32 {
        let by_pods = self.provisioning_of(gang).is_none();
        let planned = pending.request_of(gang).filter(|request| by_pods && request.certainty != Certainty::Pods);
        // One that is too wide even alone is never resumed, but may turn out to have a ProvisioningRequest.
        planned.map(|request| request.pods()).filter(|&pods| pods <= MAX_ASKING_PODS).unwrap_or(0)
    }

    fn lacks_nodes(&mut self, state: &mut State, assignment: &FlavorAssignment) -> bool {
        // A claim that is missing or not bound yet says nothing about the nodes.
        assignment.pod_sets.sets.iter().all(|pod_set| pod_set.shape.rules.unusable_claim.is_none())
            && self.pools.has_headroom(state, assignment, CountedNodes::Registered)
            && !has_place(state, assignment)
            && self.pools.may_supply(state, assignment, ClusterView::AsItIs)
    }

    /// The flavors that it asks in come first, and else those after the ones that it last asked in.
    fn in_order<'a>(
        &self,
        state: &State,
        attempt: &'a Attempt,
        before: Option<&PendingScaleUp>,
    ) -> Vec<&'a FlavorAssignment> {
        let queue = attempt.key.queue;
        let mut assignments: Vec<_> = attempt.assignments.least().collect();
        if state.quotas[queue].spec.fungibility.shuns_borrowing {
            assignments.sort_by_cached_key(|assignment| state.quotas.height(queue, &assignment.total));
        }
        let failed = self.last_failed.get(&attempt.gang).map(|(flavors, _)| flavors);
        let last = failed.and_then(|failed| assignments.iter().rposition(|assignment| assignment.flavors() == *failed));
        assignments.rotate_left(last.map_or(0, |last| last + 1));
        if let Some(before) = before {
            assignments.sort_by_cached_key(|assignment| assignment.flavors() != before.scale_up.flavors);
        }
        assignments
    }
}

fn own_reservations(gang: GangId) -> [Owner; 3] {
    [Owner::Starving(gang), Owner::ScaleUp(gang), Owner::Gang(gang)]
}
