//! Tutti decides only on a whole and current view of the cluster.

use serde_json::json;
use tutti_testbed::manifests::{job, node, nodes, object, pod, volcano_gang};
use tutti_testbed::{Fault, Requests, stays, wait_until};

use crate::stage::{A_WHILE, Stage, defaults};

#[test]
fn nothing_is_decided_on_half_a_view() {
    let stage = Stage::new();
    stage.create(&node("full").and(pod("resident").on_node("full")));
    for late in ["pods", "nodes", "jobs", "podgroups"] {
        let [large, small, batch] = ["large", "small", "batch"].map(|size| format!("{size}-{late}"));
        stage.create(&pod(&large).and(volcano_gang(&small, 2).gpus(0)).and(job(&batch, 2).gpus(0)));
        let proxy = stage.proxy();
        let list = proxy.inject(Fault::Hold, Requests::lists(late));
        let mut tutti = stage.spawn_tutti(proxy.kubeconfig(), defaults());
        list.wait_for_hits(1);
        wait_until("Tutti is alive", || tutti.probe("/healthz") == Some(200));
        stays(&format!("without {late}, Tutti is not ready and writes nothing"), A_WHILE, || {
            !tutti.is_ready() && proxy.writes().is_empty()
        });

        list.lift();
        tutti.wait_until_ready();
        stage.runs(&small, 2);
        stage.runs(&batch, 2);
        stage.waits_whole(&large, "NoFit");
    }
    stage.nobody_was_evicted();
}

#[test]
fn a_dropped_watch_goes_on_without_a_list_once_it_has_caught_up() {
    let stage = Stage::without_crds();
    stage.create(&nodes(2));
    let (tutti, proxy) = stage.start_tutti_behind_proxy(defaults());
    stage.create(&pod("first").gpus(0));
    stage.runs("first", 1);
    let pages = proxy.inject(Fault::Hold, Requests::pages("pods"));

    // Its watch shows the newcomer before the resident that leaves it only one node.
    let gap = proxy.inject(Fault::Hold, Requests::watches("pods"));
    let goal = proxy.inject(Fault::Hold, Requests::lists("pods"));
    wait_until("the watch of pods is down", || {
        proxy.cut_watches();
        goal.hits() > 0
    });
    stage.create(&pod("newcomer"));
    stage.create(&pod("resident").foreign().on_node("node-0"));
    goal.lift();
    gap.wait_for_hits(1);
    assert!(!tutti.is_ready());
    gap.lift();
    stage.runs("newcomer", 1);
    assert_eq!(stage.pods("newcomer")[0].node(), Some("node-1"));
    pages.lift();
}

#[test]
fn a_watch_whose_resumption_is_always_throttled_is_listed_again() {
    let stage = Stage::without_crds();
    let (_tutti, proxy) = stage.start_tutti_behind_proxy(defaults());
    let pages = proxy.inject(Fault::Delay(Default::default()), Requests::pages("nodes"));
    let throttled = proxy.inject(Fault::Throttle, Requests::lists("nodes"));
    wait_until("the watch of nodes is down", || {
        proxy.cut_watches();
        throttled.hits() > 0
    });
    stage.create(&nodes(1).and(pod("newcomer")));
    stage.runs("newcomer", 1);
    assert!(pages.hits() > 0);
}

#[test]
fn nothing_is_bound_while_the_watch_of_nodes_is_down() {
    let stage = Stage::without_crds();
    stage.create(&nodes(1));
    let (_tutti, proxy) = stage.start_tutti_behind_proxy(defaults());
    let list = proxy.inject(Fault::Hold, Requests::lists("nodes"));
    wait_until("the watch of nodes is down", || {
        proxy.cut_watches();
        list.hits() > 0
    });
    stage.patch(&nodes(1), json!({"spec": {"unschedulable": true}}));
    stage.create(&pod("newcomer"));
    stage.is_left_alone("newcomer");

    list.lift();
    stage.waits_whole("newcomer", "NoFit");
}

#[test]
fn a_relist_after_410_finds_the_pod_that_was_deleted_in_the_gap() {
    let stage = Stage::without_crds();
    stage.create(&nodes(1));
    let (_tutti, proxy) = stage.start_tutti_behind_proxy(defaults());
    for (heir, expiry) in [("after-status", Fault::Refuse(410)), ("after-event", Fault::ExpireInStream)] {
        let resident = pod("resident").foreign().on_node("node-0");
        stage.create(&resident.clone().and(pod(heir)));
        stage.waits_whole(heir, "NoFit");

        let gap = proxy.inject(Fault::Hold, Requests::watches("pods"));
        proxy.cut_watches();
        gap.wait_for_hits(1);
        stage.delete(&resident);
        wait_until("the resident is gone", || stage.pods("resident").is_empty());
        let expired = proxy.inject(expiry, Requests::watches("pods").times(1));
        gap.lift();

        stage.runs(heir, 1);
        assert_eq!(expired.hits(), 1);
        stage.finish(heir);
    }
}

#[test]
fn absent_crds_are_not_polled_for_and_are_found_when_they_come() {
    let stage = Stage::without_crds();
    let proxy = stage.proxy();
    let lists = proxy.inject(Fault::Delay(Default::default()), Requests::lists("podgroups"));
    let mut tutti = stage.spawn_tutti(proxy.kubeconfig(), defaults());
    tutti.wait_until_ready();
    stays("two CRDs, and three versions of the built-in kind, were each asked for once", 3 * A_WHILE, || {
        lists.hits() == 5
    });

    stage.install_tuttis_crds();
    stage.create(&nodes(2).and(volcano_gang("train", 2)));
    stage.runs("train", 2);
}

#[test]
fn a_crd_is_also_found_by_an_account_that_may_not_watch_crds() {
    let mut stage = Stage::without_crds();
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "tutti");
    let mut rules = stage.get(&role)["rules"].take();
    rules.as_array_mut().unwrap().retain(|rule| rule["resources"] != json!(["customresourcedefinitions"]));
    stage.patch(&role, json!({"rules": rules}));
    let mut tutti = stage.start_tutti(defaults());
    wait_until("it names the right", || tutti.log().contains("cannot watch resource \"customresourcedefinitions\""));

    stage.install_tuttis_crds();
    stage.create(&nodes(2).and(volcano_gang("train", 2)));
    stage.runs("train", 2);
    tutti.kill();
    assert_eq!(stage.take_missing_rights(), ["watch customresourcedefinitions"]);
}
