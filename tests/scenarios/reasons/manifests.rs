//! Gangs that are faulty, or not all there.

use super::*;

fn kueue(key: &str) -> String {
    format!("kueue.x-k8s.io/{key}")
}

fn plain_group(name: &str, total: &str) -> Objects {
    pod(name).label(&kueue("pod-group-name"), "train").annotation(&kueue("pod-group-total-count"), total)
}

fn with_subgroups(group: Objects, at_least: usize) -> Objects {
    let policy = json!({
        "name": "pairs", "labelSelector": {}, "matchLabelKeys": ["pair"], "subGroupSize": 2, "minSubGroups": at_least,
    });
    group.spec_of("PodGroup", json!({"subGroupPolicy": [policy]}))
}

fn queued_set<const N: usize>(roles: [Objects; N]) -> Objects {
    job_set("train", roles).in_local_queue("a").spec(json!({"suspend": true}))
}

#[test]
fn bad_annotations() {
    let mut reasons = Reasons::default();
    let nested = "kueue.x-k8s.io/podset-slice-required-topology-constraints";
    let of_pods = [
        ("scheduling.tutti.dev/max-runtime", "soon"),
        ("scheduling.tutti.dev/preemptible", "perhaps"),
        ("scheduling.volcano.sh/group-min-member", "0"),
        ("kueue.x-k8s.io/pod-group-total-count", "2"),
        ("kueue.x-k8s.io/podset-unconstrained-topology", "yes"),
        ("kueue.x-k8s.io/podset-group-name", "all"),
        ("kueue.x-k8s.io/podset-slice-size", "2"),
        ("kueue.x-k8s.io/pod-index-offset", "-1"),
        (nested, "rack"),
        (nested, r#"[{"topology":"zone","size":3},{"topology":"rack","size":2}]"#),
        ("volcano.sh/network-topology-mode", "firm"),
        ("volcano.sh/network-topology-highest-tier", "top"),
        ("volcano.sh/numa-topology-policy", "restricted"),
        ("kueue.x-k8s.io/pod-group-serving", "true"),
    ];
    let of_jobs = [
        (MIN_MEMBERS, "all"),
        ("kueue.x-k8s.io/job-min-parallelism", "2"),
        ("kueue.x-k8s.io/job-completions-equal-parallelism", "perhaps"),
        ("kueue.x-k8s.io/job-completions-equal-parallelism", "true"),
        ("kueue.x-k8s.io/elastic-job", "true"),
    ];
    for (gang, annotations) in [(pod("train").in_local_queue("a"), &of_pods[..]), (queued(2), &of_jobs)] {
        for (key, value) in annotations {
            reasons.add(&format!("{key}: {value}"), team(2, 16), gang.clone().annotation(key, value));
        }
    }
    assert_snapshot!(reasons.0);
}

#[test]
fn invalid() {
    let mut reasons = Reasons::default();
    let mut add = |title, gang| reasons.add(title, team(4, 32), gang);
    add("an unreadable pod", pod("train").pod_spec(asking(json!({"cpu": "much"}))));
    add("a paused Job", queued(1).annotation("scheduling.tutti.dev/paused", "true"));
    add("an unreadable PodGroup", train(1).spec_of("PodGroup", json!({"minMember": "one"})));
    add("a bad label", queued(1).label(&kueue("max-exec-time-seconds"), "0"));
    add("a missing priority class", queued(1).label(&kueue("priority-class"), "gold"));
    add("a plain group without a total", pod("a").label(&kueue("pod-group-name"), "train"));
    add("a plain group with a bad total", plain_group("a", "few"));
    add("a plain group with two totals", plain_group("a", "2").and(plain_group("b", "3")));
    add("a plain group in two queues", plain_group("a", "2").in_local_queue("a").and(plain_group("b", "2")));
    add("two roles of one name", queued_set([role("node", 1), role("node", 1)]));
    add("a role after a later one", queued_set([role("first", 1).after("Ready", &["last"]), role("last", 1)]));
    add("a role after an unknown status", queued_set([role("first", 1), role("last", 1).after("Done", &["first"])]));
    add(
        "a tier by number and by name",
        tiered_gang("train", 2, json!({"highestTierAllowed": 1, "highestTierName": "a"})),
    );
    add("a tier's name, and no HyperNodes", tiered_gang("train", 2, json!({"highestTierName": "leaf"})));
    add("a level, and no Topology", train(2).annotation(REQUIRED, "block"));
    add("an overhead without a RuntimeClass", queued(1).pod_spec(json!({"overhead": {"cpu": "1"}})));
    add("a missing RuntimeClass", queued(1).pod_spec(json!({"runtimeClassName": "sandbox"})));
    for (field, cpus) in [("min", "4"), ("default", "1")] {
        let range =
            object("v1", "LimitRange", "sizes").spec(json!({"limits": [{"type": "Container", field: {"cpu": cpus}}]}));
        let gang = queued(1).pod_spec(asking(json!({"cpu": "2"})));
        reasons.add(&format!("against the {field} of a LimitRange"), team(1, 8).and(range), gang);
    }
    assert_snapshot!(reasons.0);
}

#[test]
fn unsupported() {
    let mut reasons = Reasons::default();
    let mut add = |title, gang| reasons.add(title, team(4, 32).and(racks(&[2])), gang);
    let toleration = json!({"tolerations": [{"key": "sla", "operator": "Gt", "value": "9"}]});
    add("a toleration that compares", pod("train").pod_spec(toleration.clone()));
    add("the same in a member", train(2).pod_spec(toleration));
    add("a shared GPU", pod("train").pod_spec(asking(json!({"volcano.sh/vgpu-number": "1"}))));
    add(
        "a toleration that compares",
        pod("train").pod_spec(json!({"tolerations": [{"key": "a", "operator": "Gt", "value": "1"}]})),
    );
    add("subgroups and Kueue's topology", with_subgroups(train(2), 1).label("pair", "0").annotation(REQUIRED, "rack"));
    add("exclusive topology and slices", queued_set([role("node", 2).in_slices(1)]).exclusive("rack"));
    add("too many pods to plan", queued_set([role("node", 1000).replicas(1000)]));
    assert_snapshot!(reasons.0);
}

#[test]
fn incomplete() {
    let mut reasons = Reasons::default();
    let mut add = |title, gang| reasons.add(title, team(4, 32), gang);
    let first = || volcano_group("train", 2).and(member("train", "train-0"));
    add("no Volcano PodGroup", member("train", "train-0"));
    add("no coscheduling PodGroup", pod("train-0").in_coscheduling_group("train"));
    add("too few pods", first());
    add("too few pods of a role", first().spec_of("PodGroup", json!({"minTaskMember": {"master": 1}})));
    add("a gated pod", first().and(member("train", "train-1").gated()));
    add("another scheduler's pod", first().and(member("train", "train-1").foreign()));
    add("too few pods for the subgroups", with_subgroups(first(), 1).label("pair", "0"));
    let apart = first().label("pair", "0").and(member("train", "train-1").label("pair", "1"));
    add("a subgroup that must be complete", with_subgroups(apart.clone(), 1));
    add("no complete subgroup", with_subgroups(apart, 0));
    add("too few pods in a plain group", plain_group("a", "2"));
    add("a paused Job", job("train", 2).spec(json!({"suspend": true})));
    let worker = first().label("training.kubeflow.org/operator-name", "mpi-operator");
    add("no MPI launcher", worker.label("training.kubeflow.org/job-role", "worker"));
    let owned_by = |version, kind| {
        let owner = json!({"apiVersion": version, "kind": kind, "name": "train", "uid": "gone", "controller": true});
        json!({"metadata": {"ownerReferences": [owner]}})
    };
    add("no Job", pod("train-0").with(owned_by("batch/v1", "Job")));
    add("no TrainJob", job_set("train", [role("node", 1)]).with(owned_by("trainer.kubeflow.org/v1alpha1", "TrainJob")));
    add("a gated Job", job("train", 2).gated());
    for (title, gang) in [("Job", job("train", 2)), ("JobSet", job_set("train", [role("node", 2)]))] {
        let mut world = World::new(nodes(2));
        world.api.job_controller.absent_until = world.api.now + std::time::Duration::from_secs(3600);
        world.create(gang);
        reasons.of(&format!("a {title} without its pods"), &mut world);
    }
    assert_snapshot!(reasons.0);
}
