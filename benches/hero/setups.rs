//! The full clusters and the heroes that `plan` measures.

use fastrand::Rng;
use serde_json::{Value, json};
use tutti::model::{Time, format_time};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

pub const HERO: &str = "hero";
/// When the hero is submitted. The other gangs have started in the week before.
pub const ARRIVAL: Time = Time(7 * 86_400_000);

const NODES: usize = 5_000;
const GANGS: usize = 20_000;
const GPUS_PER_NODE: u32 = 8;
const NODES_PER_RACK: usize = 20;
const NODES_IN_FIRST_ZONE: usize = 4_000;
const ZONE: &str = "example.com/zone";
const RACK: &str = "example.com/rack";

/// Of 100 gangs, so many have so many pods of so many GPUs. Either mix fills the nodes exactly.
const UNIFORM: &[(usize, usize, u32)] = &[(100, 1, 2)];
const MIXED: &[(usize, usize, u32)] = &[(70, 1, 1), (13, 1, 2), (6, 1, 4), (6, 2, 2), (4, 1, 8), (1, 3, 8)];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    Anywhere,
    Zone,
    /// In one zone, and each 4 pods in one rack.
    Slices,
}

/// How the large gang gets its room.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Means {
    HeroPolicy,
    /// Its queue owns all the quota, and the others have borrowed it.
    Reclaim,
}

#[derive(Clone, Copy)]
pub struct Setup {
    pub is_mixed: bool,
    pub donors: usize,
    pub rule: Rule,
    pub hero_pods: usize,
    pub gpus_per_pod: u32,
}

pub fn all() -> Vec<Setup> {
    let mut setups = Vec::new();
    for is_mixed in [false, true] {
        for donors in [2, 100] {
            let setup = |rule| Setup { is_mixed, donors, rule, hero_pods: NODES * 3 / 5, gpus_per_pod: GPUS_PER_NODE };
            setups.extend([Rule::Anywhere, Rule::Zone, Rule::Slices].map(setup));
        }
    }
    setups.push(Setup { is_mixed: true, donors: 100, rule: Rule::Anywhere, hero_pods: 16_384, gpus_per_pod: 1 });
    setups
}

/// Names are as long as a label's value may be, since a status lists them.
fn long_name(stem: &str, number: usize) -> String {
    format!("{:x<63}", format!("{stem}-{number}-"))
}

fn queue(name: &str, gpus: usize) -> Objects {
    let quota = |resource, amount: String| json!({"name": resource, "nominalQuota": amount});
    let resources = [quota(GPU, gpus.to_string()), quota("cpu", "1M".into()), quota("memory", "1Pi".into())];
    let flavors = [json!({"name": DEFAULT_FLAVOR, "resources": resources})];
    let groups = [json!({"coveredResources": [GPU, "cpu", "memory"], "flavors": flavors})];
    let spec = json!({"resourceGroups": groups, "preemption": {"reclaimWithinCohort": "Any"}});
    kueue_queue(name, 0).in_cohort("all").spec_of("ClusterQueue", spec)
}

fn queues(used: &[usize], means: Means) -> Objects {
    let (owned, share) = if means == Means::Reclaim { (used.iter().sum(), 0) } else { (0, 1) };
    let donors = used.iter().enumerate().map(|(donor, used)| queue(&long_name("team", donor), used * share));
    let policy = (means == Means::HeroPolicy).then(|| hero_policy(HERO).spec(json!({"notice": "5m"})));
    donors.chain([queue(HERO, owned)]).chain(policy).collect()
}

/// Deals pods onto nodes at random: two halves of a size are paired, and then dealt like a pod of that size.
fn fill_nodes(pods: Vec<(u32, Objects)>, random: &mut Rng) -> Vec<Vec<Objects>> {
    let mut blocks: Vec<Vec<Objects>> = Vec::new();
    for size in [1, 2, 4, GPUS_PER_NODE] {
        let mut halves = std::mem::take(&mut blocks).into_iter();
        while let Some(half) = halves.next() {
            blocks.push(half.into_iter().chain(halves.next().into_iter().flatten()).collect());
        }
        blocks.extend(pods.iter().filter(|(gpus, _)| *gpus == size).map(|(_, pod)| vec![pod.clone()]));
        random.shuffle(&mut blocks);
    }
    assert_eq!(blocks.len(), NODES);
    blocks
}

pub fn first_team() -> String {
    long_name("team", 0)
}

/// What brings a mixed cluster to 150,000 pods: running pods without GPUs, of which half are in gangs of 20 and half
/// stand alone, and 10,000 pods that wait for GPUs.
pub fn crowd(setup: &Setup) -> Objects {
    const WAITING: usize = 10_000;
    let with_gpus: usize = MIXED.iter().map(|(percent, pods, _)| GANGS * percent / 100 * pods).sum();
    let team = |number: usize| long_name("team", number % setup.donors);
    let running = json!({"status": {"phase": "Running", "startTime": format_time(Time(0))}});
    let twenty = |number: usize| {
        let name = format!("cpu-{number}");
        let members = pods(&name, 20).gpus(0).with(running.clone()).on_node(&format!("node-{}", number % NODES));
        match number % 2 {
            0 => members.in_volcano_group(&name).and(volcano_group(&name, 20).in_local_queue(&team(number / 2))),
            _ => members.in_local_queue(&team(number / 2)),
        }
    };
    let waiting =
        |number: usize| pod(&format!("waiting-{number}")).gpus(1u32 << (number % 4)).in_local_queue(&team(number / 4));
    (0..(150_000 - with_gpus - WAITING) / 20).map(twenty).chain((0..WAITING).map(waiting)).collect()
}

impl Setup {
    pub fn name(&self) -> String {
        let rule = match self.rule {
            Rule::Anywhere if self.gpus_per_pod < GPUS_PER_NODE => &format!("{} pods", self.hero_pods),
            Rule::Anywhere => "anywhere",
            Rule::Zone => "one zone",
            Rule::Slices => "rack slices",
        };
        format!("{}, {} donors, {rule}", if self.is_mixed { "Mixed" } else { "Uniform" }, self.donors)
    }

    /// All that is there before the hero.
    pub fn cluster(&self, means: Means) -> Objects {
        let mut random = Rng::with_seed(1);
        let mix = if self.is_mixed { MIXED } else { UNIFORM };
        let sizes =
            mix.iter().flat_map(|&(percent, pods, gpus)| std::iter::repeat_n((pods, gpus), GANGS * percent / 100));
        let (mut groups, mut members, mut used) = (Vec::new(), Vec::new(), vec![0; self.donors]);
        for (number, (size, gpus)) in sizes.enumerate() {
            let (name, donor) = (long_name("gang", number), random.usize(..self.donors));
            let started = format_time(Time(random.i64(0..ARRIVAL.0)));
            let running = json!({"status": {"phase": "Running", "startTime": started}});
            let objects = pods(&name, size).gpus(gpus).in_volcano_group(&name).with(running);
            members.extend(objects.iter().map(|pod: &Value| (gpus, Objects::from(pod.clone()))));
            groups.push(volcano_group(&name, size).in_local_queue(&long_name("team", donor)));
            used[donor] += size * gpus as usize;
        }

        let machines = fill_nodes(members, &mut random).into_iter().enumerate().map(|(number, pods)| {
            let (name, zone) = (format!("node-{number}"), if number < NODES_IN_FIRST_ZONE { "a" } else { "b" });
            let node = node(&name).label(ZONE, zone).label(RACK, &format!("rack-{}", number / NODES_PER_RACK));
            node.and(pods.into_iter().collect::<Objects>().on_node(&name))
        });
        flavor(DEFAULT_FLAVOR).and(queues(&used, means)).and(groups.into_iter().chain(machines).collect())
    }

    pub fn hero(&self) -> Objects {
        let rules: &[(&str, &str)] = match self.rule {
            Rule::Anywhere => &[],
            Rule::Zone => &[("required-topology", ZONE)],
            Rule::Slices => &[("required-topology", ZONE), ("slice-required-topology", RACK), ("slice-size", "4")],
        };
        let mut members = pods(HERO, self.hero_pods).gpus(self.gpus_per_pod).in_volcano_group(HERO);
        for (key, value) in rules {
            members = members.annotation(&format!("kueue.x-k8s.io/podset-{key}"), value);
        }
        volcano_group(HERO, self.hero_pods).in_local_queue(HERO).and(members)
    }
}
