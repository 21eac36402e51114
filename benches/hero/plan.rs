//! How long the scheduler's steps take when a hero comes to a full cluster, and how large its status gets.

use std::time::Duration;

use tutti::model::{Code, Time};
use tutti::scheduler::Action;

use crate::cluster::{Cluster, Store};
use crate::setups::{self, ARRIVAL, HERO, Means, Rule, Setup};

const REPEATS: usize = 5;
/// The notice and all writes take a few minutes on the cluster's clock.
const PATIENCE: Duration = Duration::from_secs(3600);
/// What etcd takes in one request by default.
const OBJECT_LIMIT: usize = 1536 * 1024;

/// The cluster after the step that takes in the hero's pods, and how long that step took.
fn arrive<'a>(objects: &'a Store, hero: &'a Store) -> (Cluster<'a>, Duration) {
    let mut cluster = Cluster::new(objects, ARRIVAL);
    cluster.create(hero);
    let time = cluster.step();
    (cluster, time)
}

fn planned_victims(cluster: &Cluster) -> Option<u32> {
    cluster.writes.iter().find_map(|(_, action)| match action {
        Action::Publish { status, .. } => Some(status.plan.as_ref()?.victim_count),
        _ => None,
    })
}

/// The time of each step until the hero is bound, if it ever is.
fn steps_until_bound(cluster: &mut Cluster, setup: &Setup) -> Option<Vec<Duration>> {
    let mut times = Vec::new();
    while cluster.bound < setup.hero_pods {
        if !cluster.advance() || cluster.now > ARRIVAL + PATIENCE {
            return None;
        }
        times.push(cluster.step());
    }
    Some(times)
}

/// The time of the step in which the same gang reclaims its own quota, and the reason if that finds no victims.
fn reclaim(setup: &Setup, hero: &Store) -> String {
    let objects = Store::new(&setup.cluster(Means::Reclaim), Time(0));
    let (mut cluster, time) = arrive(&objects, hero);
    let failure = cluster.reason(HERO).filter(|reason| reason.code != Code::AwaitingPreemption);
    format!("{}{}", time.as_millis(), failure.map(|reason| format!(", {}", reason.code.as_str())).unwrap_or_default())
}

fn row(setup: &Setup) -> bool {
    let (objects, hero) = (Store::new(&setup.cluster(Means::HeroPolicy), Time(0)), Store::new(&setup.hero(), ARRIVAL));
    let mut times: Vec<Duration> = (1..REPEATS).map(|_| arrive(&objects, &hero).1).collect();
    let (mut cluster, time) = arrive(&objects, &hero);
    times.push(time);
    times.sort_unstable();
    let Some((victims, later)) = planned_victims(&cluster).zip(steps_until_bound(&mut cluster, setup)) else {
        println!("| {} | no plan in the first step, or {} pods bound in the end |", setup.name(), cluster.bound);
        return false;
    };
    let [least, median, most] = [0, REPEATS / 2, REPEATS - 1].map(|place| times[place].as_millis());
    let (slowest, all) =
        (later.iter().max().map_or(0, Duration::as_millis), later.iter().sum::<Duration>().as_millis());
    let (name, status, peer) = (
        setup.name(),
        cluster.largest_status,
        if setup.rule == Rule::Slices { "not run".into() } else { reclaim(setup, &hero) },
    );
    println!("| {name} | {victims} | {median} ({least}-{most}) | {slowest} | {all} | {peer} | {status} |");
    status * 10 < OBJECT_LIMIT
}

pub fn run(words: &[String]) -> bool {
    println!(
        "| Times in ms | Victims | Plan: median (range) | Slowest later step | All later steps | Reclaim | Status, bytes |"
    );
    println!("|---|---|---|---|---|---|---|");
    let wanted = setups::all().into_iter().filter(|setup| words.iter().all(|word| setup.name().contains(word)));
    let failures = wanted.filter(|setup| !row(setup)).count();
    println!("\nAn object may have {OBJECT_LIMIT} bytes.");
    failures == 0
}
