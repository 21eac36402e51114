//! Turns among users, whom the API server names to the webhook.

use serde_json::{Value, json};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;
use tutti_testbed::{stays, wait_until};

use crate::explain::answer_when;
use crate::stage::{A_WHILE, Stage};

const USER: &str = "scheduling.tutti.dev/user";

fn act_as(stage: &Stage, user: &str, verb: &str, object: &Objects) {
    let file = stage.sandbox().write("object.json", object.first().to_string()).unwrap();
    stage.kubectl(&[verb, "--as", user, "--as-group", "system:masters", "--filename", &file.to_string_lossy()]);
}

fn user_on(stage: &Stage, object: &Objects) -> Value {
    stage.get(object)["metadata"]["annotations"][USER].take()
}

#[test]
fn nobody_poses_as_another_and_usage_outlasts_the_scheduler() {
    let stage = Stage::new();
    stage.create(&nodes(2).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("a", 16)));
    let settings = json!({"queueing": {"shareAmong": "User"}});
    let tutti = stage.start_tutti_with_webhook(settings.clone());
    let web = object("apps/v1", "Deployment", "web").spec(json!({
        "replicas": 0,
        "selector": {"matchLabels": {"app": "web"}},
        "template": {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "main", "image": "web"}]}},
    }));
    act_as(&stage, "eve", "create", &web);
    assert_eq!(user_on(&stage, &web), Value::Null, "it is not Tutti's");
    act_as(&stage, "bob", "replace", &web.clone().in_local_queue("a"));
    assert_eq!(user_on(&stage, &web), "bob");

    let queued = |name| job(name, 2).in_local_queue("a");
    act_as(&stage, "ada", "create", &queued("first"));
    stage.runs("first", 2);

    let lone = pod("lone").gpus(0).in_local_queue("a");
    for forged in [queued("second"), lone] {
        act_as(&stage, "ada", "create", &forged.clone().annotation(USER, "nobody"));
        for other in [json!("bob"), Value::Null] {
            stage.patch(&forged, json!({"metadata": {"annotations": {USER: other}}}));
            assert_eq!(user_on(&stage, &forged), "ada");
        }
    }
    act_as(&stage, "bob", "create", &queued("third"));
    let has_note = |answer: &Value| answer["reason"].to_string().contains("since user ada has had more of the queue");
    let stored = object("scheduling.tutti.dev/v1alpha1", "FairShareUsage", "tutti");
    stage.has_status(&cluster_queue("a", 0), json!({"pendingWorkloads": 2}));
    assert_eq!(stage.get(&stored)["spec"]["shareAmong"], "User");
    answer_when(stage.kubeconfig(), "job/second", has_note);

    // Only what is stored tells the next scheduler that she has used anything.
    let accounts = || stage.get(&stored)["spec"]["accounts"].take();
    let has_total = || accounts().as_object().unwrap().values().any(|total| total[0].as_i64() > Some(0));
    stays("nobody is evicted for a turn", 3 * A_WHILE, || stage.placed("first").len() == 2);
    wait_until("her total is stored", has_total);
    stage.finish("lone");
    drop(tutti);
    stage.finish("first");
    let _tutti = stage.start_tutti_with_webhook(settings);
    stage.runs("third", 2);
    assert!(stage.placed("second").is_empty());
}
