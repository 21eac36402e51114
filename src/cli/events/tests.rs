use serde_json::{Value, json};
use tutti_testbed::damage::try_cases;

use super::feed::{Source, Update};
use super::journal::Journal;
use super::line::Style;
use super::observed::ObservedObject;
use super::selector::Selection;
use crate::model::format_time;
use crate::model::{Labels, Time};

fn at(second: i64) -> String {
    format_time(Time(second * 1000))
}

fn metadata(name: &str) -> Value {
    json!({"namespace": "lab", "name": name, "uid": name, "creationTimestamp": at(1)})
}

fn pod(name: &str, node: Option<&str>, status: Value) -> Value {
    json!({"metadata": metadata(name), "spec": {"nodeName": node}, "status": status})
}

fn waiting(name: &str, message: &str) -> Value {
    let mut condition = json!({"type": "PodScheduled", "status": "False", "lastTransitionTime": at(2)});
    (condition["reason"], condition["message"]) = ("Unschedulable".into(), message.into());
    pod(name, None, json!({"conditions": [condition]}))
}

fn job(name: &str, suspend: bool, workflow: &str) -> Value {
    let template = json!({"metadata": {"labels": {"workflow": workflow}}});
    let mut job = json!({"metadata": metadata(name), "spec": {"suspend": suspend, "template": template}});
    job["metadata"]["labels"] = json!({"kueue.x-k8s.io/queue-name": "steps"});
    job
}

fn event(kind: &str, about: &str, second: i64, r#type: &str, message: &str) -> Value {
    json!({
        "metadata": metadata(&format!("{about}.{second}")),
        "involvedObject": {"kind": kind, "namespace": "lab", "name": about, "uid": about},
        "type": r#type, "reason": "Preempted", "message": message, "lastTimestamp": at(second),
    })
}

struct Reader(Journal);

impl Reader {
    fn of(selector: &str) -> Reader {
        Reader(Journal::new(Selection::parse(selector).unwrap().selector))
    }

    /// The lines as text, with only the seconds of each time. It is second 50.
    fn take(&mut self, update: Update) -> Vec<String> {
        let lines = self.0.take(update, Time(50_000));
        lines.iter().map(|line| line.written(Style::Text, false).replace("1970-01-01T00:00:", "")).collect()
    }

    fn see(&mut self, source: Source, object: &Value) -> Vec<String> {
        self.take(Update::Applied(Box::new(ObservedObject::of(source, object))))
    }

    fn list(&mut self, source: Source, objects: &[&Value]) -> Vec<String> {
        self.take(Update::Listed(source, objects.iter().map(|object| ObservedObject::of(source, object)).collect()))
    }
}

const NOTHING: [&str; 0] = [];

#[test]
fn each_turn_in_a_pods_life_is_told_once() {
    let (mut reader, first) = (Reader::of(""), waiting("p", "NoFit: no room."));
    let told = ["01Z  queued     pod/p  Created.", "02Z  waiting    pod/p  NoFit: no room."];
    assert_eq!(reader.see(Source::Pods, &first), told);
    assert_eq!(reader.list(Source::Pods, &[&first]), NOTHING);
    let told = ["50Z  waiting    pod/p  Unschedulable: 0/3 nodes are available"];
    assert_eq!(reader.see(Source::Pods, &waiting("p", "0/3 nodes are available")), told);

    let ended = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "finishedAt": at(40)}});
    let status = json!({
        "phase": "Failed",
        "conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": at(31)}],
        "containerStatuses": [{"name": "job", "state": ended}],
    });
    let last = pod("p", Some("n1"), status);
    let told = [
        "31Z  scheduled  pod/p  On n1, after 30s.",
        "40Z  failed     pod/p  OOMKilled: container job ended with exit code 137.",
    ];
    assert_eq!(reader.list(Source::Pods, &[&last]), told);
    assert_eq!(reader.take(Update::Deleted(Box::new(ObservedObject::of(Source::Pods, &last)))), NOTHING);
}

#[test]
fn a_suspended_job_is_picked_by_its_template_and_explained_by_its_latest_event() {
    let mut reader = Reader::of("workflow=a");
    let [old, new] =
        [(3, "NoFit: old."), (4, "QuotaExceeded: new.")].map(|(at, why)| event("Job", "j", at, "Warning", why));
    assert_eq!(reader.list(Source::Events, &[&new, &old]), NOTHING);
    let told = [
        "01Z  queued     job/j  Suspended in queue steps, so it makes no pods for now.",
        "04Z  waiting    job/j  QuotaExceeded: new.",
    ];
    assert_eq!(
        reader.list(Source::Jobs, &[&job("j", true, "a"), &job("other", true, "b"), &job("runs", false, "a")]),
        told
    );
    assert_eq!(reader.list(Source::Events, &[&old, &new]), NOTHING);

    assert_eq!(reader.see(Source::Events, &event("Job", "j", 5, "Normal", "Admitted.")), NOTHING);
    assert_eq!(reader.see(Source::Jobs, &job("j", false, "a")), NOTHING);
    let mut preempted = job("j", true, "a");
    preempted["status"]["startTime"] = at(5).into();
    assert_eq!(reader.see(Source::Jobs, &preempted).len(), 1);
    let told = ["55Z  waiting    job/j  Preempted: For urgent."];
    assert_eq!(reader.see(Source::Events, &event("Job", "j", 55, "Warning", "For urgent.")), told);
}

#[test]
fn a_job_of_a_train_job_is_explained_by_the_train_jobs_events() {
    let (mut reader, mut child) = (Reader::of(""), job("tune-node-0", true, "a"));
    child["metadata"]["ownerReferences"] = json!([{"kind": "JobSet", "name": "tune"}]);
    reader.see(Source::Events, &event("TrainJob", "tune", 0, "Warning", "NoFit: of a namesake."));
    assert_eq!(reader.see(Source::Jobs, &child).len(), 1);
    let told = ["02Z  waiting    job/tune-node-0  NoFit: no room."];
    assert_eq!(reader.see(Source::Events, &event("TrainJob", "tune", 2, "Warning", "NoFit: no room.")), told);
}

#[test]
fn text_from_the_cluster_stays_one_harmless_line() {
    let (message, mut journal) = ("a\n\u{1b}[2J\u{9b}\u{202e}", Reader::of("").0);
    let lines =
        journal.take(Update::Applied(Box::new(ObservedObject::of(Source::Pods, &waiting("p", message)))), Time(0));
    for style in [Style::Text, Style::Json] {
        assert!(lines[1].written(style, true).chars().all(|c| (' '..='~').contains(&c)));
    }
    let json: Value = serde_json::from_str(&lines[1].written(Style::Json, true)).unwrap();
    assert_eq!(json["message"], format!("Unschedulable: {message}"));
    assert_eq!(Reader::of("").see(Source::Pods, &json!({"metadata": 5, "status": []})).len(), 1);
}

#[test]
fn selectors_mean_what_they_do_for_kubectl() {
    let labels: Labels = [("app", "web"), ("a.io/size", "3"), ("empty", "")].into_iter().collect();
    let matches = |text| Selection::parse(text).unwrap().selector.matches(&labels);
    for text in ["", "app", "app=web", "app == web, !tier", "app in (db, web),a.io/size>2", "tier notin (x)", "empty="]
    {
        assert!(matches(text), "{text}");
    }
    for text in ["tier", "!app", "app!=web", "app=web,a.io/size<3", "app notin (web,db)"] {
        assert!(!matches(text), "{text}");
    }
    for text in
        ["=", "a=b=c", "a in b", "a in (b", "a b", "a,", "a>x", "A_/b", "a=é", "a=b&watch=1", &"a,".repeat(3000)]
    {
        assert!(Selection::parse(text).is_err(), "{text}");
    }
}

#[test]
fn a_damaged_selector_is_read_or_refused() {
    try_cases(3000, |damage| {
        let sample = damage.pick(&["a=b,example.com/c!=d", "a in (b, c),!d", "a notin (b),n>3,n<9", "a==b,c"]);
        Selection::parse(&damage.text(sample)).is_ok()
    });
}

#[test]
fn damaged_objects_give_plain_lines_or_none() {
    let failed = json!({"phase": "Failed", "reason": "OutOfcpu", "message": "no", "startTime": at(3)});
    let samples = [
        (Source::Pods, waiting("p", "NoFit: no room.")),
        (Source::Pods, pod("p", Some("n"), failed)),
        (Source::Jobs, job("j", true, "w")),
        (Source::Events, event("Job", "j", 5, "Warning", "Preempted by another.")),
    ];
    try_cases(500, |damage| {
        let (mut reader, mut lines) = (Reader::of(""), Vec::new());
        for _ in 0..3 {
            let (source, mut object) = damage.pick(&samples).clone();
            damage.json(&mut object);
            lines.extend(reader.see(source, &object));
        }
        assert!(lines.iter().all(|line| !line.contains(char::is_control)), "{lines:?}");
        !lines.is_empty()
    });
}
