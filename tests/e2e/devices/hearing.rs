//! Builds the pairs on a new cluster, and collects what one scheduler does with them.

use std::collections::HashMap;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tutti_testbed::manifests::{Objects, namespace};
use tutti_testbed::{LIFTED_RATE, Pod, Process, elements, text, wait_until};

use super::classes::classes;
use super::driver::Driver;
use super::pair::{Pair, SUBJECT};
use crate::stage::{Stage, defaults};

const WRITERS: usize = 4;
/// The lists are long, and reading them often would slow the scheduler down.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A refusal may be taken back, so all verdicts must stand for this many looks.
const STEADY_LOOKS: usize = 2;
const LONGEST_SILENCE: Duration = Duration::from_secs(45);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Judge {
    KubeScheduler,
    Tutti,
}

#[derive(Debug)]
#[expect(dead_code, reason = "the texts are shown when verdicts differ")]
pub enum Verdict {
    Bound,
    Refused(String),
    /// This and the next agree with nothing.
    Astray(String),
    Undecided(String),
}

pub struct Outcome {
    pub verdict: Verdict,
    pub pods: Vec<Pod>,
    /// The first pod's claims in its order, and then any for its extended resources.
    pub claims: Vec<Value>,
}

/// The scheduler starts last, so that no verdict rests on a watch that is behind.
pub fn hear(judge: Judge, pairs: &[Pair]) -> Vec<Outcome> {
    let mut stage = Stage::with_devices();
    // At its default rate, making the claims would take longer than all the rest.
    stage.run_claim_controller(LIFTED_RATE);
    build(&stage, pairs);
    match judge {
        Judge::KubeScheduler => {
            let connection = json!({"qps": 1000, "burst": 1000});
            let settings = json!({"clientConnection": connection, "profiles": [{"schedulerName": "tutti"}]});
            collect(&stage, judge, &mut stage.start_kube_scheduler(settings), pairs)
        }
        Judge::Tutti => collect(&stage, judge, &mut stage.start_tutti(defaults()), pairs),
    }
}

fn build(stage: &Stage, pairs: &[Pair]) {
    let admin_access = json!({"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}});
    stage.patch(&namespace("default"), admin_access);
    stage.create(&classes());
    let build = |pair: &Pair| {
        stage.create(&pair.setting().and(pair.pods()));
        for claim in pair.other_claim().iter().flat_map(Objects::iter) {
            let path = format!("{}/status", stage.api().path_of(claim).unwrap());
            stage.api().insist("PATCH", &path, &json!({"status": claim["status"]})).expect("the claim is there");
        }
    };
    thread::scope(|scope| {
        for share in pairs.chunks(pairs.len().div_ceil(WRITERS)) {
            scope.spawn(|| share.iter().for_each(build));
        }
    });
    wait_until("the controller has made every claim", || {
        stage.pods(SUBJECT).iter().all(|pod| claim_names(pod).all(|name| !name.is_empty()))
    });
}

/// Empty for a claim that is yet to be made.
fn claim_names(Pod(pod): &Pod) -> impl Iterator<Item = &str> {
    elements(&pod["spec"]["resourceClaims"]).iter().map(|entry| {
        let made = elements(&pod["status"]["resourceClaimStatuses"]).iter().find(|it| it["name"] == entry["name"]);
        text(&made.unwrap_or(entry)["resourceClaimName"])
    })
}

fn collect(stage: &Stage, judge: Judge, scheduler: &mut Process, pairs: &[Pair]) -> Vec<Outcome> {
    let mut drivers: Vec<_> = pairs.iter().map(|_| Driver::default()).collect();
    let (mut best, mut last_progress, mut steady) = ((0, 0), Instant::now(), 0);
    loop {
        thread::sleep(LOOK_EVERY);
        assert_eq!(scheduler.exit_status(), None, "{judge:?} has ended");
        // Pods come first, so the claims are at least as new as any bind that is seen.
        let mut pods: HashMap<_, _> = stage.pods(SUBJECT).into_iter().map(|pod| (pod.name().to_owned(), pod)).collect();
        let mut claims: HashMap<String, Vec<Value>> = HashMap::new();
        for claim in stage.resource_claims() {
            let pair = text(&claim["metadata"]["name"]).split('-').next().unwrap_or_default();
            claims.entry(pair.to_owned()).or_default().push(claim);
        }
        let outcome = |(pair, driver): (&Pair, &mut Driver)| {
            let pods: Vec<_> = pair.pod_names().map(|name| pods.remove(&name).expect("no pod is deleted")).collect();
            let mut claims = claims.remove(&pair.name).unwrap_or_default();
            claims.retain(|claim| !text(&claim["metadata"]["name"]).ends_with("-other"));
            claims.sort_by_key(|claim| {
                claim_names(&pods[0]).take_while(|name| claim["metadata"]["name"] != *name).count()
            });
            let verdict = driver.attend(stage.api(), pair, &pods, &claims).unwrap_or_else(|| verdict(judge, &pods));
            Outcome { verdict, pods, claims }
        };
        let outcomes: Vec<_> = pairs.iter().zip(&mut drivers).map(outcome).collect();

        let decided = outcomes.iter().filter(|it| !matches!(it.verdict, Verdict::Undecided(_))).count();
        let bound = outcomes.iter().filter(|it| matches!(it.verdict, Verdict::Bound)).count();
        steady += 1;
        if decided > best.0 || bound > best.1 {
            (best, last_progress, steady) = ((decided.max(best.0), bound.max(best.1)), Instant::now(), 0);
        }
        if (decided == pairs.len() && steady >= STEADY_LOOKS) || last_progress.elapsed() > LONGEST_SILENCE {
            return outcomes;
        }
    }
}

/// Two pods of a pair share all their claims, so they share their fate.
fn verdict(judge: Judge, pods: &[Pod]) -> Verdict {
    if pods.iter().all(|pod| pod.node().is_some()) {
        return Verdict::Bound;
    }
    let reasons: Vec<_> =
        pods.iter().map(|pod| pod.why_it_waits().map(|why| why.message).unwrap_or_default()).collect();
    let has_code = |why: &String, codes: &[&str]| why.split_once(": ").is_some_and(|(code, _)| codes.contains(&code));
    let is_refusal = |why: &String| match judge {
        Judge::KubeScheduler => why.contains("nodes are available") || why.contains("filter plugin"),
        Judge::Tutti => has_code(why, &["NoFit", "NeverFits", "Invalid"]),
    };
    if reasons.iter().any(|why| has_code(why, &["Unsupported", "SearchLimit"])) {
        Verdict::Astray(reasons.join("; "))
    } else if reasons.iter().all(is_refusal) {
        Verdict::Refused(reasons.join("; "))
    } else {
        Verdict::Undecided(reasons.join("; "))
    }
}
