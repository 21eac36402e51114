//! The promises.

use tutti::api::{Kind, SUSPENDED};
use tutti::cache::GangKey;
use tutti::model::{Amount, QueueKind};
use tutti::scheduler::Action;

use super::cluster::{Claim, Cluster};
use super::history::History;
use super::ledger::Ledger;
use super::manifests::{RESOURCE_NAMES, flavor_name};
use super::policy::{Judge, Reading, Victim, outranks};
use super::spec::{Dialect, RESOURCES, Setup, index_of};
use crate::world::Preempted;

fn assert_within_limits(setup: &Setup, ledger: &Ledger, whose: &str) {
    for queue in (0..setup.queues.len()).filter(|&index| setup.queues[index].is_leaf) {
        for pair in setup.flavors_of(queue).flat_map(|flavor| RESOURCES.map(|index| (flavor, index))) {
            assert!(ledger.is_within_limits(queue, pair), "{whose} pass a limit of q{queue} or above it on {pair:?}");
        }
    }
}

/// A gang that loses all it has is one victim.
pub fn victims_among(cluster: &Cluster, pods: &[String]) -> Vec<Victim> {
    let (mut victims, taken) = (Vec::new(), cluster.seats_where(|seat| pods.contains(&seat.pod)));
    for gang in 0..cluster.waiting.len() {
        let seats = cluster.running(gang) & taken;
        if seats != 0 && seats == cluster.running(gang) {
            victims.push(Victim { gang, seats, whole: true });
        } else if seats != 0 {
            let left = (cluster.running(gang) & !taken).count_ones() as usize;
            assert!(left >= cluster.gang(gang).minimum, "g{gang} is cut below its minimum");
            let members = cluster.each(seats).map(|member| cluster.seats_where(|seat| seat.pod == member.pod));
            victims.extend(members.map(|seats| Victim { gang, seats, whole: false }));
        }
    }
    victims
}

impl History {
    fn keys(&self) -> Vec<(usize, GangKey)> {
        self.world.scheduler.cache().gangs().map(|(_, gang)| (index_of(&gang.key.key.name), gang.key.clone())).collect()
    }

    pub fn assert_no_limit_is_passed(&self) {
        assert_within_limits(&self.setup, &self.cluster().ledger(0), "the pods");
    }

    /// The scheduler must have seen all that the API server has.
    pub fn assert_usage_is_reported(&mut self) {
        let (reports, setup) = (self.world.scheduler.queue_reports().queues, &self.setup);
        let cluster = self.cluster();
        let running = cluster.ledger(0);
        let [mut least_held, mut most_held, mut reported] = [(); 3].map(|()| Ledger::new(setup));
        for (index, gang) in setup.gangs.iter().enumerate() {
            let pods = self.pods_held_for(&cluster, index);
            least_held.charge(gang.queue, 0, gang.ask.map(|amount| amount * *pods.start() as i64));
            most_held.charge(gang.queue, 0, gang.ask.map(|amount| amount * *pods.end() as i64));
        }
        for (index, queue) in setup.queues.iter().enumerate() {
            let is_built_in = queue.dialect == Dialect::BuiltIn;
            let filter = reports.iter().filter(|queue_report| {
                queue_report.key.name == queue.name && (queue_report.key.kind == QueueKind::BuiltIn) == is_built_in
            });
            let lines: Vec<_> = filter.flat_map(|report| &report.lines).collect();
            for resource in RESOURCES {
                // Only the scheduler knows the flavor of a hold.
                let mut unexplained = 0;
                for flavor in setup.flavors_of(index) {
                    let of_pair = lines.iter().filter(|line| {
                        line.resource == RESOURCE_NAMES[resource]
                            && (line.flavor.is_empty() || line.flavor == flavor_name(flavor))
                    });
                    let used = (of_pair.map(|line| line.used).sum::<Amount>() / [1, 1000][resource]) as i64;
                    let least = running.total(index, (flavor, resource));
                    assert!(
                        used >= least,
                        "{} reports {used} of {:?}, and pods use {least}",
                        queue.name,
                        (flavor, resource)
                    );
                    unexplained += used - least;
                    reported.charge(
                        index,
                        flavor,
                        RESOURCES.map(|index| if index == resource && queue.is_leaf { used } else { 0 }),
                    );
                }
                let held = least_held.total(index, (0, resource))..=most_held.total(index, (0, resource));
                assert!(held.contains(&unexplained), "{} reports holds of {unexplained}, and has {held:?}", queue.name);
            }
        }
        assert_within_limits(setup, &reported, "pods and holds");
    }

    /// Looks at the preemptions of the last step, before which the scheduler `saw_all` or not.
    pub fn check_preemptions(&mut self, saw_all: bool) {
        let news = std::mem::take(&mut self.world.preemptions);
        for (victim, by, whole) in
            news.iter().map(|preempted| (index_of(&preempted.victim), index_of(&preempted.by), preempted.whole))
        {
            assert!(outranks(&self.setup, by, victim), "g{by} may never preempt g{victim}");
            self.takers.insert((victim, by));
            self.losses.push((victim, by, self.world.api.now));
            // What is promised to a preemptor yields to a gang that may preempt it, which then has to start instead.
            self.counts.overtaken += usize::from(whole && self.owed.remove(&victim));
            self.owed.insert(by);
        }
        if !news.is_empty() {
            let cluster = self.cluster();
            for Preempted { victim, by, .. } in news.iter().filter(|preempted| preempted.whole && preempted.pods > 0) {
                let began = cluster.each(cluster.running(index_of(victim))).map(|seat| seat.since).min();
                let has_waited = cluster.gang(index_of(by)).created < cluster.now && !self.has_faults;
                assert!(!(has_waited && began == Some(cluster.now)), "{victim} is bound and evicted in one instant");
            }
        }
        self.counts.preemptions += news.chunk_by(|a, b| a.by == b.by).count();
        if let Some(by) = news.first().map(|first| index_of(&first.by)).filter(|_| saw_all) {
            let cluster = self.cluster();
            let is_alone = self.holders(&cluster).iter().all(|&holder| holder == by);
            let is_alone = is_alone && !self.is_any_node_kept(&cluster);
            if is_alone && !self.may_be_held_back(&cluster, by, cluster.running(by) != 0) {
                self.judge_preemption(&news);
            }
        }
    }

    /// The pods that the notices and the actions under way take. `None` if others are being taken too.
    fn pods_taken(&self, cluster: &Cluster, news: &[Preempted]) -> Option<Vec<String>> {
        let goes_whole = |gang| news.iter().any(|notice| notice.whole && index_of(&notice.victim) == gang);
        let whole = cluster.seats.iter().filter(|seat| !seat.is_leaving && goes_whole(seat.gang));
        let mut pods: Vec<String> = whole.map(|seat| seat.pod.clone()).collect();
        for (_, action) in &self.world.in_flight {
            let name = &action.object().key.name;
            match action {
                Action::Evict { .. } | Action::Mark { .. } | Action::Suspend { .. } if goes_whole(index_of(name)) => {}
                Action::Evict { .. } => pods.push(name.to_string()),
                Action::Mark { .. } | Action::Suspend { .. } => return None,
                _ => {}
            }
        }
        (pods.len() == news.iter().map(|notice| notice.pods).sum::<usize>()).then_some(pods)
    }

    fn judge_preemption(&mut self, news: &[Preempted]) {
        let (cluster, by) = (self.cluster(), index_of(&news[0].by));
        let Some(pods) = self.pods_taken(&cluster, news) else { return };
        let is_in_full = |notice: &Preempted| {
            let size = cluster.running(index_of(&notice.victim)).count_ones() as usize;
            notice.by == news[0].by && size >= cluster.gang(index_of(&notice.victim)).minimum
        };
        // A gang that has lost members has holds, and claims on its own pods' room. One that is being bound has places
        // that the cluster doesn't show yet, and reclaims for its further members.
        let is_being_bound = self.count_under_way(by, |action| matches!(action, Action::Bind { .. })) > 0;
        if !news.iter().all(is_in_full) || cluster.is_partial(by) || is_being_bound {
            return;
        }
        let victims = victims_among(&cluster, &pods);
        // Members above the minimum may reclaim for several at once.
        let sizes = |claim: Claim| {
            (claim.pods..=if claim.is_elastic { cluster.waiting[by] } else { claim.pods })
                .map(move |pods| claim.for_pods(pods))
        };
        let mut claims: Vec<Claim> = cluster.claims(by).into_iter().flat_map(sizes).collect();
        claims.retain(|claim| {
            cluster.fits(claim, cluster.leaving() | cluster.seats_where(|seat| pods.contains(&seat.pod)))
        });
        assert!(!claims.is_empty(), "g{by} evicts {pods:?} in vain");
        claims.retain(|&claim| Judge::new(&cluster, claim, Reading::Generous).allows(&victims));
        assert!(!claims.is_empty(), "the policy doesn't let g{by} evict {pods:?}");
        claims.retain(|&claim| {
            let judge = Judge::new(&cluster, claim, Reading::Plain);
            (0..victims.len()).all(|index| !judge.is_plan(&[&victims[..index], &victims[index + 1..]].concat()))
        });
        assert!(!claims.is_empty(), "g{by} could spare one of {pods:?}");
        claims.retain(|&claim| !Judge::new(&cluster, claim, Reading::Generous).could_stay(&victims));
        assert!(!claims.is_empty(), "one of {pods:?} would restart at once where it was");
        self.counts.judged += 1;
        self.victims = pods;
    }

    /// The gangs that this one may leave alone, so that evictions stop.
    fn takers_of(&self, gang: usize) -> Vec<usize> {
        let (mut takers, mut next) = (vec![gang], 0);
        while let Some(&victim) = takers.get(next) {
            let new = self.takers.iter().filter(|(index, by)| *index == victim && !takers.contains(by));
            takers.extend(new.map(|(_, by)| *by).collect::<Vec<_>>());
            next += 1;
        }
        takers
    }

    /// Says whether all is at rest: no pod is shutting down, and no gang waits for a lost member.
    pub fn assert_nothing_waits_in_vain(&mut self) -> bool {
        self.assert_usage_is_reported();
        let waiting = self.cluster().waiting;
        for (gang, key) in self.keys().into_iter().filter(|(gang, _)| waiting[*gang] > 0) {
            let reason = self.world.scheduler.reason(&key).unwrap_or_else(|| panic!("g{gang} waits without a reason"));
            self.reasons.insert(gang, reason.to_string());
        }
        let cluster = self.cluster();
        let holders = self.holders(&cluster);
        let is_at_rest = cluster.leaving() == 0 && !(0..waiting.len()).any(|gang| cluster.is_partial(gang));
        let (mut waits, mut ahead_by_usage) = (0, 0);
        assert!(!is_at_rest || self.owed.is_empty() || self.has_faults, "{:?} evicted, and didn't start", self.owed);

        for index in (0..waiting.len()).filter(|_| holders.is_empty() && !self.is_any_node_kept(&cluster)) {
            // A Job that made no pods when it was last admitted might evict in vain, and waits for free room.
            let job = self.world.api.get(Kind::Job, &self.setup.gangs[index].name);
            let may_preempt = is_at_rest && job.is_none_or(|job| job["metadata"]["annotations"][SUSPENDED] != "NoPods");
            let takers = self.takers_of(index);
            for claim in cluster.claims(index) {
                if cluster.is_behind(&claim)
                    || self.may_pause(&cluster, &claim)
                    || self.may_be_held_back(&cluster, index, claim.is_elastic)
                {
                    continue;
                }
                waits += 1;
                ahead_by_usage += usize::from(cluster.has_passed_an_older_gang(index));
                assert!(!cluster.fits(&claim, 0), "{claim:?} has quota and place, yet it waits");
                let plan = may_preempt.then(|| {
                    Judge::new(&cluster, claim, Reading::Plain).any_plan(|victim| !takers.contains(&victim.gang))
                });
                let plan = plan.flatten().filter(|plan| !self.may_put_off(&cluster, &claim, plan));
                let pods = plan.map(|plan| {
                    plan.iter().flat_map(|victim| cluster.each(victim.seats)).map(|seat| &seat.pod).collect::<Vec<_>>()
                });
                assert!(pods.is_none(), "{claim:?} could evict {pods:?}, yet it says {:?}", self.reasons.get(&index));
            }
        }
        self.counts.waits += waits;
        self.counts.waits_ahead_by_usage += ahead_by_usage;
        is_at_rest
    }

    /// A new scheduler tries every gang, so it finds any that the old one let sleep for too long. All must be at rest.
    pub fn assert_a_restart_changes_nothing(&mut self) {
        // A starving gang's nodes are not written down, and may be chosen differently. Nor are patience and backoffs.
        let cluster = self.cluster();
        let is_timed = |gang: usize| {
            cluster.waiting[gang] > 0
                && self.reasons.get(&gang).is_some_and(|reason| {
                    reason.starts_with("AwaitingPreemption") || reason.starts_with("BorrowingBackoff")
                })
        };
        // Nor is usage stored here, so a strict queue may get another head.
        let may_move_up = |gang: usize| {
            cluster.waiting[gang] > 0
                && self.reasons.get(&gang).is_some_and(|reason| reason.starts_with("BehindInQueue"))
                && cluster.peers_of(gang).any(|other| cluster.order_of(gang, other).is_none())
        };
        // No reason is written here, so a restart forgets for whom a new node was kept.
        let may_differ = self.is_any_node_kept(&cluster)
            || (0..self.setup.gangs.len())
                .any(|gang| self.is_starving(&cluster, gang) || is_timed(gang) || may_move_up(gang));
        self.world.restart();
        let takes_back = self
            .world
            .preemptions
            .iter()
            .any(|preempted| self.takers.iter().any(|(victim, _)| *victim == index_of(&preempted.by)));
        let starts = self.holders(&self.cluster());
        let is_idle = self.world.preemptions.is_empty() && starts.is_empty();
        assert!(is_idle || takes_back || may_differ, "a restart starts {starts:?}");
        self.takers.clear();
        self.check_preemptions(true);
        self.settle();
    }
}
