//! Who may be a victim at all, and on what ground.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::engine::Engine;
use crate::engine::admit::Suit;
use crate::engine::quota::{Books, PairId, QueueId, Sum};
use crate::model::{Amount, GangId, Tenancy, Victims};

/// Why a gang may be preempted. Earlier grounds are used first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ground {
    /// It is preemptible, and was lent room that the preemptor is saving up.
    Backfill,
    /// Its queue borrows what the preemptor's queue is entitled to.
    Reclaim,
    /// The same, if the preemptor's queue comes within its share by victims of its own.
    ReclaimWithinShare,
    /// Its queue has more than a hero leaves it, and the preemptor's has less.
    Claim,
    /// Its queue has more than its fair share.
    FairSharing,
    /// Both queues borrow, and it has the lower priority.
    WhileBorrowing,
    InQueue,
}

/// A gang that the policy allows as a victim.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub gang: GangId,
    pub queue: QueueId,
    pub ground: Ground,
}

#[derive(Clone)]
pub struct Claim {
    pub among: Arc<BTreeSet<GangId>>,
    /// What is promised is taken back whatever the queues' policies are, and from any tree.
    pub is_promised: bool,
}

fn permits(policy: Victims, suit: &Suit, victim: &Tenancy) -> bool {
    let priority = suit.rank.priority.0;
    match policy {
        Victims::Never => false,
        Victims::LowerPriority => victim.priority < priority,
        Victims::LowerOrNewerEqualPriority => {
            victim.priority < priority
                || victim.priority == priority && victim.queued > (suit.rank.created, suit.rank.arrival)
        }
        Victims::Any => true,
    }
}

impl Engine {
    fn exposed_to(&self, suit: &Suit, queue: QueueId, policy: Victims) -> impl Iterator<Item = (GangId, i32)> {
        let highest = match policy {
            Victims::Never => i64::MIN,
            Victims::LowerPriority => i64::from(suit.rank.priority.0) - 1,
            Victims::LowerOrNewerEqualPriority => suit.rank.priority.0.into(),
            Victims::Any => i64::MAX,
        };
        let gangs = self.tenants.exposed(queue).take_while(move |(priority, _)| i64::from(*priority) <= highest);
        // A lower priority settles it without the terms, and looking those up is what takes the time.
        let is_permitted = move |gang| {
            self.tenants.get(gang).and_then(|own| own.terms.as_ref()).is_some_and(|terms| permits(policy, suit, terms))
        };
        gangs.map(|(priority, gang)| (gang, priority)).filter(move |&(gang, priority)| {
            gang != suit.gang && (priority < suit.rank.priority.0 || is_permitted(gang))
        })
    }

    /// Members above the minimum may only take back their queue's share.
    pub(super) fn own_candidates(&self, suit: &Suit) -> impl Iterator<Item = (GangId, i32)> {
        let policy =
            if suit.rank.elastic { Victims::Never } else { self.quotas[suit.plea.queue].spec.preemption.within };
        self.exposed_to(suit, suit.plea.queue, policy)
    }

    /// Under fair sharing, the shares of the gang's queue and of its ancestors with the gang added. Victims in its own
    /// queue are not taken off: they may yet be spared, and two queues would then take from each other in turn.
    pub(super) fn shares_with(&mut self, suit: &Suit, total: &Sum) -> Vec<Amount> {
        let queue = suit.plea.queue;
        let path: Vec<_> = self.quotas.below_root(queue).take_while(|_| self.quotas.is_fair(queue)).collect();
        path.iter().map(|&own| self.share_with(own, queue, total)).collect()
    }

    pub(super) fn candidates(&self, suit: &Suit, total: &Sum, contested: &Sum, shares: &[Amount]) -> Vec<Candidate> {
        if let Some(claim) = &suit.claim {
            return self.debtors(suit, claim);
        }
        let (queue, takers) = (suit.plea.queue, self.takers_of(suit.gang));
        let mut found = Vec::new();
        if self.may_preempt_at_all(suit, total) {
            found.extend(self.own_candidates(suit).map(|(gang, _)| Candidate { gang, queue, ground: Ground::InQueue }));
        }
        let policy = self.quotas[queue].spec.preemption;
        for (other, is_outranked) in self.borrowers(suit, total, contested, shares) {
            for (gang, priority) in self.exposed_to(suit, other, policy.reclaim) {
                let is_below = |highest| priority <= highest && priority < suit.rank.priority.0;
                let ground = match () {
                    () if is_outranked => Ground::Reclaim,
                    () if self.quotas.is_fair(queue) && self.quotas.is_entitled(queue, contested) => Ground::Reclaim,
                    () if self.quotas.is_fair(queue) => Ground::FairSharing,
                    () if policy.while_borrowing.is_some_and(is_below) => Ground::WhileBorrowing,
                    () => Ground::ReclaimWithinShare,
                };
                found.push(Candidate { gang, queue: other, ground });
            }
        }
        found.retain(|own| takers.len() == 1 || !takers.contains(&own.gang));
        if suit.evicts_guests {
            found.retain(|own| !self.reserves.guests.contains(&own.gang));
            let guest = |&gang: &GangId| {
                Some(Candidate { gang, queue: self.tenants.get(gang)?.listed?.0[0], ground: Ground::Backfill })
            };
            found.extend(self.reserves.guests.iter().filter_map(guest));
        }
        found
    }

    fn debtors(&self, suit: &Suit, claim: &Claim) -> Vec<Candidate> {
        let (quotas, own) = (&self.quotas, suit.plea.queue);
        let candidate = |&gang: &GangId| {
            let tenant = self.tenants.get(gang)?;
            let (queue, terms) = tenant.queue.zip(tenant.terms.as_ref())?;
            let is_reclaimable = || {
                quotas[queue].root == quotas[own].root
                    && quotas.apart_from(queue, own).all(|theirs| quotas[theirs].spec.reclaimable)
                    && permits(quotas[own].spec.preemption.reclaim, suit, terms)
            };
            (queue != own && (claim.is_promised || is_reclaimable())).then_some(Candidate {
                gang,
                queue,
                ground: Ground::Claim,
            })
        };
        claim.among.iter().filter_map(candidate).collect()
    }

    /// As in Kueue, a gang that must borrow whatever it evicts preempts only under a policy that is meant for that.
    pub(super) fn may_preempt_at_all(&self, suit: &Suit, total: &Sum) -> bool {
        let (queue, branch) = (suit.plea.queue, &self.quotas[suit.plea.queue]);
        let policy = branch.spec.preemption;
        !branch.is_flavored()
            || total.iter().all(|(pair, amount)| amount <= branch.cell(pair).share)
            || self.quotas.below_root(queue).any(|own| self.quotas.is_entitled(own, total))
            || policy.reclaim != Victims::Never && (policy.while_borrowing.is_some() || self.quotas.is_fair(queue))
    }

    /// The other queues that it may take from, each with whether the gang is within a share that has a claim on it.
    fn borrowers(&self, suit: &Suit, total: &Sum, contested: &Sum, shares: &[Amount]) -> Vec<(QueueId, bool)> {
        let (quotas, queue) = (&self.quotas, suit.plea.queue);

        let (mut found, mut is_outranked) = (Vec::new(), false);
        if quotas[queue].spec.preemption.reclaim == Victims::Never {
            return found;
        }
        let may_settle = !quotas.is_fair(queue)
            && self.may_preempt_at_all(suit, total)
            && self.excess_without_own(suit, total).is_none();
        let borrows =
            |own: &QueueId| quotas[*own].loose > 0 || contested.iter().any(|(pair, _)| quotas.is_borrower(*own, pair));
        for (level, (own, parent)) in quotas.path(queue).filter_map(|own| Some((own, quotas[own].parent?))).enumerate()
        {
            is_outranked |= quotas.is_entitled(own, total);
            if !is_outranked && !self.preempts_while_borrowing(suit) && !may_settle {
                continue;
            }
            let mut open: Vec<QueueId> =
                quotas[parent].children.iter().copied().filter(|other| *other != own).collect();
            if let Some(&share) = shares.get(level).filter(|_| !is_outranked && !quotas.is_entitled(queue, contested)) {
                open.retain(|&other| borrows(&other) && quotas.weighted_share(other) >= share);
            }
            while let Some(other) = open.pop() {
                if quotas[other].spec.reclaimable && borrows(&other) {
                    open.extend(&quotas[other].children);
                    found.extend(quotas[other].children.is_empty().then_some((other, is_outranked)));
                }
            }
        }
        found
    }

    /// A pair that the gang would borrow even without all the candidates in its own queue, and how much of it.
    pub(super) fn excess_without_own(&self, suit: &Suit, total: &Sum) -> Option<(PairId, Amount)> {
        let mut freed = Sum::default();
        let seats = self.own_candidates(suit).flat_map(|(gang, _)| &self.tenants.all[gang].seats);
        let counted = seats.map(|&seat| &self.residents[seat]).filter(|own| own.lifts == 0 && own.books != Books::Now);
        counted.filter_map(|own| own.bill.as_ref()).for_each(|bill| freed.add(&bill.sum, 1));
        let excess = |(pair, amount)| (pair, amount - freed.get(pair) - self.quotas.slack(suit.plea.queue, pair));
        total.iter().map(excess).find(|(_, excess)| *excess > 0)
    }

    pub(super) fn preempts_while_borrowing(&self, suit: &Suit) -> bool {
        let queue = suit.plea.queue;
        !suit.rank.elastic
            && (self.quotas.is_fair(queue) || self.quotas[queue].spec.preemption.while_borrowing.is_some())
    }
}
