//! The load on the API server, and what stays in memory.

use tutti::model::Code;
use tutti::scheduler::Outcome;

use super::*;
use crate::neighbour::crowd::{Crowd, LATENCY, Request};

#[test]
fn status_storm() {
    let mut crowd = Crowd::new(nodes(10).gpus(4));
    crowd.add_pods("waiting", 8000, &pod("large"));
    crowd.pass(2);

    // Most of the 16,000 conditions and Events are still owed.
    let (arrival, owed) = (crowd.api.now, 16_000 - crowd.sent.len());
    crowd.add_pods("urgent", 960, &pod("small").gpus(0));
    crowd.pass(60);
    let binds = crowd.times(Request::Bind);
    assert_eq!((binds.len(), binds[959]), (960, arrival + LATENCY * 14), "64 at a time, without a gap");
    let meanwhile = crowd.sent.iter().filter(|(at, kind)| (arrival..binds[959]).contains(at) && *kind != Request::Bind);
    assert!(owed > 10_000 && meanwhile.count() <= 2);
    assert_eq!(crowd.count_pods(|pod| pod.reported_code == Some(Code::NeverFits)), 8000);
    assert_eq!(crowd.times(Request::Condition).len(), 8000);

    crowd.sent.clear();
    crowd.api.create(node("useless").gpus(2).first());
    crowd.pass(3600);
    assert_eq!(crowd.sent.len(), 0);
    crowd.restart();
    crowd.pass(3600);
    assert_eq!((crowd.sent.len(), crowd.times(Request::Event).len()), (100, 100), "only the places are told again");
}

/// `TUTTI_CHURN_PODS=20000` gives a round its full size.
#[test]
fn growth_under_churn() {
    let count: usize = std::env::var("TUTTI_CHURN_PODS").map_or(200, |count| count.parse().unwrap());
    // Half of a round has to wait for the other half.
    let queues = flavor(DEFAULT_FLAVOR).and(kueue_queue("a", count as i64 / 4)).and(volcano_queue("b"));
    let mut crowd = Crowd::new(nodes(count.div_ceil(100)).gpus(50).and(queues));
    let mut conflicts = false;
    crowd.fault = Box::new(move |request| {
        conflicts ^= request == Request::Status;
        (request == Request::Status && conflicts).then_some(Outcome::Stale)
    });
    crowd.pass(60);
    let at_rest = crowd.table_sizes();
    for round in 0..10 {
        let pod = pod("step").gpus(1).label("round", &round.to_string());
        crowd.add_pods(&format!("a{round}"), count / 2, &pod.clone().in_local_queue("a"));
        crowd.add_pods(&format!("b{round}"), count / 2, &pod.annotation("scheduling.volcano.sh/queue-name", "b"));
        for _ in 0..2 {
            crowd.pass(60);
            assert_eq!(crowd.count_pods(|pod| pod.node.is_some()), count / 2);
            assert_eq!(crowd.api.get(Kind::ClusterQueue, "a").unwrap()["status"]["admittedWorkloads"], count / 4);
            crowd.delete_pods(|pod| pod.node.is_some());
        }
        crowd.pass(60);
        assert_eq!((crowd.count_pods(|_| true), crowd.table_sizes()), (0, at_rest.clone()), "after round {round}");
        assert_eq!(crowd.api.get(Kind::ClusterQueue, "a").unwrap()["status"]["admittedWorkloads"], 0);
    }
    assert!(crowd.times(Request::Status).len() > 100, "too few writes met a conflict to show anything");
}
