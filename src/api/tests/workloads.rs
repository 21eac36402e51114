use std::time::Duration;

use tutti_testbed::manifests::queues::queued_job;
use tutti_testbed::manifests::{job, object, pod, volcano_group};

use super::*;
use crate::api::{ADMISSION, Admission, CHARGE, Charge, PlainGroup, Pod, QueueSource, Terms, Workload};
use crate::model::{Allowance, QueueKind, Time};

fn read_job(objects: &Objects) -> Workload {
    let Body::Workload(job) = body(objects) else { panic!("not a Job") };
    *job
}

fn read_pod(objects: &Objects) -> Pod {
    let Body::Pod(pod) = body(objects) else { panic!("not a pod") };
    pod
}

fn kueue(objects: Objects, key: &str, value: &str) -> Objects {
    objects.annotation(&format!("kueue.x-k8s.io/{key}"), value)
}

#[test]
fn the_charge_annotation_keeps_its_format() {
    let charge =
        Charge { queue: QueueKind::ClusterQueue.named("a"), flavors: vec!["f1".into(), "f2".into()], size: None };
    assert_eq!(charge.to_string(), "queue=ClusterQueue/a,flavors=f1+f2");
    let bound = read_pod(&pod("p").annotation(CHARGE, "queue=ClusterQueue/a,later=x,flavors=f1+f2"));
    assert_eq!(bound.charge.as_deref(), Some(&charge));
    assert_eq!(Charge::parse("queue=Queue/a").map(|charge| charge.to_string()).as_deref(), Some("queue=Queue/a"));
    assert_eq!(["", "queue=a", "queue=Cohort/a"].map(Charge::parse), [None, None, None]);
}

#[test]
fn the_admission_annotation_keeps_its_format() {
    let text = "since=1798188000,ran=120,unready=1,requeued=5,parallelism=8,completions=9";
    let admission = Admission::parse(&format!("{text},later=x")).unwrap();
    assert_eq!((admission.since, admission.ran), (Some(Time(1_798_188_000_000)), Duration::from_secs(120)));
    assert_eq!((admission.to_string().as_str(), Admission::default().to_string().as_str()), (text, "ran=0"));
    assert_eq!(["", "ran=-1", "ran=0,since=9223372036854775807"].map(Admission::parse), [None; 3]);
}

#[test]
fn a_queue_is_named_in_a_label_an_annotation_or_a_pod_group() {
    let source = |pod: &Objects| read_pod(pod).template.queue.as_ref().map(|queue| queue.source);
    let unnamed = pod("p").annotation("sim.tutti.dev/queue", "a").in_local_queue("");
    let annotated = unnamed.clone().annotation("scheduling.volcano.sh/queue-name", "a");
    assert_eq!(source(&unnamed), None);
    assert_eq!(source(&annotated), Some(QueueSource::Volcano));
    assert_eq!(source(&annotated.in_local_queue("a")), Some(QueueSource::Kueue));
    for (stated, expected) in [("default", QueueSource::Kueue), ("b", QueueSource::Volcano)] {
        let Body::PodGroup(group) = body(&volcano_group("g", 1).in_local_queue("a").in_volcano_queue(stated)) else {
            panic!()
        };
        assert_eq!(group.queue.map(|queue| queue.source), Some(expected));
    }
}

#[test]
fn terms_come_from_labels_and_annotations() {
    let stated = job("j", 1)
        .label("kueue.x-k8s.io/priority-class", "high")
        .label("kueue.x-k8s.io/max-exec-time-seconds", "90")
        .label("volcano.sh/preemptable", "perhaps")
        .annotation("scheduling.tutti.dev/checkpoint-at", "1970-01-01T00:01:00Z");
    let (priority_class, max_exec_time) = (Some("high".into()), Some(Duration::from_secs(90)));
    let terms = Terms {
        runtime: Some(Duration::from_secs(90)),
        preemptible: false,
        evict_at: None,
        priority_class,
        max_exec_time,
        checkpoint: Some(Time(60_000)),
        protected: true,
        ..Terms::default()
    };
    assert_eq!(read_job(&stated).terms, terms);
    assert!(!read_job(&stated.annotation("volcano.sh/preemptable", "True")).terms.protected);
    for object in [job("j", 1), pod("p"), volcano_group("g", 1)] {
        assert_flaw(&object.label("kueue.x-k8s.io/max-exec-time-seconds", "0"), Code::Invalid, "max-exec-time");
    }
}

#[test]
fn a_plain_group_needs_its_name_and_its_total() {
    let member = pod("p").label("kueue.x-k8s.io/pod-group-name", "a");
    let counted = kueue(kueue(member.clone(), "pod-group-name", "b"), "pod-group-total-count", "4");
    assert_eq!(
        read_pod(&counted).template.plain_group,
        Some(PlainGroup { name: "b".into(), total: 4, is_implied: false })
    );
    assert_flaw(&member, Code::Invalid, "pod-group-total-count is missing");
    assert_flaw(&kueue(member, "pod-group-total-count", "0"), Code::Invalid, "from 1");
    assert_flaw(&kueue(pod("p"), "pod-group-total-count", "2"), Code::Invalid, "needs kueue.x-k8s.io/pod-group-name");
}

#[test]
fn a_pods_conditions_say_when_it_started_and_how_it_fares() {
    let status = json!({"startTime": "1970-01-01T00:00:09Z", "conditions": [
        {"type": "PodScheduled", "status": "True", "lastTransitionTime": "1970-01-01T00:00:07Z"},
        {"type": "Ready", "status": "True", "lastTransitionTime": null},
        {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"},
    ]});
    let read = read_pod(&with_status(pod("p"), status));
    assert_eq!((read.started, read.ready, read.preempted), (Some(Time(7000)), true, true));
}

#[test]
fn partial_admission_is_checked_against_the_jobs_original_size() {
    let least = |value| kueue(queued_job("j", 4, "a"), "job-min-parallelism", value);
    ["0", "4", "x"].into_iter().for_each(|value| assert_flaw(&least(value), Code::Invalid, "job-min-parallelism"));
    let shrunk = read_job(&least("2").spec(json!({"parallelism": 2})).annotation(ADMISSION, "ran=0,parallelism=4"));
    assert_eq!((shrunk.validation_error.clone(), shrunk.pods().min_parallelism), (None, Some(2)));

    let following = kueue(least("2"), "job-completions-equal-parallelism", "true");
    assert_flaw(&following, Code::Invalid, "needs an Indexed Job");
    assert!(read_job(&following.spec(json!({"completionMode": "Indexed"}))).pods().completions_follow);
}

#[test]
fn kueues_other_features_are_refused_in_its_queues_only() {
    let annotations = [
        "elastic-job",
        "admission-gated-by",
        "pod-group-fast-admission",
        "pod-group-serving",
        "podset-topology-spreading",
        "wait-for-pods-ready",
        "priority-boost",
    ];
    let others = [
        (job("j", 2).label("kueue.x-k8s.io/prebuilt-workload-name", "w"), "prebuilt-workload-name"),
        (job("j", 2).spec(json!({"managedBy": "kueue.x-k8s.io/multikueue"})), "managedBy"),
    ];
    let annotated =
        annotations.iter().flat_map(|key| [job("j", 2), pod("p")].map(|objects| (kueue(objects, key, "true"), *key)));
    for (object, words) in annotated.chain(others) {
        assert_eq!(flaw(&object), None, "{words}");
        assert_flaw(&object.in_local_queue("a"), Code::Unsupported, words);
    }
}

#[test]
fn a_jobs_status_says_whether_it_has_run_and_finished() {
    let state = |status| {
        let job = read_job(&with_status(job("j", 2), status));
        (job.has_run, job.finished)
    };
    let says = |condition, status| json!({"conditions": [{"type": condition, "status": status}]});
    assert_eq!(state(says("Suspended", "True")), (false, false));
    assert_eq!([says("Suspended", "False"), json!({"failed": 1})].map(state), [(true, false); 2]);
    assert!(state(says("FailureTarget", "True")).1);
}

#[test]
fn a_job_whose_template_is_unreadable_is_still_known() {
    let read = read_job(&queued_job("j", 2, "a").pod_spec(json!({"overhead": {"cpu": "lots"}})));
    assert_eq!(
        (read.pods().scheduler.as_str(), read.suspended, read.queue.is_some(), read.pods().pod_template.clone()),
        ("tutti", true, true, None)
    );
    assert!(read.validation_error.unwrap().why.to_string().contains("spec.template.spec.overhead"));
}

#[test]
fn a_budget_goes_by_its_status_while_that_is_current() {
    let allowance = |spec, observed| {
        let budget = object("policy/v1", "PodDisruptionBudget", "b").with(json!({"metadata": {"generation": 2}}));
        let status = json!({"observedGeneration": observed, "disruptionsAllowed": 5});
        let Queueing::Budget(budget) = queueing(&with_status(budget.spec(spec), status)) else { panic!() };
        budget.allowance
    };
    assert_eq!(allowance(json!({"minAvailable": 2}), 2), Allowance::Pods(5));
    assert_eq!(allowance(json!({"minAvailable": 2}), 1), Allowance::AllBut(2));
    assert_eq!(allowance(json!({"minAvailable": "50%"}), 0), Allowance::AllButPercent(50));
    assert_eq!(allowance(json!({"maxUnavailable": "10%"}), 0), Allowance::Percent(10));
}
