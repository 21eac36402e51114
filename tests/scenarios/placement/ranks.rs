//! Neighbours in rank are neighbours in the network.

use serde_json::json;
use tutti_testbed::manifests::*;

use super::objects::*;
use crate::world::World;

/// Nodes `n0` to `n7`, whose names say nothing of their racks.
fn shuffled_racks() -> Objects {
    (0..8).map(|index| in_rack(node(&format!("n{index}")), [2, 0, 3, 1][index % 4])).chain([network()]).collect()
}

const ALONG_THE_NETWORK: [&str; 8] = ["n1", "n5", "n3", "n7", "n0", "n4", "n2", "n6"];

fn gang_of(members: impl Fn(usize, Objects) -> Objects) -> Objects {
    let members = (0..8).map(|index| members(index, member("train", &format!("train-{index}"))));
    volcano_group("train", 8).and(members.collect())
}

#[test]
fn names_give_the_ranks_of_pods_without_an_index() {
    let world = World::new(shuffled_racks().and(tiered_gang("train", 8, json!({"mode": "soft"}))));
    assert_eq!(world.nodes_of("train"), ALONG_THE_NETWORK);
}

#[test]
fn an_index_comes_before_the_name() {
    let gang = gang_of(|index, pod| pod.label(INDEX, &(7 - index).to_string()).annotation(PREFERRED, "rack"));
    assert!(World::new(shuffled_racks().and(gang)).nodes_of("train").into_iter().rev().eq(ALONG_THE_NETWORK));
}

#[test]
fn slices_follow_the_jobs_of_a_job_set() {
    let gang = gang_of(|index, pod| {
        let pod = pod.label("jobset.sigs.k8s.io/job-index", &(index % 4).to_string());
        sliced(pod.label(INDEX, &(index / 4).to_string()), "rack", 2)
    });
    let world = World::new(shuffled_racks().and(gang));
    assert_eq!([0, 4, 1, 5, 2, 6, 3, 7].map(|pod| world.nodes_of("train")[pod]), ALONG_THE_NETWORK);
}

#[test]
fn pods_with_a_claim_each_keep_their_order() {
    for slice in [None, Some(2)] {
        let gang = gang_of(|index, pod| {
            let pod = pod.label(INDEX, &index.to_string()).annotation(PREFERRED, "rack");
            let pod = slice.into_iter().fold(pod, |pod, size| sliced(pod, "rack", size));
            pod.pod_spec(mounting([format!("data-{index}")])).and(claim(&format!("data-{index}"), 1, "ReadWriteOnce"))
        });
        let mut world = World::new(shuffled_racks().and(storage_class(DRIVER)).and(gang));
        world.bind_claims();
        assert_eq!(world.nodes_of("train"), ALONG_THE_NETWORK, "{slice:?}");
    }
}

#[test]
fn an_annotation_names_the_label_with_the_index() {
    let gang = gang_of(|index, pod| {
        let pod = pod.label("rank", &(7 - index).to_string());
        sliced(pod.annotation("kueue.x-k8s.io/pod-group-pod-index-label", "rank"), "rack", 2)
    });
    assert!(World::new(shuffled_racks().and(gang)).nodes_of("train").into_iter().rev().eq(ALONG_THE_NETWORK));
}

#[test]
fn slices_begin_at_the_first_index() {
    for (first, offset) in [(3, Some("3")), (1, Some("1")), (1, None)] {
        let gang = gang_of(|index, pod| {
            let pod = sliced(pod.label(INDEX, &(first + index).to_string()), "rack", 2);
            offset.into_iter().fold(pod, |pod, offset| pod.annotation("kueue.x-k8s.io/pod-index-offset", offset))
        });
        assert_eq!(World::new(shuffled_racks().and(gang)).nodes_of("train"), ALONG_THE_NETWORK, "{first} {offset:?}");
    }
}
