//! Status gives way: to binds, to an API server that is busy, and to one that refuses it.

use std::time::Duration;

use serde_json::json;
use tutti::api::Kind;
use tutti::model::{Code, Time};
use tutti::scheduler::Outcome;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use super::crowd::{Crowd, LATENCY, Request};

const PAUSE: Duration = Duration::from_secs(4);

fn failing(kinds: &'static [Request], outcome: Outcome) -> Box<dyn FnMut(Request) -> Option<Outcome>> {
    Box::new(move |request| kinds.contains(&request).then(|| outcome.clone()))
}

/// The requests that were sent together: when, and how many.
fn bursts(times: &[Time]) -> Vec<(Time, usize)> {
    times.chunk_by(|a, b| a == b).map(|burst| (burst[0], burst.len())).collect()
}

fn seconds_between(times: &[Time]) -> Vec<u64> {
    bursts(times).windows(2).map(|pair| pair[1].0.since(pair[0].0).as_secs()).collect()
}

#[test]
fn each_429_is_waited_out_and_halves_the_writes_under_way_until_they_succeed_again() {
    let mut crowd = Crowd::new(nodes(1).gpus(4));
    crowd.fault = failing(&[Request::Condition, Request::Event], Outcome::Unavailable(PAUSE));
    crowd.add_pods("waiting", 100, &pod("large"));
    crowd.pass(20);
    let gaps = [Request::Condition, Request::Event].map(|kind| seconds_between(&crowd.times(kind)));
    let times: Vec<Time> = crowd.sent.drain(..).map(|(time, _)| time).collect();
    assert_eq!(bursts(&times).iter().map(|burst| burst.1).take(5).collect::<Vec<_>>(), [8, 4, 2, 1, 1]);
    assert_eq!(gaps, [[4; 4]; 2]);

    crowd.fault = Box::new(|_| None);
    crowd.pass(20);
    let times: Vec<Time> = crowd.sent.iter().map(|(time, _)| *time).collect();
    assert_eq!(bursts(&times).iter().map(|burst| burst.1).take(5).collect::<Vec<_>>(), [1, 2, 4, 8, 8]);
    assert_eq!([Request::Condition, Request::Event].map(|kind| crowd.times(kind).len()), [100; 2]);
}

#[test]
fn a_429_for_a_queues_status_is_waited_out_too() {
    let mut crowd = Crowd::new(nodes(1).and(volcano_queue("a")));
    crowd.fault = failing(&[Request::Status], Outcome::Unavailable(PAUSE));
    crowd.pass(15);
    assert_eq!(seconds_between(&crowd.times(Request::Status)), [4; 3]);
}

#[test]
fn throttled_events_hold_up_no_condition_and_none_is_lost() {
    let mut crowd = Crowd::new(nodes(1).gpus(4));
    crowd.fault = failing(&[Request::Event], Outcome::Unavailable(PAUSE));
    crowd.add_pods("waiting", 100, &pod("large"));
    crowd.pass(3);
    assert_eq!(crowd.count_pods(|pod| pod.reported_code == Some(Code::NeverFits)), 100);
    crowd.pass(12);
    assert_eq!(seconds_between(&crowd.times(Request::Event)), [4; 3]);
    crowd.sent.clear();
    crowd.fault = Box::new(|_| None);
    crowd.pass(60);
    assert_eq!(crowd.times(Request::Event).len(), 100);
}

#[test]
fn an_event_whose_numbers_change_while_it_waits_is_written_once() {
    let mut crowd = Crowd::new(nodes(1).and(coscheduling_group("train", 50)));
    crowd.fault = failing(&[Request::Event], Outcome::Unavailable(PAUSE));
    crowd.add_pods("train", 50, &pod("train").in_coscheduling_group("train"));
    for index in 0..10 {
        crowd.api.create(node(&format!("more-{index}")).first());
        crowd.pass(60);
        assert_eq!(crowd.table_sizes()["events"], 1);
    }
}

#[test]
fn while_binds_are_told_to_wait_status_waits_too() {
    let mut crowd = Crowd::new(nodes(1).gpus(4));
    crowd.add_pods("waiting", 2000, &pod("large"));
    crowd.pass(1);
    crowd.fault = failing(&[Request::Bind], Outcome::Unavailable(PAUSE));
    crowd.add_pods("small", 1, &pod("small").gpus(1));
    crowd.pass(15);
    let binds = crowd.times(Request::Bind);
    assert_eq!(seconds_between(&binds), [4; 3]);
    assert!(crowd.sent.iter().all(|(time, _)| *time < binds[0] || binds.contains(time)));
}

#[test]
fn throttled_status_holds_up_no_bind() {
    let mut crowd = Crowd::new(nodes(1).gpus(4));
    crowd.fault = failing(&[Request::Condition, Request::Event], Outcome::Unavailable(PAUSE));
    crowd.add_pods("waiting", 10, &pod("large"));
    crowd.pass(1);
    let arrival = crowd.api.now;
    crowd.add_pods("small", 80, &pod("small").gpus(0));
    crowd.pass(1);
    assert_eq!(bursts(&crowd.times(Request::Bind)), [(arrival, 64), (arrival + LATENCY, 16)]);
}

#[test]
fn a_bind_that_loses_to_its_pods_condition_is_made_again_at_once() {
    let mut crowd = Crowd::new(nodes(1).gpus(4));
    crowd.add_pods("waiting", 1, &pod("large"));
    crowd.pass_until_sent(Request::Condition);
    crowd.api.create(node("large").first());
    crowd.pass(1);
    let binds = crowd.times(Request::Bind);
    assert_eq!((binds.len(), binds[0] + LATENCY), (2, binds[1]));
    assert_eq!(crowd.count_pods(|pod| pod.node.is_some() && pod.reported_code.is_none()), 1);
}

#[test]
fn status_that_is_refused_or_fails_is_tried_ever_more_rarely_though_the_cluster_keeps_changing() {
    let of_pod = (nodes(1).gpus(4), pod("large"), &[Request::Condition]);
    let of_group = (nodes(1).and(volcano_group("g", 2)), pod("g").in_volcano_group("g"), &[Request::Status]);
    let of_queue = (nodes(1).gpus(4).and(volcano_queue("a")), pod("large"), &[Request::Status]);
    for (objects, waiting, kind) in [of_pod, of_group, of_queue] {
        for outcome in [Outcome::Refused("no right".into()), Outcome::Unknown("500".into())] {
            let mut crowd = Crowd::new(objects.clone());
            crowd.fault = failing(kind, outcome);
            crowd.add_pods("waiting", 1, &waiting);
            for second in 0..420 {
                crowd
                    .api
                    .change(Kind::Node, "node-0", |node| node["metadata"]["labels"]["n"] = json!(second.to_string()));
                crowd.pass(1);
            }
            let gaps = seconds_between(&crowd.times(kind[0]));
            let is_about = |(gap, least): (&u64, u64)| (least..=least + 1).contains(gap);
            assert!(gaps.len() == 7 && gaps.iter().zip([5, 10, 20, 40, 80, 120, 120]).all(is_about), "{gaps:?}");

            crowd.fault = Box::new(|_| None);
            crowd.pass(120);
            assert_eq!(crowd.times(kind[0]).len(), 9);
            crowd.pass(3600);
            assert_eq!(crowd.times(kind[0]).len(), 9);
        }
    }
}
