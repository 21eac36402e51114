//! Asking for nodes, with the real API server and Job controller, and an imitation of Cluster Autoscaler.

use crate::explain::answer_when;
use serde_json::{Value, json};
use tutti::model::{Time, format_time};
use tutti_testbed::autoscaler::{Autoscaler, POOL, SCALE_DOWN_DISABLED, Sight, Step, is_unschedulable};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;
use tutti_testbed::{stays, wait_until};

use crate::stage::{A_WHILE, Stage, defaults};

const REQUESTS: &str = "/apis/autoscaling.x-k8s.io/v1/namespaces/default/provisioningrequests";
const TEMPLATES: &str = "/api/v1/namespaces/default/podtemplates";
/// The autoscaler brings the real one.
const REQUEST_CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: provisioningrequests.autoscaling.x-k8s.io}
spec:
  group: autoscaling.x-k8s.io
  scope: Namespaced
  names: {kind: ProvisioningRequest, plural: provisioningrequests}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
";

fn team(pools: &[&str]) -> Objects {
    let quota: Vec<_> = pools.iter().map(|name| (*name, 16)).collect();
    let flavors: Objects = pools.iter().map(|name| pool_flavor(name)).collect();
    node("system").gpus(0).and(flavors).and(kueue_queue("a", 0).quota(&quota))
}

fn scan(stage: &Stage, autoscaler: &mut Autoscaler) -> Sight {
    let [nodes, pods, requests, templates] =
        ["/api/v1/nodes", "/api/v1/pods", REQUESTS, TEMPLATES].map(|path| stage.api().list(path).unwrap_or_default());
    let sight = Sight { nodes, pods, requests, templates };
    for step in autoscaler.scan(&format_time(Time(jiff::Timestamp::now().as_millisecond())), &sight) {
        match step {
            Step::AddNode(node) => stage.create(&node),
            Step::RemoveNode(name) => stage.delete(&node(&name)),
            Step::Answer(name, status) => {
                stage
                    .patch(&object("autoscaling.x-k8s.io/v1", "ProvisioningRequest", &name), json!({"status": status}));
            }
        }
    }
    sight
}

#[test]
fn jobs_from_zero_move_on_to_a_pool_that_delivers_and_buy_no_more_than_their_quota() {
    let stage = Stage::new();
    let taint = json!({"key": "rented", "value": "true", "effect": "NoSchedule"});
    stage.create(&team(&["spot", "on-demand"]).spec_of("ResourceFlavor", json!({"tolerations": [taint]})));
    let _tutti = stage.start_tutti(json!({"autoscaling": {"maxNodeProvisionTime": "6s"}}));
    let train = queued_job("train", 2, "a").spec(json!({"activeDeadlineSeconds": 3600}));
    stage.create(&train);
    let mut autoscaler =
        Autoscaler::new(2, u32::MAX / 2).with_pool("spot", 0, json!([])).with_pool("on-demand", 9, json!([taint]));
    for pool in ["spot", "on-demand"] {
        let asks = |pod: &&Value| is_unschedulable(pod) && pod["spec"]["nodeSelector"][POOL] == pool;
        wait_until(&format!("both pods ask for {pool}"), || {
            stage.api().list("/api/v1/pods").unwrap().iter().filter(asks).count() == 2
        });
    }
    wait_until("train runs", || scan(&stage, &mut autoscaler).nodes.len() == 3 && stage.placed("train").len() == 2);
    assert!(stage.get(&train)["status"]["failed"].is_null());

    stage.create(&(0..20).map(|index| queued_job(&format!("j{index}"), 1, "a")).collect());
    stays("no more is bought", 2 * A_WHILE, || scan(&stage, &mut autoscaler).nodes.len() == 3);
    assert_eq!(autoscaler.ordered, ["on-demand-0", "on-demand-1"]);
}

#[test]
fn a_provisioning_request_is_made_once_across_a_restart_and_leaves_nothing() {
    let stage = Stage::new();
    stage.create(&team(&["gpu"]).with_check("atomic").and(provisioning_check("atomic")));
    let tutti = stage.start_tutti(defaults());
    let (train, lone) = (queued_job("train", 1, "a"), pod("lone").in_local_queue("a"));
    stage.create(&train.clone().and(lone));
    let waiting = || stage.get(&train)["metadata"]["annotations"]["scheduling.tutti.dev/waiting"].to_string();
    wait_until("it says what it asks for", || waiting().contains("by ProvisioningRequest train-"));

    let explains = |workload, words: &str| {
        let answer = answer_when(stage.kubeconfig(), workload, |answer| answer["reason"].to_string().contains(words));
        assert_eq!(answer["estimate"]["whyNot"], "AwaitsNodes", "{answer:#}");
    };
    explains("job/train", "The request is held up: ");
    let next = queued_job("next", 1, "a");
    stage.create(&next);
    explains("job/next", "It asks for no nodes, since the quota is in use");
    stage.delete(&next);

    stage.install_crds(REQUEST_CRD);
    let uids = || {
        stage.api().list(REQUESTS).unwrap().iter().map(|request| request["metadata"]["uid"].clone()).collect::<Vec<_>>()
    };
    wait_until("both have a request", || uids().len() == 2);
    let before = uids();
    drop(tutti);
    let _tutti = stage.start_tutti(defaults());
    let mut autoscaler = Autoscaler::new(2, u32::MAX / 2).with_pool("gpu", 9, json!([]));
    wait_until("both run", || {
        assert!(!scan(&stage, &mut autoscaler).pods.iter().any(is_unschedulable));
        stage.placed("train").len() + stage.placed("lone").len() == 2
    });
    assert_eq!((uids(), autoscaler.ordered.len()), (before, 2));
    ["train", "lone"].into_iter().for_each(|gang| stage.finish(gang));
    wait_until("nothing is left", || uids().is_empty() && stage.api().list(TEMPLATES).unwrap().is_empty());
}

#[test]
fn a_spare_survives_scale_down() {
    let stage = Stage::new();
    let queues = team(&["gpu"]).and(kueue_queue("hero", 0).quota(&[("gpu", 0)])).in_cohort("lab");
    stage.create(&nodes(3).label(POOL, "gpu").and(queues).and(hero_policy("hero").spec(json!({"spares": 1}))));
    stage.create(&queued_job("frontier", 1, "hero"));
    let _tutti = stage.start_tutti(defaults());
    let marked = || {
        let nodes = stage.api().list("/api/v1/nodes").unwrap();
        nodes.iter().filter(|node| node["metadata"]["annotations"][SCALE_DOWN_DISABLED] == "true").count()
    };
    stage.runs("frontier", 1);
    wait_until("its node and the spare are marked", || marked() == 2);
    let mut autoscaler = Autoscaler::new(1, 3).with_pool("gpu", 9, json!([]));
    wait_until("the idle node is removed", || scan(&stage, &mut autoscaler).nodes.len() == 3);
    stays("the spare stays", A_WHILE, || scan(&stage, &mut autoscaler).nodes.len() == 3);
}
