//! Which sets of victims a queue's policy allows.

use std::collections::BTreeSet;

use tutti::model::{FairRule, Victims};

use super::cluster::{Claim, Cluster, Seats};
use super::ledger::Ledger;
use super::spec::{Dialect, RESOURCES, Setup};

/// Upstream's rules leave some cases to the order of its search. What is plainly allowed must be done, and what is
/// done must be allowed on a generous reading.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    Plain,
    Generous,
}

/// In the order in which they are to be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ground {
    Reclaim,
    /// The claimant's queue must end within its own quota.
    ReclaimWithinShare,
    FairSharing,
    WhileBorrowing,
    InQueue,
}

/// A whole gang, or one member above its minimum.
#[derive(Clone, Copy, Debug)]
pub struct Victim {
    pub gang: usize,
    pub seats: Seats,
    pub whole: bool,
}

pub fn seats_of(victims: &[Victim]) -> Seats {
    victims.iter().fold(0, |seats, victim| seats | victim.seats)
}

/// What the priorities and ages of the two gangs allow, whatever the queues use.
pub fn outranks(setup: &Setup, gang: usize, victim: usize) -> bool {
    let (ours, theirs) = (&setup.gangs[gang], &setup.gangs[victim]);
    let queue = &setup.queues[ours.queue];
    let is_in_reach = setup.path(ours.queue).last() == setup.path(theirs.queue).last()
        && setup.apart(theirs.queue, ours.queue).all(|apart| !setup.queues[apart].is_unreclaimable);
    is_in_reach
        && match if ours.queue == theirs.queue { queue.within } else { queue.reclaim } {
            Victims::Never => false,
            Victims::LowerPriority => theirs.priority < ours.priority,
            Victims::LowerOrNewerEqualPriority if setup.has_turns => theirs.priority < ours.priority,
            Victims::LowerOrNewerEqualPriority => (theirs.priority, gang) < (ours.priority, victim),
            Victims::Any => true,
        }
}

pub struct Judge<'a> {
    pub cluster: &'a Cluster<'a>,
    pub claim: Claim,
    reading: Reading,
    /// A victim in another queue must borrow one of these.
    contested: Vec<usize>,
    /// Volcano's, by queue and resource.
    shares: Vec<[Option<i64>; 2]>,
    /// By gang.
    pub grounds: Vec<Option<Ground>>,
}

impl<'a> Judge<'a> {
    pub fn new(cluster: &'a Cluster<'a>, claim: Claim, reading: Reading) -> Self {
        let mut contested = cluster.short_of(&claim, cluster.leaving());
        if contested.is_empty() || reading == Reading::Generous {
            contested = RESOURCES.into_iter().filter(|&index| claim.total[index] > 0).collect();
        }
        let (demand, queues) = (cluster.demand(), cluster.setup.queues.iter().enumerate());
        let shares = queues.map(|(index, queue)| {
            RESOURCES.map(|other_index| {
                (queue.dialect == Dialect::Volcano).then(|| demand.share(index, other_index)).flatten()
            })
        });
        let mut judge = Judge { cluster, claim, reading, contested, shares: shares.collect(), grounds: Vec::new() };
        judge.grounds = (0..cluster.waiting.len()).map(|gang| judge.ground(gang)).collect();
        judge
    }

    fn ledger(&self, without: Seats) -> Ledger<'a> {
        self.cluster.ledger(without | self.cluster.leaving())
    }

    fn with_claim(&self, without: Seats) -> Ledger<'a> {
        self.ledger(without).charged(self.claim.queue, self.claim.flavor, self.claim.total)
    }

    /// How far the queue is above its share. It is negative below it.
    fn excess(&self, ledger: &Ledger, queue: usize, resource: usize) -> Option<i64> {
        let pair = (self.claim.flavor, resource);
        match self.cluster.setup.queues[queue].dialect {
            Dialect::Kueue => Some(ledger.usage(queue, pair) - ledger.quota(queue, pair)),
            _ => Some(ledger.total(queue, pair) - self.shares[queue][resource]?),
        }
    }

    /// Whether the queue states what it deserves, and that is none of what these pods ask for.
    fn deserves_none_of(&self, queue: usize, gang: usize) -> bool {
        let deserved = self.cluster.setup.queues[queue].deserved;
        deserved != [None; 2]
            && RESOURCES.into_iter().all(|index| self.cluster.gang(gang).ask[index] == 0 || deserved[index].is_none())
    }

    /// Whether the claim is within the share of the queue, which is its own or an ancestor.
    fn is_entitled(&self, queue: usize, without: Seats) -> bool {
        let (before, after) = (self.ledger(without), self.with_claim(without));
        let is_within = |index: usize| match self.reading {
            Reading::Plain => {
                self.excess(&before, queue, index).is_none_or(|excess| excess + self.claim.total[index] <= 0)
            }
            Reading::Generous => self.excess(&after, queue, index).is_none_or(|excess| excess <= 0),
        };
        RESOURCES.into_iter().filter(|&index| self.claim.total[index] > 0).all(is_within)
            && !self.deserves_none_of(queue, self.claim.gang)
    }

    /// Kueue doesn't try for a gang that must borrow whatever it evicts, unless a policy is meant for that.
    fn may_try(&self) -> bool {
        let (setup, queue) = (self.cluster.setup, &self.cluster.setup.queues[self.claim.queue]);
        let mut below_root = setup.path(self.claim.queue).filter(|&path| setup.queues[path].parent.is_some());
        queue.dialect != Dialect::Kueue
            || self.reading == Reading::Generous
            || self.is_entitled(self.claim.queue, Seats::MAX)
            || below_root.any(|index| self.is_entitled(index, 0))
            || queue.while_borrowing.is_some()
            || setup.is_fair(self.claim.queue) && queue.reclaim != Victims::Never
    }

    /// Nor does it try to come within its quota by victims of its own, once its queue has used that up.
    fn may_settle(&self) -> bool {
        let has_some_left =
            |index: usize| self.excess(&self.ledger(0), self.claim.queue, index).is_none_or(|excess| excess < 0);
        self.reading == Reading::Generous
            || self.cluster.setup.queues[self.claim.queue].while_borrowing.is_some()
            || RESOURCES.into_iter().filter(|&index| self.claim.total[index] > 0).all(has_some_left)
    }

    /// Whether one of the victims could run on beside the claimant, and so would restart at once where it was.
    pub fn could_stay(&self, victims: &[Victim]) -> bool {
        victims.iter().any(|victim| self.fits_without(seats_of(victims) & !victim.seats))
    }

    fn ground(&self, gang: usize) -> Option<Ground> {
        let (setup, claim, victim) = (self.cluster.setup, &self.claim, self.cluster.gang(gang));
        let is_low = |highest| victim.priority <= highest && victim.priority < self.cluster.gang(claim.gang).priority;
        match () {
            () if gang == claim.gang || self.cluster.running(gang) == 0 || !outranks(setup, claim.gang, gang) => None,
            () if victim.queue == claim.queue => (!claim.is_elastic && self.may_try()).then_some(Ground::InQueue),
            () if setup.apart(claim.queue, victim.queue).any(|apart| self.is_entitled(apart, 0)) => {
                Some(Ground::Reclaim)
            }
            () if claim.is_elastic => None,
            () if setup.is_fair(claim.queue) => Some(Ground::FairSharing),
            () if setup.queues[claim.queue].while_borrowing.is_some_and(is_low) => Some(Ground::WhileBorrowing),
            () => Some(Ground::ReclaimWithinShare),
        }
    }

    /// Whether a victim in another queue may be the next to go.
    fn may_go(&self, victim: &Victim, gone: Seats) -> bool {
        let (setup, claim, gang) = (self.cluster.setup, &self.claim, self.cluster.gang(victim.gang));
        let (before, after) = (self.ledger(gone), self.ledger(gone | victim.seats));
        let used = || self.contested.iter().copied().filter(|&contested| gang.ask[contested] > 0);
        let borrows = |queue| {
            used().any(|used| self.excess(&before, queue, used) > Some(0) || self.deserves_none_of(queue, victim.gang))
        };
        let keeps_guarantee = |queue: usize| {
            let is_kept = |index: usize| {
                gang.ask[index] == 0 || after.total(queue, (0, index)) >= setup.queues[queue].guarantee[index]
            };
            RESOURCES.into_iter().all(is_kept)
        };
        self.cluster.each(victim.seats).all(|seat| seat.flavor == claim.flavor)
            && setup.apart(gang.queue, claim.queue).all(|queue| borrows(queue) && keeps_guarantee(queue))
            && (self.grounds[victim.gang] != Some(Ground::FairSharing) || self.is_fair(victim, gone))
    }

    fn is_fair(&self, victim: &Victim, gone: Seats) -> bool {
        let (setup, ours, theirs) = (self.cluster.setup, self.claim.queue, self.cluster.gang(victim.gang).queue);
        // Victims in its own queue don't lower its share. If they did, two queues could keep taking from each other.
        let in_our_queue = self.cluster.seats_where(|seat| self.cluster.gang(seat.gang).queue == ours);
        let with_claim = self.with_claim(gone & !in_our_queue);
        let is_within_quota = |&index: &usize| self.excess(&with_claim, ours, index) <= Some(0);
        let short = self.cluster.short_of(&self.claim, self.cluster.leaving());
        if self.reading == Reading::Generous
            && if short.is_empty() { &self.contested } else { &short }.iter().all(is_within_quota)
        {
            return true;
        }
        let number = with_claim.fair_share(setup.apart(ours, theirs).last().unwrap());
        let other = |without| self.ledger(without).fair_share(setup.apart(theirs, ours).last().unwrap());
        setup.fair_rules.iter().any(|rule| match rule {
            FairRule::LessThanOrEqualToFinalShare => number < other(gone | victim.seats) + self.tolerance(),
            FairRule::LessThanInitialShare => number < other(gone) - 1e-5,
        })
    }

    /// Equal shares may round either way.
    fn tolerance(&self) -> f64 {
        if self.reading == Reading::Plain { -1e-5 } else { 1e-5 }
    }

    fn may_go_in_some_order(&self, victims: &[&Victim], gone: Seats, tried: &mut BTreeSet<Seats>) -> bool {
        let is_new = tried.insert(gone);
        let is_first = |index: usize| {
            let rest = [&victims[..index], &victims[index + 1..]].concat();
            // Members of one gang are alike, so one order of them stands for all.
            victims[..index].iter().all(|other| other.gang != victims[index].gang)
                && self.may_go(victims[index], gone)
                && self.may_go_in_some_order(&rest, gone | victims[index].seats, tried)
        };
        victims.is_empty() || is_new && (0..victims.len()).any(is_first)
    }

    pub fn allows(&self, victims: &[Victim]) -> bool {
        let on = |ground| victims.iter().filter(move |victim| self.grounds[victim.gang] == ground);
        let item = on(Some(Ground::InQueue)).fold(0, |seats, victim| seats | victim.seats);
        let others: Vec<&Victim> = victims.iter().filter(|victim| victim.seats & item == 0).collect();
        let is_plain = self.reading == Reading::Plain;
        on(None).count() == 0
            && (on(Some(Ground::ReclaimWithinShare)).count() == 0 || self.is_entitled(self.claim.queue, item))
            && (on(Some(Ground::ReclaimWithinShare)).count() == 0 || self.may_settle())
            && !(is_plain && on(Some(Ground::FairSharing)).count() > 0 && others.len() > 1)
            && self.may_go_in_some_order(&others, if is_plain { 0 } else { item }, &mut BTreeSet::new())
    }

    pub fn fits_without(&self, seats: Seats) -> bool {
        self.cluster.fits(&self.claim, seats | self.cluster.leaving())
    }

    pub fn is_plan(&self, victims: &[Victim]) -> bool {
        self.fits_without(seats_of(victims)) && self.allows(victims)
    }
}
