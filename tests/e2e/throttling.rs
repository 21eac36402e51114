//! Lists, the Lease and the webhook's keeper wait as long as a 429 asks. `tests/scenarios/neighbour` has the rest.

use std::time::Instant;

use tutti_testbed::manifests::{nodes, pod, pods};
use tutti_testbed::{Fault, Port, Requests, Rule, Tutti, wait_until};

use crate::stage::{HOME, Stage, defaults, program};

/// In seconds, and longer than any of them would wait by itself.
const PAUSE: u32 = 4;

/// Each rule turns two requests away. They can't be closer than the pause, however slow the machine is.
#[track_caller]
fn are_waited_out(rules: &[Rule]) {
    let mut untouched_at = vec![Instant::now(); rules.len()];
    wait_until("each request has been made again", || {
        for (index, rule) in rules.iter().enumerate() {
            let now = Instant::now();
            match rule.hits() {
                0 => untouched_at[index] = now,
                1 => {}
                _ => assert!(untouched_at[index].elapsed().as_secs() >= PAUSE.into(), "rule {index} met no pause"),
            }
        }
        rules.iter().all(|rule| rule.hits() == 2)
    });
}

#[test]
fn lists_and_the_keeper_wait_and_a_list_goes_on_from_the_page_that_was_refused() {
    let stage = Stage::new();
    let (proxy, port) = (stage.proxy(), Port::reserve().unwrap());
    stage.create(&nodes(1).and(pods("crowd", 501).foreign()));
    let requests = [Requests::lists("nodes"), Requests::lists("pods").after(1), Requests::lists("tutti-webhook")];
    let rules = requests.map(|requests| proxy.inject(Fault::ThrottleFor(PAUSE), requests.times(2)));
    let pages = proxy.inject(Fault::Delay(Default::default()), Requests::lists("pods"));
    let (address, url) = (port.address().to_string(), format!("https://{}/mutate", port.address()));
    let flags = ["--namespace", HOME, "--webhook-listen", &address, "--webhook-url", &url];
    let mut tutti = Tutti::spawn_with(stage.sandbox(), program(), proxy.kubeconfig(), &defaults(), &flags).unwrap();
    are_waited_out(&rules);
    tutti.wait_until_ready();
    assert_eq!(pages.hits(), 2);
}

#[test]
fn a_candidate_for_the_lease_waits_too() {
    let stage = Stage::new();
    let proxy = stage.proxy();
    let claims = proxy.inject(Fault::ThrottleFor(PAUSE), Requests::changes("leases").times(2));
    let flags = ["--leader-elect", "--namespace", HOME];
    let _tutti = Tutti::spawn_with(stage.sandbox(), program(), proxy.kubeconfig(), &defaults(), &flags).unwrap();
    are_waited_out(&[claims]);
    stage.create(&nodes(1).and(pod("train")));
    stage.runs("train", 1);
}
