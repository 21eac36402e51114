//! The promises.

use tutti::api::{Kind, SUSPENDED};
use tutti::cache::{GangKey, Stage};
use tutti::model::{Amount, Code, QueueKind};

use super::cluster::{Claim, Cluster};
use super::history::History;
use super::ledger::Ledger;
use super::manifests::{RESOURCE_NAMES, flavor_name};
use super::policy::{Judge, Reading, Victim, outranks};
use super::spec::{Dialect, RESOURCES, Setup, index_of};
use crate::world::Preempted;

fn assert_within_limits(setup: &Setup, ledger: &Ledger, whose: &str) {
    for queue in (0..setup.queues.len()).filter(|&own| setup.queues[own].is_leaf) {
        for pair in setup.flavors_of(queue).flat_map(|flavor| RESOURCES.map(|own| (flavor, own))) {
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

    /// The gangs that have room which the API server doesn't show.
    fn holders(&mut self) -> Vec<usize> {
        let mut keys = self.keys();
        let scheduler = &mut self.world.scheduler;
        keys.retain(|(_, key)| {
            scheduler.held(key) > 0 || scheduler.reason(key).is_some_and(|own| own.code == Code::AwaitingPreemption)
        });
        let binding = scheduler.cache().pods().filter(|entry| entry.stage() == Stage::Binding);
        keys.iter().map(|(gang, _)| *gang).chain(binding.map(|entry| index_of(&entry.meta.key.name))).collect()
    }

    pub fn assert_no_limit_is_passed(&self) {
        assert_within_limits(&self.setup, &self.cluster().ledger(0), "the pods");
    }

    /// The scheduler must have seen all that the API server has.
    pub fn assert_usage_is_reported(&mut self) {
        let (reports, setup) = (self.world.scheduler.queue_reports().queues, &self.setup);
        let (running, mut held, mut reported) = (self.cluster().ledger(0), Ledger::new(setup), Ledger::new(setup));
        let binding = self.world.scheduler.cache().pods().filter(|entry| entry.stage() == Stage::Binding);
        let holds = self.keys().into_iter().map(|(gang, key)| (gang, self.world.scheduler.held(&key)));
        for (gang, pods) in holds.chain(binding.map(|entry| (index_of(&entry.meta.key.name), 1))) {
            held.charge(setup.gangs[gang].queue, 0, setup.gangs[gang].ask.map(|amount| amount * pods as i64));
        }
        for (index, queue) in setup.queues.iter().enumerate() {
            let is_built_in = queue.dialect == Dialect::BuiltIn;
            let own = reports
                .iter()
                .filter(|own| own.key.name == queue.name && (own.key.kind == QueueKind::BuiltIn) == is_built_in);
            let lines: Vec<_> = own.flat_map(|report| &report.lines).collect();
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
                        RESOURCES.map(|own| if own == resource && queue.is_leaf { used } else { 0 }),
                    );
                }
                assert_eq!(
                    unexplained,
                    held.total(index, (0, resource)),
                    "{} reports other holds than it has",
                    queue.name
                );
            }
        }
        assert_within_limits(setup, &reported, "pods and holds");
    }

    /// Looks at the preemptions of the last step, before which the scheduler `saw_all` or not.
    pub fn check_preemptions(&mut self, saw_all: bool) {
        let news = std::mem::take(&mut self.world.preemptions);
        for (victim, by, whole) in news.iter().map(|own| (index_of(&own.victim), index_of(&own.by), own.whole)) {
            assert!(outranks(&self.setup, by, victim), "g{by} may never preempt g{victim}");
            self.takers.insert((victim, by));
            // What is promised to a preemptor yields to a gang that may preempt it, which then has to start instead.
            self.counts.overtaken += usize::from(whole && self.owed.remove(&victim));
            self.owed.insert(by);
        }
        self.counts.preemptions += news.chunk_by(|a, b| a.by == b.by).count();
        if saw_all && !news.is_empty() && self.holders() == [index_of(&news[0].by)] {
            self.judge_preemption(&news);
        }
    }

    fn judge_preemption(&mut self, news: &[Preempted]) {
        let doomed =
            self.world.scheduler.cache().pods().filter(|own| own.stage() == Stage::Leaving && !own.pod.terminating);
        let pods: Vec<String> = doomed.map(|entry| entry.meta.key.name.to_string()).collect();
        let (cluster, by) = (self.cluster(), index_of(&news[0].by));
        let is_in_full = |own: &Preempted| {
            let size = cluster.running(index_of(&own.victim)).count_ones() as usize;
            own.by == news[0].by && size >= cluster.gang(index_of(&own.victim)).minimum
        };
        // A gang that has lost members has holds, and claims on its own pods' room.
        let is_repair = (1..cluster.gang(by).minimum).contains(&(cluster.running(by).count_ones() as usize));
        if pods.len() != news.iter().map(|own| own.pods).sum::<usize>() || !news.iter().all(is_in_full) || is_repair {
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
        self.counts.judged += 1;
        self.victims = pods;
    }

    /// The gangs that this one may leave alone, so that evictions stop.
    fn takers_of(&self, gang: usize) -> Vec<usize> {
        let (mut takers, mut next) = (vec![gang], 0);
        while let Some(&victim) = takers.get(next) {
            let new = self.takers.iter().filter(|(own, by)| *own == victim && !takers.contains(by));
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
            assert!(self.world.scheduler.reason(&key).is_some(), "g{gang} waits without a reason");
        }
        let (holders, cluster) = (self.holders(), self.cluster());
        let is_partial =
            |gang| (1..cluster.gang(gang).minimum).contains(&(cluster.running(gang).count_ones() as usize));
        let is_at_rest = cluster.leaving() == 0 && !(0..waiting.len()).any(is_partial);
        assert!(!is_at_rest || holders.is_empty(), "{holders:?} hold room for nothing");
        assert!(!is_at_rest || self.owed.is_empty() || self.has_faults, "{:?} evicted, and didn't start", self.owed);
        for index in (0..waiting.len()).filter(|_| holders.is_empty()) {
            // A Job that made no pods when it was last admitted might evict in vain, and waits for free room.
            let job = self.world.api.get(Kind::Job, &self.setup.gangs[index].name);
            let may_preempt = is_at_rest && job.is_none_or(|job| job["metadata"]["annotations"][SUSPENDED] != "NoPods");
            let takers = self.takers_of(index);
            for claim in cluster.claims(index).into_iter().filter(|claim| !cluster.is_behind(claim)) {
                assert!(!cluster.fits(&claim, 0), "{claim:?} has quota and place, yet it waits");
                let plan = may_preempt
                    .then(|| Judge::new(&cluster, claim, Reading::Plain).any_plan(|own| !takers.contains(&own.gang)));
                let pods = plan.flatten().map(|plan| {
                    plan.iter().flat_map(|own| cluster.each(own.seats)).map(|seat| &seat.pod).collect::<Vec<_>>()
                });
                assert!(pods.is_none(), "{claim:?} could evict {pods:?}, yet it waits");
            }
        }
        is_at_rest
    }

    /// A new scheduler tries every gang, so it finds any that the old one let sleep for too long. All must be at rest.
    pub fn assert_a_restart_changes_nothing(&mut self) {
        self.world.restart();
        let takes_back =
            self.world.preemptions.iter().any(|own| self.takers.iter().any(|(victim, _)| *victim == index_of(&own.by)));
        let is_idle = self.world.preemptions.is_empty() && self.holders().is_empty();
        assert!(is_idle || takes_back, "a restart starts {:?}", self.holders());
        self.takers.clear();
        self.check_preemptions(true);
        self.settle();
    }
}
