//! Clusters caught in the middle of things, which between them have every kind and most fields.

use crate::devices::*;
use serde_json::{Value, json};
use tutti::api::{Kind, Object, SUSPENDED};
use tutti::files::documents;
use tutti::scheduler::{Action, Outcome};
use tutti_testbed::manifests::devices::{device_class, resource_claim};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::sets::{job_set, role};
use tutti_testbed::manifests::*;

use crate::api_server::{items, read, text};
use crate::cases::ways::*;
use crate::placement::objects::*;
use crate::set_controller::owner_reference;
use crate::world::{Fate, World};

pub type Scene = Vec<(Kind, Value, Object)>;

pub fn scenes() -> Vec<Scene> {
    let scene = |world: World| {
        let objects = Kind::ALL.iter().flat_map(|&kind| world.api.all(kind).map(move |object| (kind, object)));
        objects.map(|(kind, value)| (kind, value.clone(), read(kind, value))).collect()
    };
    let scenes: Vec<Scene> =
        [hero(), kueue(), volcano(), placement(), sets(), operators(), devices(), provisioning()].map(scene).into();
    for kind in Kind::ALL {
        assert!(scenes.iter().flatten().any(|(other, ..)| other == kind), "no scene has a {kind:?}");
    }
    scenes
}

fn hero() -> World {
    let queues = kueue_queue("a", 24).and(kueue_queue("hero", 0)).in_cohort("lab");
    let work = queued_job("a0", 1, "a").and(queued_job("a1", 1, "a")).and(volcano_gang("a2", 1).in_local_queue("a"));
    let mut world = World::new(cluster(nodes(4)).and(queues).and(work));
    let window = json!({"start": "2027-01-15T08:05:00Z", "end": "2027-01-15T09:00:00Z"});
    let spec = json!({
        "notice": "2m", "spares": 1, "ceiling": {GPU: "75%"}, "floors": {"a": {GPU: "8"}}, "donors": ["a"],
        "window": window, "drainAhead": "1h", "holdOnFailure": "5m", "dryRun": false, "namespaceSelector": {},
    });
    world.create(hero_policy("hero").spec(spec).and(queued_job("frontier", 2, "hero")));
    world.pass(200);
    world
}

fn provisioning() -> World {
    let update = json!({"key": "order", "valueFromProvisioningClassDetail": "OrderName"});
    let config = json!({
        "parameters": {"a": "b"}, "managedResources": [GPU], "podSetMergePolicy": "IdenticalPodTemplates",
        "retryStrategy": {"backoffLimitCount": 1, "backoffBaseSeconds": 1, "backoffMaxSeconds": 9},
        "podSetUpdates": {"nodeSelector": [update]},
    });
    let checked = kueue_queue("a", 16)
        .with_check("atomic")
        .and(provisioning_check("atomic").spec_of("ProvisioningRequestConfig", config));
    let by_pods = pool_flavor("spot").and(kueue_queue("b", 0).quota(&[("spot", 16)])).and(queued_job("asks", 2, "b"));
    let mut world = World::new(cluster(nodes(1)).and(checked).and(queued_job("requests", 2, "a")).and(by_pods));
    world.pass(3);
    let status = json!({
        "conditions": [crate::api_server::condition("Provisioned", true, world.api.now)],
        "provisioningClassDetails": {"OrderName": "x"},
    });
    let request = world.api.names(Kind::ProvisioningRequest, |_| true).remove(0);
    world.change(Kind::ProvisioningRequest, &request, |request| request["status"] = status);
    world
}

fn kueue() -> World {
    let spec = json!({
        "queueingStrategy": "StrictFIFO", "stopPolicy": "None", "fairSharing": {"weight": "2"},
        "flavorFungibility": {"whenCanBorrow": "TryNextFlavor", "whenCanPreempt": "TryNextFlavor"},
        "preemption": {
            "withinClusterQueue": "LowerOrNewerEqualPriority", "reclaimWithinCohort": "Any",
            "borrowWithinCohort": {"policy": "LowerPriority", "maxPriorityThreshold": 2},
        },
    });
    let queue =
        |name| kueue_queue(name, 8).quota(&[(DEFAULT_FLAVOR, 8), ("spot", 4)]).borrowing_limit(16).lending_limit(4);
    let queues = queue("a").and(queue("b")).spec_of("ClusterQueue", spec).in_cohort("lab");
    let spot = flavor("spot").spec(json!({"nodeLabels": {HOST: "node-2"}, "tolerations": [{"operator": "Exists"}]}));
    let limits = json!([{"type": "Container", "max": {"cpu": "64"}, "default": {"cpu": "2"}, "maxLimitRequestRatio": {"cpu": "9"}}]);
    let budget = json!({"spec": {"selector": {"matchLabels": {"gang": "low"}}, "maxUnavailable": "50%"}, "status": {"disruptionsAllowed": 1}});
    let fixtures = [
        spot.and(cohort("lab").quota(&[(DEFAULT_FLAVOR, 4)]).in_cohort("org")).and(workload_priority("urgent", 9)),
        namespace("default").label("team", "a"),
        object("v1", "ResourceQuota", "cap")
            .spec(json!({"hard": {"pods": "90", "requests.cpu": "900"}, "scopes": ["NotTerminating"]})),
        object("scheduling.tutti.dev/v1alpha1", "FairShareUsage", "tutti")
            .spec(json!({"shareAmong": "None", "lastUpdate": "2027-01-15T08:00:00Z", "accounts": {"0a": [1, 2]}})),
        object("v1", "LimitRange", "limits").spec(json!({"limits": limits})),
        object("node.k8s.io/v1", "RuntimeClass", "kata").with(json!({"overhead": {"podFixed": {"cpu": "250m"}}})),
        object("policy/v1", "PodDisruptionBudget", "budget").with(budget),
    ];
    let low = queued_job("low", 2, "a").gpus(4).label("kueue.x-k8s.io/max-exec-time-seconds", "600");
    let plain = Way { form: Form::PlainPods, is_kueue: true, restarts: false }.queued("b", "plain", 2, of_gpus(4));
    let mut world = World::new(cluster(nodes(3)).and(queues).and(fixtures.into_iter().collect()).and(low).and(plain));
    let partial = queued_job("partial", 6, "b").gpus(2).annotation("kueue.x-k8s.io/job-min-parallelism", "2");
    world.create(partial.pod_spec(json!({"runtimeClassName": "kata"})).spec(json!({"activeDeadlineSeconds": 900})));
    world.pass(5);
    world.create_unnoticed(queued_job("high", 1, "a").label("kueue.x-k8s.io/priority-class", "urgent"));
    world
}

fn volcano() -> World {
    let amounts = |gpus: &str| json!({GPU: gpus, "cpu": "8"});
    let a = json!({"parent": "org", "weight": 3, "priority": 1, "reclaimable": true, "capability": amounts("24")});
    let b = json!({"parent": "org", "deserved": amounts("16"), "guarantee": {"resource": amounts("8")}});
    let queues = volcano_queue("org").and(volcano_queue("a").spec(a)).and(volcano_queue("b").spec(b));
    let elastic = with_minimum(volcano_gang("elastic", 4).gpus(4), 1).in_volcano_queue("a");
    let mut world = World::new(cluster(nodes(4)).and(queues).and(ranked(elastic, LOW)));
    world.end_pod("elastic-0", "Succeeded");
    world.set_fate(|action| match action {
        Action::Bind { pod, .. } if pod.key.name == "half-1" => Fate::Answered(Outcome::Refused("no".into())),
        _ => Fate::Performed,
    });
    world.create(coscheduling_gang("half", 2).gpus(2).and(volcano_gang("rejected", 2).gpus(1)));
    world.pass(5);
    let rejection = json!({"phase": "Failed", "reason": "OutOfcpu", "message": "Pod was rejected: no"});
    world.api.change(Kind::Pod, "rejected-0", |pod| merge(&mut pod["status"], &rejection));
    world.api.delete_pod("elastic-1");
    let roles = json!({"queue": "b", "minTaskMember": {"worker": 2}, "minResources": amounts("16")});
    let waiting = volcano_gang("waiting", 2).spec_of("PodGroup", roles).annotation("volcano.sh/task-spec", "worker");
    world.create_unnoticed(waiting.and(volcano_group("podless", 2).spec(json!({"minResources": amounts("8")}))));
    world
}

fn placement() -> World {
    let storage = |kind, name| object("storage.k8s.io/v1", kind, name);
    let capacity =
        json!({"storageClassName": "disks", "nodeTopology": {}, "capacity": "1Ti", "maximumVolumeSize": "9Gi"});
    let by_pattern = json!([{"type": "Node", "selector": {"regexMatch": {"pattern": "^spare-[0-9]+$"}}}]);
    let fixtures = [
        storage_class(DRIVER).and(volume_limit("r0-0", 2)).and(volume("disk", 2, Some(("rack", "r0")))),
        claim("data", 1, "ReadWriteOncePod").and(claim("scratch", 5, "ReadWriteOnce")),
        storage("CSIDriver", DRIVER).spec(json!({"storageCapacity": true})),
        storage("CSIStorageCapacity", "room").with(capacity),
        storage("VolumeAttachment", "a").spec(json!({"nodeName": "r0-0", "source": {"persistentVolumeName": "disk"}})),
        hyper_node("spares", 1, by_pattern),
        node("spare-1").spec(json!({"taints": [{"key": "spare", "value": "yes", "effect": "NoSchedule"}]})),
    ];
    let mut world = World::new(racks(&[2, 2]).and(fixtures.into_iter().collect()));
    world.create(
        with_host_port(pod("resident").gpus(1), 80).pod_spec(requiring("podAntiAffinity", [term(("gang", "x"), HOST)])),
    );
    let near = json!({"matchExpressions": [{"key": "rack", "operator": "NotIn", "values": ["r3"]}, {"key": "n", "operator": "DoesNotExist"}]});
    let mut skew = spread(term(("gang", "spread"), "rack"), 1, "DoNotSchedule");
    (skew["minDomains"], skew["matchLabelKeys"]) = (2.into(), json!(["gang"]));
    let rules = json!({
        "topologySpreadConstraints": [skew, spread(term(("gang", "spread"), HOST), 1, "ScheduleAnyway")],
        "tolerations": [{"key": "spare", "operator": "Equal", "value": "yes", "effect": "NoSchedule"}],
        "overhead": {"cpu": "100m"}, "resources": {"requests": {"cpu": "2"}}, "terminationGracePeriodSeconds": 30,
        "affinity": {
            "nodeAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [near]},
                "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 5, "preference": near}, {"weight": 7, "preference": near}],
            },
            "podAffinity": {
                "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 9, "podAffinityTerm": term(("gang", "resident"), "rack")}],
            },
        },
    });
    let parts = json!([{"name": "pair", "subGroupSize": 2, "minSubGroups": 1, "labelSelector": {}, "matchLabelKeys": ["gang"], "networkTopology": hard(1)}]);
    world.create_unnoticed(
        (volcano_gang("spread", 2).gpus(1).pod_spec(rules))
            .and(tiered_gang("tiered", 2, hard(2)).gpus(2).spec_of("PodGroup", json!({"subGroupPolicy": parts})))
            .and(
                sliced(coscheduling_gang("sliced", 2).gpus(2), HOST, 2).annotation(PREFERRED, "rack").label(INDEX, "0"),
            )
            .and(pod("mounting").gpus(1).pod_spec(mounting(["data".into(), "scratch".into()]))),
    );
    world
}

fn devices() -> World {
    let memory =
        json!({"value": "80Gi", "requestPolicy": {"default": "8Gi", "validRange": {"min": "1Gi", "step": "1Gi"}}});
    let shareable = json!({
        "name": "gpu-0", "attributes": {"model": {"string": "l4"}, "driver": {"version": "1.2.3"}},
        "allowMultipleAllocations": true, "capacity": {"memory": memory},
        "consumesCounters": [{"counterSet": "card", "counters": {"parts": {"value": "2"}}}],
    });
    let counters = json!({"sharedCounters": [{"name": "card", "counters": {"parts": {"value": "4"}}}]});
    let class = device_class(CLASS).spec(json!({"extendedResourceName": GPU}));
    let rule =
        json!({"deviceSelector": {"pool": "a", "device": "gpu-3"}, "taint": {"key": "xid", "effect": "NoSchedule"}});
    let share = json!({"deviceClassName": CLASS, "capacity": {"requests": {"memory": "9Gi"}}, "tolerations": [{"operator": "Exists"}]});
    let constraints = json!([{"matchAttribute": "gpu.example.com/model"}]);
    let pair = template_of(
        "pair",
        json!({"requests": [{"name": "gpu", "exactly": of_model("h100", 2)}], "constraints": constraints}),
    );
    let fixtures = [
        gpu_node("a", &["h100"; 8]).and(node_with("b", [shareable]).spec_of("ResourceSlice", counters)),
        class.and(object("resource.k8s.io/v1", "DeviceTaintRule", "broken").spec(rule)),
        template("share", share).and(pair).and(resource_claim("common", CLASS, 1)),
    ];
    let running =
        pod("share").claiming("share").and(pod("extended").gpus(1)).and(volcano_gang("two", 2).sharing("common"));
    let mut world = World::new(fixtures.into_iter().collect::<Objects>().and(running));
    world.create_unnoticed(volcano_gang("pairs", 2).claiming("pair"));
    world.api.run_claim_controller();
    world
}

fn sets() -> World {
    let mut world = World::new(cluster(racks(&[2, 2])).and(kueue_queue("a", 24)));
    world.api.never_ready.insert("mpi".into());
    let train_job = object("trainer.kubeflow.org/v1alpha1", "TrainJob", "mpi").in_local_queue("a");
    world.create(train_job.spec(json!({"runtimeRef": {"name": "torch"}, "suspend": true})));
    let owner = json!({"metadata": {"ownerReferences": owner_reference(world.object(Kind::TrainJob, "mpi"))}});
    world.create(
        job_set("mpi", [role("node", 2).gpus(4), role("launcher", 1).gpus(1).after("Ready", &["node"])]).with(owner),
    );
    let forgiving = json!({"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]});
    let stages = [role("data", 1).gpus(0), role("node", 1).replicas(2).after("Complete", &["data"])];
    world.create(
        job_set("stages", stages)
            .and(job("tasks", 2).gpus(1).spec(json!({"completions": 4, "podFailurePolicy": forgiving}))),
    );
    let exclusive = job_set("exclusive", [role("node", 2).gpus(1).replicas(2)]).exclusive("rack");
    world.create_unnoticed(exclusive.in_local_queue("a").spec(json!({"suspend": true})));
    world
}

/// The samples of the kinds that the other scenes lack, all Tutti's and in a queue, and pods of some.
fn operators() -> World {
    let samples = documents(include_str!("../../../simulator/snapshot/every-field.yaml")).unwrap();
    let mut world = World::new(cluster(nodes(8)).and(kueue_queue("a", 64)));
    for sample in items(&samples[0]["items"]) {
        if Kind::of(text(&sample["apiVersion"]), text(&sample["kind"])).is_some_and(Kind::is_integration) {
            let mut sample = sample.clone();
            sample["metadata"] = json!({"name": "work", "namespace": "default"});
            sample["status"] = json!({});
            world.create_unnoticed(Objects::from(sample).in_local_queue("a").annotation(SUSPENDED, "Queued"));
        }
    }
    let leader = (pod("leader").gpus(1).annotation("leaderworkerset.sigs.k8s.io/size", "3"))
        .label("leaderworkerset.sigs.k8s.io/name", "work")
        .label("leaderworkerset.sigs.k8s.io/group-index", "0")
        .label("leaderworkerset.sigs.k8s.io/worker-index", "0");
    let driver = pod("driver").gpus(0).label("sparkoperator.k8s.io/app-name", "work").label("spark-role", "driver");
    let native = pods("native", 2).gpus(1).pod_spec(json!({"schedulingGroup": {"podGroupName": "work"}}));
    let older = pod("older").gpus(1).pod_spec(json!({"workloadRef": {"name": "work", "podGroup": "g"}}));
    world.create_unnoticed(leader.and(driver).and(native).and(older));
    world
}
