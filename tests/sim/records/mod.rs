//! Records that a recorder makes of a told story, and what `tutti usage` and the simulator say of them.

mod files;
mod recording;
mod replay;

use std::collections::BTreeMap;
use std::process::{Command, Output};

use serde_json::{Value, json};
use tutti::api::{Kind, decode, parse_time};
use tutti::config::Config;
use tutti::model::{Time, format_time};
use tutti::record::{Recorder, WatchedChange};
use tutti::scheduler::Input;
use tutti::watch::Observation;
use tutti_testbed::manifests::*;
use tutti_testbed::text;

use crate::harness::Sim;

const FILE: &str = "cluster.db";

/// An API server whose clock counts minutes, and the recorder that watches it.
struct Story {
    sim: Sim,
    recorder: Option<Recorder>,
    minute: i64,
    objects: BTreeMap<(Kind, String), Value>,
    serial: u64,
}

fn date(minute: i64) -> String {
    format_time(time(minute))
}

fn time(minute: i64) -> Time {
    Time(parse_time("2027-01-01T00:00:00Z").unwrap().0 + minute * 60_000)
}

fn key_of(object: &Value) -> (Kind, String) {
    let kind = Kind::of(text(&object["apiVersion"]), text(&object["kind"])).unwrap();
    (kind, text(&object["metadata"]["name"]).into())
}

fn watched(object: &Value) -> WatchedChange {
    let json = object.to_string();
    WatchedChange::of(decode(key_of(object).0, &json).unwrap(), &json)
}

impl Story {
    /// Nothing is recorded yet.
    fn of(objects: &Objects) -> Story {
        let mut story =
            Story { sim: Sim::new().with(FILE), recorder: None, minute: 0, objects: BTreeMap::new(), serial: 0 };
        story.create(&namespace("kube-system").and(objects.clone()));
        story
    }

    fn recorded(objects: &Objects) -> Story {
        let mut story = Story::of(objects);
        story.start_recorder();
        story
    }

    fn start_recorder(&mut self) -> &mut Story {
        self.recorder = Some(Recorder::open(&self.sim.path(FILE), Config::default()).unwrap());
        self.list(Kind::ALL)
    }

    /// What it has not committed is lost.
    fn kill_recorder(&mut self) -> &mut Story {
        self.recorder = None;
        self
    }

    fn list(&mut self, kinds: &[Kind]) -> &mut Story {
        for &kind in kinds {
            let objects = self.objects.iter().filter(|(key, _)| key.0 == kind).map(|(_, object)| watched(object));
            let list = [Input::Relisting(kind).into()].into_iter().chain(objects).chain([Input::Listed(kind).into()]);
            self.tell(list.collect());
        }
        self
    }

    fn tell(&mut self, changes: Vec<WatchedChange>) {
        if let Some(recorder) = &mut self.recorder {
            recorder.observe(time(self.minute), changes).unwrap();
        }
    }

    fn at(&mut self, minute: i64) -> &mut Story {
        self.minute = minute;
        if let Some(recorder) = &mut self.recorder {
            assert!(recorder.commit(time(minute)).unwrap());
        }
        self
    }

    fn create(&mut self, objects: &Objects) -> &mut Story {
        for object in objects.iter() {
            let mut object = object.clone();
            self.serial += 1;
            merge(
                &mut object,
                &json!({"metadata": {"uid": format!("uid-{}", self.serial), "creationTimestamp": date(self.minute)}}),
            );
            if key_of(&object).0.is_namespaced() && object["metadata"]["namespace"].is_null() {
                object["metadata"]["namespace"] = "default".into();
            }
            self.tell(vec![watched(&object)]);
            self.objects.insert(key_of(&object), object);
        }
        self
    }

    fn patch(&mut self, kind: Kind, name: &str, patch: Value) -> &mut Story {
        let object = self.objects.get_mut(&(kind, name.into())).unwrap();
        merge(object, &patch);
        let watched = watched(object);
        self.tell(vec![watched]);
        self
    }

    fn delete(&mut self, kind: Kind, name: &str) -> &mut Story {
        let object = self.objects.remove(&(kind, name.into())).unwrap();
        let meta = decode(kind, &object.to_string()).unwrap().meta;
        self.tell(vec![Input::Deleted(kind, meta).into()]);
        self
    }

    /// As the Job controller makes it.
    fn create_pod_of(&mut self, job: &str, name: &str) -> &mut Story {
        let job = &self.objects[&(Kind::Job, job.into())];
        let metadata = &job["metadata"];
        let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": metadata["name"], "uid": metadata["uid"], "controller": true});
        let pod = object("v1", "Pod", name).with(job["spec"]["template"].clone());
        self.create(
            &pod.with(
                json!({"metadata": {"name": name, "namespace": metadata["namespace"], "ownerReferences": [owner]}}),
            ),
        )
    }

    fn bind(&mut self, pod: &str, node: &str) -> &mut Story {
        let scheduled = json!({"type": "PodScheduled", "status": "True", "lastTransitionTime": date(self.minute)});
        self.patch(
            Kind::Pod,
            pod,
            json!({"spec": {"nodeName": node}, "status": {"phase": "Running", "conditions": [scheduled]}}),
        )
    }

    /// Makes the pods `JOB-N`, each on node `node-N`.
    fn run(&mut self, job: &str, numbers: impl IntoIterator<Item = u32>) -> &mut Story {
        for number in numbers {
            self.create_pod_of(job, &format!("{job}-{number}"))
                .bind(&format!("{job}-{number}"), &format!("node-{number}"));
        }
        self
    }

    fn succeed(&mut self, pods: &[&str]) -> &mut Story {
        let ended =
            json!([{"name": "main", "state": {"terminated": {"exitCode": 0, "finishedAt": date(self.minute)}}}]);
        for pod in pods {
            self.patch(Kind::Pod, pod, json!({"status": {"phase": "Succeeded", "containerStatuses": ended}}));
        }
        self
    }

    fn complete(&mut self, job: &str, pods: &[&str]) -> &mut Story {
        self.succeed(pods).patch(
            Kind::Job,
            job,
            json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}),
        )
    }

    /// Deletes the pod, after it has got this condition.
    fn evict(&mut self, pod: &str, condition: Value) -> &mut Story {
        self.patch(Kind::Pod, pod, json!({"status": {"conditions": [condition]}})).delete(Kind::Pod, pod)
    }

    fn rows(&mut self, sql: &str) -> Vec<String> {
        self.at(self.minute);
        let db = rusqlite::Connection::open(self.sim.path(FILE)).unwrap();
        let sql = sql.replace("MINUTE(", &format!("((0 - {}) / 60000 + 1.0 / 60000 * ", time(0).0));
        let cell = |value: rusqlite::types::ValueRef<'_>| match value {
            rusqlite::types::ValueRef::Real(number) => format!("{}", (number * 1000.0).round() / 1000.0),
            rusqlite::types::ValueRef::Integer(number) => number.to_string(),
            other => other.as_str().unwrap_or("-").to_owned(),
        };
        let mut query = db.prepare(&sql).unwrap();
        let columns = query.column_count();
        let rows = query.query_map([], |row| {
            Ok(Vec::from_iter((0..columns).map(|column| cell(row.get_ref_unwrap(column)))).join(" "))
        });
        rows.unwrap().map(Result::unwrap).collect()
    }

    fn tutti(&self, arguments: &str) -> Output {
        Command::new(env!("CARGO_BIN_EXE_tutti"))
            .env("KUBECONFIG", "absent")
            .current_dir(self.sim.path(""))
            .args(arguments.split(' '))
            .output()
            .unwrap()
    }

    #[track_caller]
    fn usage_text(&mut self, flags: &str) -> String {
        let output = self.at(self.minute).tutti(format!("usage {FILE} {flags}").trim_end());
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn usage(&mut self, flags: &str) -> Value {
        serde_json::from_str(&self.usage_text(format!("-o json {flags}").trim_end())).unwrap()
    }

    /// The simulator's JSON.
    #[track_caller]
    fn asked(&mut self, command: &str, flags: &str) -> Value {
        self.at(self.minute);
        let mut sim = Command::new(env!("CARGO_BIN_EXE_tutti-sim"));
        let output = sim
            .current_dir(self.sim.path(""))
            .args([command, FILE, "-o", "json"])
            .args(flags.split_whitespace())
            .output()
            .unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
    }
}

fn preempted() -> Value {
    json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"})
}
