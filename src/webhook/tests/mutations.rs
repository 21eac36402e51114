//! What becomes of an object.

use serde_json::{Value, json};
use tutti_testbed::manifests::Objects;
use tutti_testbed::manifests::unclaimed::*;

use crate::api::SUSPENDED;
use crate::api::json::text;
use crate::webhook::claims::QUEUED_ABOVE;
use crate::webhook::encoding::bytes;
use crate::webhook::mutation::targets;
use crate::webhook::review::answer;
use crate::webhook::train_jobs::MANAGER;

/// The object after a review, with the patch applied as strictly as RFC 6902 says.
fn reviewed(object: &Value, old: &Value, names: &[&str]) -> Value {
    let (group, resource) = targets().find(|kind| kind.name() == object["kind"]).unwrap().resource();
    let request = json!({
        "uid": "1",
        "operation": if old.is_null() { "CREATE" } else { "UPDATE" },
        "resource": {"group": group,  "resource": resource},
        "object": object,
        "oldObject": old,
    });
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    let names: Vec<_> = names.iter().map(|&name| name.into()).collect();
    let response = answer(review.to_string().as_bytes(), &names, false).unwrap()["response"].take();
    assert_eq!((&response["allowed"], &response["uid"]), (&json!(true), &json!("1")));
    let mut object = object.clone();
    for step in serde_json::from_slice::<Vec<Value>>(&bytes(&response["patch"])).unwrap_or_default() {
        assert_eq!(step["op"], "add");
        let (parent, key) = text(&step["path"]).rsplit_once('/').unwrap();
        match (object.pointer_mut(parent), key) {
            (Some(Value::Array(list)), "-") => list.push(step["value"].clone()),
            (Some(Value::Object(map)), _) => drop(map.insert(key.replace("~1", "/"), step["value"].clone())),
            _ => panic!("{step} has nowhere to go"),
        }
    }
    object
}

fn created(objects: &Objects) -> Value {
    let created = reviewed(objects.first(), &Value::Null, &["tutti", "volcano"]);
    assert_eq!(reviewed(&created, &Value::Null, &["tutti", "volcano"]), created, "a second call changed it again");
    created
}

fn updated(objects: &Objects, old: &Value) -> Value {
    reviewed(objects.first(), old, &["tutti", "volcano"])
}

#[track_caller]
fn becomes(objects: &Objects, expected: &Objects) {
    assert_eq!(&created(objects), expected.first());
}

#[track_caller]
fn is_left_alone(objects: &Objects) {
    becomes(objects, objects);
}

fn on(scheduler: &str, objects: &Objects) -> Objects {
    objects.clone().pod_spec(json!({"schedulerName": scheduler}))
}

fn held(objects: Objects) -> Objects {
    objects.spec(json!({"suspend": true})).annotation(SUSPENDED, "Queued")
}

fn controlled_by(kind: &str, objects: Objects) -> Objects {
    objects.with(json!({"metadata": {"ownerReferences": [{"kind": kind, "name": "owner", "controller": true}]}}))
}

fn in_a_group(job: Objects) -> Objects {
    job.spec(json!({"template": {"metadata": {"annotations": {"scheduling.k8s.io/group-name": "group"}}}}))
}

#[test]
fn a_pod_is_taken_by_its_queue_or_its_group() {
    let pod = || plain_pod("one");
    for asking in [
        pod().in_local_queue("a"),
        pod().in_local_queue("a").foreign(),
        pod().in_volcano_group("group"),
        pod().in_coscheduling_group("group"),
        pod().label("kueue.x-k8s.io/pod-group-name", "group"),
        pod().annotation("kueue.x-k8s.io/pod-group-name", "group"),
    ] {
        becomes(&asking, &on("tutti", &asking));
    }
    is_left_alone(&pod());
    is_left_alone(&pod().in_local_queue(""));
    is_left_alone(&pod().in_local_queue("a").on_node("node-0"));
}

#[test]
fn a_scheduler_that_was_chosen_stays() {
    let job = plain_job("train", 4).in_local_queue("a");
    is_left_alone(&on("other", &job));
    is_left_alone(&on("other", &plain_pod("one").in_volcano_group("group")));
    becomes(&on("volcano", &job), &held(on("volcano", &job)));
    let as_the_default = reviewed(job.clone().foreign().first(), &Value::Null, &["tutti", "default-scheduler"]);
    assert_eq!(&as_the_default, held(job.foreign()).first());
}

#[test]
fn a_one_pod_job_gets_the_name_and_nothing_else() {
    let (requests, limits) = (json!({"cpu": "100m"}), json!({"memory": "4Gi"}));
    for resources in [
        json!({"limits": limits}),
        json!({"requests": requests}),
        json!({"requests": requests, "limits": limits}),
        json!({}),
    ] {
        let containers = json!({"containers": [{"name": "job", "resources": resources}]});
        let step = plain_job("step", 1).in_local_queue("local-queue-job").pod_spec(containers);
        becomes(&step, &on("tutti", &step));
    }
}

#[test]
fn a_job_is_suspended_if_it_runs_several_pods_at_once() {
    let sized = |parallelism: Option<i64>, completions: Option<i64>| {
        plain_job("train", 1).in_local_queue("a").spec(json!({"parallelism": parallelism, "completions": completions}))
    };
    for several in [sized(Some(2), Some(2)), sized(Some(2), None), sized(Some(2), Some(9)).annotation("note", "kept")] {
        becomes(&several, &held(on("tutti", &several)));
    }
    for one in [sized(None, None), sized(None, Some(9)), sized(Some(9), Some(1)), sized(Some(0), None)] {
        becomes(&one, &on("tutti", &one));
    }
}

#[test]
fn a_queued_job_with_a_deadline_is_suspended_so_that_waiting_spends_none_of_it() {
    let deadline = json!({"activeDeadlineSeconds": 600});
    let timed = || plain_job("timed", 1).spec(deadline.clone());
    let queued_pods = json!({"template": {"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "a"}}}});
    let queued = || timed().in_local_queue("a");
    for job in [queued(), timed().spec(queued_pods), controlled_by("Workflow", queued())] {
        becomes(&job, &held(on("tutti", &job)));
    }
    let set = |jobs: &Objects| job_set_of("set", jobs).in_local_queue("a");
    becomes(&set(&timed()), &held(set(&on("tutti", &timed()))));

    // A pod's own deadline counts from its start on a node.
    let step = plain_job("step", 1).in_local_queue("a").pod_spec(deadline.clone());
    let lone = plain_pod("lone").in_local_queue("a").pod_spec(deadline.clone());
    for other in [step, lone, controlled_by("JobSet", queued()), controlled_by("MPIJob", queued())] {
        becomes(&other, &on("tutti", &other));
    }
    is_left_alone(&on("tutti", &timed()));
}

#[test]
fn only_a_queued_job_that_is_its_own_master_is_suspended_and_marked() {
    let job = || plain_job("train", 4).in_local_queue("a");
    for other in [job().spec(json!({"suspend": true})), controlled_by("MPIJob", job()), in_a_group(plain_job("g", 4))] {
        becomes(&other, &on("tutti", &other));
    }
    let nightly = controlled_by("CronJob", job());
    becomes(&nightly, &held(on("tutti", &nightly)));
    is_left_alone(&plain_job("train", 4));
    is_left_alone(&on("tutti", &plain_job("train", 4)));
}

#[test]
fn a_job_set_is_taken_whole_and_counts_all_its_pods() {
    let queued = |jobs: &Objects| job_set_of("set", jobs).in_local_queue("a");
    let (one, two) = (plain_job("leader", 1), plain_job("leader", 1).and(plain_job("worker", 1)));
    becomes(&queued(&one), &queued(&on("tutti", &one)));
    becomes(&queued(&two), &held(queued(&on("tutti", &two))));
    let mut replicated = queued(&one).first().clone();
    replicated["spec"]["replicatedJobs"][0]["replicas"] = json!(2);
    assert_eq!(created(&replicated.into())["spec"]["suspend"], true);
    is_left_alone(&job_set_of("set", &two));
}

#[test]
fn a_job_set_that_is_only_partly_tuttis_is_not_suspended() {
    let (member, helper) = (in_a_group(plain_job("member", 2)), plain_job("helper", 2));
    let set = |first: &Objects, second: &Objects| job_set_of("set", &first.clone().and(second.clone()));
    becomes(&set(&helper, &member), &set(&helper, &on("tutti", &member)));
    let foreign = on("other", &helper);
    becomes(&set(&foreign, &member).in_local_queue("a"), &set(&foreign, &on("tutti", &member)).in_local_queue("a"));
}

#[test]
fn a_job_set_with_a_role_that_lacks_its_template_is_not_suspended() {
    let jobs = plain_job("empty", 1).and(plain_job("worker", 2));
    let mut set = job_set_of("set", &jobs).in_local_queue("a").first().clone();
    set["spec"]["replicatedJobs"][0]["template"] = json!({});
    assert!(created(&set.into())["spec"]["suspend"].is_null());
}

#[test]
fn a_queued_train_job_hands_its_job_set_to_tutti_whatever_its_runtime_says() {
    is_left_alone(&plain_train_job("tune"));
    let theirs = json!({"manager": "example.com/other"});
    let train_job = created(&plain_train_job("tune").in_local_queue("a").spec(json!({"runtimePatches": [theirs]})));
    assert_eq!(train_job["spec"]["suspend"], true);
    assert_eq!(train_job["metadata"]["annotations"][SUSPENDED], "Queued");
    let patches = &train_job["spec"]["runtimePatches"];
    assert_eq!((&patches[0], &patches[1]["manager"]), (&theirs, &json!(MANAGER)));

    let metadata = json!({"metadata": patches[1]["trainingRuntimeSpec"]["template"]["metadata"]});
    let made = |jobs: &Objects| controlled_by("TrainJob", job_set_of("tune", jobs).with(metadata.clone()));
    let jobs = plain_job("launcher", 1).and(on("other", &plain_job("node", 4)));
    becomes(&made(&jobs), &made(&on("tutti", &jobs)));
}

#[test]
fn a_manifest_that_is_applied_again_keeps_what_it_was_given_and_is_not_suspended_again() {
    let job = plain_job("train", 4).in_local_queue("a");
    assert_eq!(&updated(&job, &created(&job)), on("tutti", &job).first());

    let set = |jobs: &Objects| job_set_of("set", jobs).label(QUEUED_ABOVE.key, "true");
    let jobs = plain_job("launcher", 1).and(on("other", &plain_job("node", 4)));
    assert_eq!(&updated(&set(&jobs), &created(&set(&jobs))), set(&on("tutti", &jobs)).first());

    let train_job = plain_train_job("tune").in_local_queue("a");
    let patches = json!({"runtimePatches": created(&train_job)["spec"]["runtimePatches"]});
    assert_eq!(&updated(&train_job, &created(&train_job)), train_job.clone().spec(patches).first());
}

#[test]
fn what_is_older_than_the_webhook_is_not_changed_since_its_templates_are_immutable() {
    for old in [plain_job("train", 4), job_set_of("set", &plain_job("node", 4)), plain_train_job("tune")] {
        let old = old.in_local_queue("a");
        assert_eq!(&updated(&old, old.first()), old.first());
    }
}

#[test]
fn a_field_of_the_wrong_type_gives_neither_a_panic_nor_a_patch_that_fails() {
    fn pointers(value: &Value, path: &str) -> Vec<String> {
        let children: Vec<(String, &Value)> = match value {
            Value::Object(map) => map.iter().map(|(key, value)| (key.replace('/', "~1"), value)).collect(),
            Value::Array(list) => list.iter().enumerate().map(|(index, value)| (index.to_string(), value)).collect(),
            _ => Vec::new(),
        };
        let below = |(key, child): (String, &Value)| {
            let path = format!("{path}/{key}");
            pointers(child, &path).into_iter().chain([path])
        };
        children.into_iter().flat_map(below).collect()
    }
    let (set, patches) = (job_set_of("set", &plain_job("node", 4)), json!({"runtimePatches": [{"manager": "a/b"}]}));
    for good in [plain_pod("one"), plain_job("train", 4), set, plain_train_job("tune").spec(patches)] {
        let good = controlled_by("CronJob", good.in_local_queue("a").annotation("note", "kept"));
        for pointer in pointers(good.first(), "").into_iter().filter(|pointer| pointer != "/kind") {
            for wrong in [json!(null), json!(-1), json!(u64::MAX), json!(0.5), json!("text"), json!([[]]), json!({})] {
                let mut bad = good.first().clone();
                *bad.pointer_mut(&pointer).unwrap() = wrong;
                updated(&good, &bad);
                let bad = Objects::from(bad);
                created(&bad);
                updated(&bad, &created(&good));
            }
        }
    }
}

#[test]
fn a_train_jobs_job_set_keeps_the_defaults_of_its_claim_policies() {
    let set = |policy: Value, owner: &str| {
        let metadata = json!({"ownerReferences": [{"kind": owner, "controller": true}]});
        let set = job_set_of("set", &tutti_testbed::manifests::job("worker", 2));
        set.with(json!({"metadata": metadata, "spec": {"volumeClaimPolicies": [policy]}})).first().clone()
    };
    let (applied, defaulted) =
        (json!({"templates": [{}]}), json!({"templates": [{"status": {}}], "retentionPolicy": {}}));
    for (owner, kept) in [("TrainJob", &defaulted), ("Other", &applied)] {
        let reviewed = reviewed(&set(applied.clone(), owner), &set(defaulted.clone(), owner), &["tutti"]);
        assert_eq!(reviewed, set(kept.clone(), owner));
    }
}

#[test]
fn a_spark_application_keeps_a_scheduler_that_it_names_anywhere() {
    let application = tutti_testbed::manifests::object("sparkoperator.k8s.io/v1beta2", "SparkApplication", "etl");
    let application = application.in_local_queue("a").spec(json!({"driver": {}, "executor": {}}));
    let spec = created(&application)["spec"].take();
    assert_eq!((&spec["executor"]["schedulerName"], &spec["suspend"]), (&json!("tutti"), &json!(true)));
    let in_template = json!({"template": {"spec": {"schedulerName": "other"}}});
    for spec in [
        json!({"batchScheduler": "default-scheduler"}),
        json!({"sparkConf": {"spark.kubernetes.scheduler.name": "other"}}),
        json!({"driver": in_template, "executor": in_template}),
    ] {
        is_left_alone(&application.clone().spec(spec));
    }
}
