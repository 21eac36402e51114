//! The longest turn of the live loop, through all that can befall a cluster of 5,000 nodes and 150,000 pods.

use std::time::{Duration, Instant};

use serde_json::json;
use tutti::api::Kind;
use tutti::model::{Name, Time};
use tutti::scheduler::Input;

use crate::cluster::{Cluster, Store};
use crate::setups::{ARRIVAL, Means, Rule, Setup, crowd, first_team};

/// Long enough for the status of every waiting gang to be written.
const AFTERMATH: Duration = Duration::from_secs(40);
const PATIENCE: Duration = Duration::from_secs(3600);

/// Prints the turns that follow, until the cluster is as `is_over` wants it.
fn time(name: &str, cluster: &mut Cluster, is_over: impl Fn(&Cluster) -> bool) -> bool {
    let mut times = vec![cluster.turn()];
    while !is_over(cluster) && cluster.now < ARRIVAL + PATIENCE && cluster.advance() {
        times.push(cluster.turn());
    }
    let (all, place) = (times.iter().sum::<Duration>(), (0..times.len()).max_by_key(|&place| times[place]));
    let place = place.unwrap_or_default();
    println!("| {name} | {} | {all:.1?} | {:.1?} | {} |", times.len(), times[place], place + 1);
    is_over(cluster)
}

fn aftermath(name: &str, cluster: &mut Cluster) -> bool {
    let end = cluster.now + AFTERMATH;
    time(name, cluster, |cluster| cluster.now >= end || cluster.is_at_rest())
}

pub fn run(words: &[String]) -> bool {
    let has = |word: &str| words.iter().any(|other| other == word);
    let rule = [("zone", Rule::Zone), ("slices", Rule::Slices)].into_iter().find(|(word, _)| has(word));
    let rule = rule.map_or(Rule::Anywhere, |(_, rule)| rule);
    let setup = Setup { is_mixed: true, donors: 100, rule, hero_pods: 3_000, gpus_per_pod: 8 };
    let objects = Store::new(&setup.cluster(Means::HeroPolicy).and(crowd(&setup)), Time(0));
    let hero = Store::new(&setup.hero(), ARRIVAL);
    println!("| What happens | Turns | All turns | The longest | Which is turn |\n|---|---|---|---|---|");

    let mut cluster = Cluster::unseen(&objects, ARRIVAL);
    let mut passed = aftermath("Failover, and status for every waiting gang", &mut cluster);
    cluster.relist(Kind::Pod);
    passed &= aftermath("The pods are listed again", &mut cluster);
    let edit = json!({"spec": {"queueingStrategy": "StrictFIFO"}});
    let queue = cluster.patch(Kind::ClusterQueue, &Name::from(first_team()), edit);
    cluster.inputs.push(Input::Applied(queue.expect("the queue exists")));
    passed &= aftermath("A queue is edited", &mut cluster);
    cluster.create(&hero);
    passed &= time("A hero comes, until it is bound", &mut cluster, |cluster| cluster.bound >= setup.hero_pods);
    passed &= aftermath("The hero runs", &mut cluster);

    let began = Instant::now();
    let copy = cluster.scheduler.engine().clone();
    println!("\nFor comparison, one copy of the engine's state takes {:.1?}.", began.elapsed());
    drop(copy);
    passed
}
