//! Damaged objects and settings, through the watch's decoder, the scheduler and the reporter.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tutti::api::{Body, Kind, Object, annotation_keys, decode};
use tutti::config::Config;
use tutti::files::documents;
use tutti::model::Time;
use tutti::scheduler::{Action, Eviction, ExtenderRequest, Input, Outcome, Scheduler};
use tutti::status::Reporter;
use tutti_testbed::damage::{Damage, try_cases};

use super::scenes::{Scene, scenes};

/// Beside these, labels are only compared.
const LABELS: [&str; 14] = [
    "batch.kubernetes.io/job-completion-index",
    "batch.kubernetes.io/job-name",
    "jobset.sigs.k8s.io/job-index",
    "jobset.sigs.k8s.io/jobset-name",
    "jobset.sigs.k8s.io/replicatedjob-name",
    "jobset.sigs.k8s.io/restart-attempt",
    "kueue.x-k8s.io/max-exec-time-seconds",
    "kueue.x-k8s.io/pod-group-name",
    "kueue.x-k8s.io/pod-group-pod-index",
    "kueue.x-k8s.io/priority-class",
    "kueue.x-k8s.io/queue-name",
    "scheduling.x-k8s.io/pod-group",
    "volcano.sh/preemptable",
    "volcano.sh/task-index",
];

/// A valid value.
fn sample_for(key: &str) -> &'static str {
    match key.rsplit('/').next().unwrap() {
        "attempt" => "number=1,size=2,cutoff=1800000000,owner=811c9dc5,backfill=true",
        "admission" => "since=1800000000,ran=120,unready=1,requeued=1799999000,parallelism=8,completions=8",
        "charge" => "queue=ClusterQueue/a,flavors=default+spot",
        "hold" => "plan=811c9dc5-1800000000,role=spare,cpu=96000,nvidia.com/gpu=8,pods=1",
        "plan" => "811c9dc5-1800000000",
        "evict-at" | "checkpoint-at" => "2027-01-15T08:10:00Z",
        "max-runtime" => "1h30m",
        "suspended" | "evicting" => "Preempted",
        "podset-slice-required-topology-constraints" => r#"[{"topology": "rack", "size": 2}]"#,
        "podset-unconstrained-topology" | "preemptible" | "preemptable" | "job-completions-equal-parallelism" => "true",
        name if name.ends_with("topology") => "rack",
        name if name.ends_with("name") => "a",
        _ => "2",
    }
}

/// Writes succeed, and only binds and evictions show.
struct Stage {
    scheduler: Scheduler,
    reporter: Reporter,
    now: Time,
    objects: Vec<Object>,
}

impl Stage {
    fn settle(&mut self, mut inputs: Vec<Input>) {
        for _ in 0..1000 {
            let mut output =
                self.scheduler.step(self.now, inputs.drain(..).inspect(|input| self.reporter.observe(input)));
            self.reporter.note(self.now, &output, self.scheduler.cache());
            for (id, action) in output.actions.drain(..) {
                inputs.push(Input::Done(id, Outcome::Done));
                inputs.extend(self.effect_of(action));
            }
            let mut receipts = Vec::new();
            let wake_at =
                self.reporter.start_writes(self.now, &mut self.scheduler, 0, |receipt, _| receipts.push(receipt));
            let is_quiet = inputs.is_empty() && receipts.is_empty();
            for receipt in receipts {
                self.reporter.done(self.now, receipt, &Outcome::Done);
            }
            if is_quiet && [output.wake_at, wake_at].into_iter().flatten().all(|at| at > self.now) {
                return;
            }
        }
        panic!("the scheduler never comes to rest");
    }

    fn effect_of(&mut self, action: Action) -> Option<Input> {
        let object =
            self.objects.iter_mut().rfind(|object| object.kind() == Kind::Pod && object.meta == *action.object())?;
        match (action, &mut object.body) {
            (Action::Bind { node, attempt, charge, .. }, Body::Pod(pod)) => {
                (pod.node, pod.attempt, pod.charge) = (Some(node), Some(attempt), charge);
                Some(Input::Applied(object.clone()))
            }
            (Action::Evict { pod, .. }, _) => Some(Input::Deleted(Kind::Pod, pod)),
            _ => None,
        }
    }

    /// What kube-scheduler might ask about each pod.
    fn calls(&self) -> Vec<Input> {
        let of_kind = |kind| self.objects.iter().filter(move |object| object.kind() == kind).map(|object| &object.meta);
        let offered = Arc::new(of_kind(Kind::Node).map(|meta| &meta.key.name).collect());
        let node = of_kind(Kind::Node).next().map(|meta| meta.key.name.clone()).unwrap_or_default();
        let victims = of_kind(Kind::Pod).map(|meta| meta.uid.clone()).take(2).collect();
        let choices = vec![Eviction { node: node.clone(), victims, broken_budgets: 0 }];
        let calls = self.objects.iter().flat_map(|Object { meta, body }| match body {
            Body::Pod(pod) if pod.node.is_none() => vec![
                ExtenderRequest::Filter { meta: meta.clone(), pod: pod.clone(), offered: Arc::clone(&offered) },
                ExtenderRequest::Preempt { meta: meta.clone(), pod: pod.clone(), choices: choices.clone() },
                ExtenderRequest::Bind { meta: meta.clone(), node: node.clone(), was_passed: false },
            ],
            _ => Vec::new(),
        });
        (0..).zip(calls).map(|(id, call)| Input::Call(id, Box::new(call))).collect()
    }
}

/// The damaged objects are there from the start, or come as changes. It says whether all could be understood.
fn play(damage: &mut Damage, config: Config, scene: &Scene, damaged: Vec<(Kind, Vec<u8>)>) -> bool {
    let mut are_understood = true;
    let decoded = damaged.iter().filter_map(|(kind, json)| match decode(*kind, &String::from_utf8_lossy(json)) {
        Ok(object) => Some(object),
        Err(bad) => {
            are_understood = false;
            Some(Object { meta: bad.meta, body: bad.body? })
        }
    });
    let objects: Vec<Object> = scene.iter().map(|(.., object)| object.clone()).chain(decoded).collect();
    let mut first: Vec<Input> = objects.iter().cloned().map(Input::Applied).collect();
    let mut later = first.split_off(if damage.one_in(3) { scene.len() } else { first.len() });
    first.extend(Kind::ALL.iter().copied().map(Input::Listed));

    let (is_extender, now) = (config.is_extender, Time(1_800_000_200_000));
    let mut stage = Stage { scheduler: Scheduler::new(config), reporter: Reporter::new(true), now, objects };
    later.extend(if is_extender { stage.calls() } else { Vec::new() });
    stage.settle(first);
    for seconds in [1, 1, 70, 150, 3600, 1] {
        stage.now = stage.now + Duration::from_secs(seconds);
        stage.settle(std::mem::take(&mut later));
    }
    stage.settle(Kind::ALL.iter().flat_map(|&kind| [Input::Relisting(kind), Input::Listed(kind)]).collect());
    let left = stage.scheduler.table_sizes();
    let is_gone = |name| left.contains(&(name, 0));
    assert!(["pods", "gangs", "allocations", "lifecycles"].into_iter().all(is_gone), "{left:?} outlast their objects");
    are_understood
}

fn any_config(damage: &mut Damage) -> Config {
    let settings = json!({
        "fairSharing": {"enable": damage.one_in(3)},
        "feedback": {"failNeverFits": damage.one_in(4)},
        "placement": {"strategy": damage.pick(&["Pack", "Spread"])},
        "queueing": {"holdAfter": damage.pick(&["0s", "15m"])},
    });
    let (config, is_extender) = (Config::from_document(&settings).unwrap(), damage.one_in(8));
    damage.note(format!("{settings}, extender: {is_extender}"));
    if is_extender { config.for_extender() } else { config }
}

/// Each kind is as likely as any other, however many objects it has.
fn any_object(damage: &mut Damage, scene: &Scene, kinds: &[Kind]) -> (Kind, Value) {
    loop {
        let wanted = damage.pick(kinds);
        let objects: Vec<_> = scene.iter().filter(|(kind, ..)| kind == wanted).collect();
        if let Some((kind, value, object)) = damage.rng.choice(objects) {
            damage.note(format!("{kind:?} {}", object.meta.key));
            return (*kind, value.clone());
        }
    }
}

#[test]
fn objects_of_every_kind() {
    let (scenes, kinds) = (scenes(), [Kind::ALL, &[Kind::Pod, Kind::Pod, Kind::Job, Kind::HeroPolicy]].concat());
    try_cases(200, |damage| {
        let (scene, config) = (damage.pick(&scenes), any_config(damage));
        let damaged = (0..damage.rng.u8(1..5)).map(|_| {
            let (kind, mut object) = any_object(damage, scene, &kinds);
            if damage.one_in(6) {
                return (kind, damage.bytes(&object.to_string()));
            }
            (0..damage.rng.u8(1..3)).for_each(|_| damage.json(&mut object));
            (kind, object.to_string().into_bytes())
        });
        let damaged = damaged.collect();
        play(damage, config, scene, damaged)
    });
}

#[test]
fn every_annotation_and_label_that_is_read() {
    let keys = annotation_keys().iter().map(|key| ("annotations", *key)).chain(LABELS.map(|key| ("labels", key)));
    let (scenes, keys) = (scenes(), keys.collect::<Vec<_>>());
    let kinds =
        [Kind::Pod, Kind::Pod, Kind::Job, Kind::JobSet, Kind::TrainJob, Kind::VolcanoPodGroup, Kind::Node, Kind::Claim];
    try_cases(100, |damage| {
        let (scene, config) = (damage.pick(&scenes), any_config(damage));
        let damaged = (0..6).map(|_| {
            let (kind, mut object) = any_object(damage, scene, &kinds);
            let templates = ["/spec/template/metadata", "/spec/replicatedJobs/0/template/spec/template/metadata"];
            let template =
                templates.into_iter().find(|template| object.pointer(template).is_some() && damage.one_in(2));
            let metadata = object.pointer_mut(template.unwrap_or("/metadata")).unwrap();
            // Those that it has are the ones that count for most.
            let items: Vec<_> = keys.iter().filter(|(map, key)| metadata[map][key].is_string()).collect();
            let (map, key) =
                *damage.rng.choice(items).filter(|_| damage.one_in(2)).unwrap_or_else(|| damage.pick(&keys));
            let sample = metadata[map][key].as_str().unwrap_or(sample_for(key)).to_owned();
            metadata[map][key] = match damage.rng.u8(..20) {
                0 => damage.rng.u8(..).into(),
                1..5 => sample.into(),
                5..9 => damage.odd_text().into(),
                _ => damage.text(&sample).into(),
            };
            damage.note(format!("{template:?} {key}: {}", metadata[map][key]));
            (kind, object.to_string().into_bytes())
        });
        let damaged = damaged.collect();
        play(damage, config, scene, damaged)
    });
}

#[test]
fn configurations() {
    let (scenes, text) = (scenes(), include_str!("../../../scheduler-config/default.yaml"));
    let mut sample = documents(text).unwrap().remove(0);
    sample["managedNamespaces"] = json!({"matchExpressions": [{"key": "team", "operator": "NotIn", "values": ["b"]}]});
    sample["feedback"]["failAfter"] = "1h".into();
    try_cases(200, |damage| {
        let mut document = sample.clone();
        damage.json(&mut document);
        let text = if damage.one_in(4) { damage.text(text) } else { document.to_string() };
        let Some(Ok(config)) = documents(&text).ok().and_then(|all| all.first().map(Config::from_document)) else {
            return false;
        };
        let scene = damage.pick(&scenes);
        play(damage, config, scene, Vec::new())
    });
}
