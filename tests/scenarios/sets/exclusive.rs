//! Each Job gets a domain to itself, and its other pods are made only once the first is bound.

use super::*;

/// Racks `r0`, `r1` and so on, with so many nodes each.
pub fn racks(sizes: &[usize]) -> Objects {
    let rack = |(rack, &size): (usize, &usize)| {
        (0..size).map(move |index| node(&format!("r{rack}-{index}")).label("rack", &format!("r{rack}")))
    };
    sizes.iter().enumerate().flat_map(rack).collect()
}

fn racks_of<'a>(world: &'a World, gang: &str) -> Vec<&'a str> {
    world.nodes_of(gang).into_iter().map(|node| node.split('-').next().unwrap()).collect()
}

#[test]
fn leaders_go_only_where_their_followers_fit() {
    for suspend in [false, true] {
        let set = job_set("slices", [role("slice", 3).replicas(2)]).exclusive("rack");
        let cluster = racks(&[1, 3, 2, 4]).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("a", 80));
        let mut world = World::new(cluster.and(if suspend { queued(set) } else { set }));
        let mut racks = racks_of(&world, "slices");
        assert!(racks.chunks(3).all(|job| job == [job[0]; 3]), "{racks:?}");
        racks.sort();
        assert_eq!(racks, ["r1", "r1", "r1", "r3", "r3", "r3"]);
        assert_eq!(world.news("slices").iter().filter(|new| *new == "JobSet Scheduled").count(), 1);
    }
}

#[test]
fn two_jobs_never_share_a_domain_that_could_take_both() {
    let set = |name| job_set(name, [role("slice", 2).replicas(2)]).exclusive("rack");
    let mut world = World::new(racks(&[4, 4, 4]).and(set("first")).and(set("second")));
    assert_eq!((world.bound("first"), world.bound("second")), (4, 0));
    world.finish("first");
    assert_eq!(world.bound("second"), 4);
}

#[test]
fn a_set_with_too_few_domains_says_so_and_binds_nothing() {
    let mut world = World::new(racks(&[4, 1]).and(job_set("slices", [role("slice", 2).replicas(2)]).exclusive("rack")));
    assert_eq!((world.bound("slices"), world.code("slices")), (0, "NeverFits".into()));
}

#[test]
fn a_lost_leader_or_follower_is_replaced_in_its_domain() {
    let mut world =
        World::new(racks(&[2, 2, 2]).and(job_set("slices", [role("slice", 2).replicas(2)]).exclusive("rack")));
    let before: Vec<String> = racks_of(&world, "slices").into_iter().map(String::from).collect();
    for place in [0, 3] {
        let pod = world.bound_pods("slices").remove(place);
        world.end_pod(&pod, "Failed");
        assert_eq!(racks_of(&world, "slices"), before);
    }
}

#[test]
fn many_exclusive_jobs_are_placed() {
    let set = job_set("slices", [role("slice", 4).replicas(24)]).exclusive("rack");
    let world = World::new(racks(&[4; 24]).and(set));
    assert_eq!(world.bound("slices"), 96);
}

#[test]
fn with_the_node_selector_strategy_a_suspended_set_is_planned_on_the_labelled_nodes() {
    let set = job_set("pinned", [role("slice", 1)])
        .exclusive("rack")
        .annotation("alpha.jobset.sigs.k8s.io/node-selector", "true");
    let mut world = World::new(team(1, 8).and(queued(set)));
    world.pass(2);
    assert_mentions(&world.told("pinned", "FailedScheduling"), &["NeverFits", "namespaced-job"]);
    world.create(node("own").label("alpha.jobset.sigs.k8s.io/namespaced-job", "default_pinned-slice-0"));
    assert_eq!(world.object(Kind::JobSet, "pinned")["spec"]["suspend"], false);
}
