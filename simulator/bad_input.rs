//! No file or flag makes the simulator panic or hang: neither in reading it, nor in playing it or drawing the result.

use std::path::{Path, PathBuf};

use clap::Parser;
use serde_json::Value;
use tutti_testbed::damage::{Damage, try_cases};

use super::cli::Cli;
use super::cluster::Depth;
use super::output::report::{self, Played};
use super::output::{self, Progress};
use super::study::{Setup, Study};
use crate::files::documents;

const MANIFESTS: [&str; 12] = [
    "examples/hero/small.yaml",
    "examples/job.yaml",
    "examples/placement/kueue.yaml",
    "examples/placement/mixed.yaml",
    "examples/placement/volcano.yaml",
    "examples/queues/backfill.yaml",
    "examples/queues/cohort.yaml",
    "examples/queues/flavors.yaml",
    "examples/queues/volcano.yaml",
    "examples/simulator/gangs.yaml",
    "examples/simulator/outage.yaml",
    "examples/trainer/fine-tune.yaml",
];
const TRACES: [&str; 4] = [
    "job_id;Submit (UTC);start;end;gpus;queue;priority\n\
     a;13.01.2026 08:00;13.01.2026 08:05;13.01.2026 09:00;1,5;x;3\n\"b;c\";14.01.2026;14.01.2026 1:00;15.01.2026;8;y;-1\n",
    "id\tsubmitted\tduration_hours\tnum_gpu\n1\t2026-01-01 08:00:00 +0100\t1 day, 2:03:04\t16\n2\tJan 2, 2026 3:04 PM\t1.5\t2\n",
    "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time\n\
     p,4000,1024,1,500,T4|V100,0,\"1,200.5\"\nq,8000,2048,2,1000,,10,90\n",
    "sn,cpu_milli,memory_mib,gpu,model\nsmall,8000,32768,2,T4\nlarge,96000,393216,8,V100\n",
];

#[derive(Parser)]
struct Line {
    #[command(flatten)]
    setup: Setup,
}

fn sample(path: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// Says whether the input was accepted.
fn run(files: &[(&str, Vec<u8>)], flags: &[&str]) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let paths: Vec<PathBuf> = files.iter().map(|(name, _)| folder.path().join(name)).collect();
    for (path, (_, bytes)) in paths.iter().zip(files) {
        std::fs::write(path, bytes).unwrap();
    }
    let words = ["run"].iter().chain(flags).map(PathBuf::from).chain(paths.clone());
    let Ok(Line { setup }) = Line::try_parse_from(words) else { return false };
    match Study::new(setup).into_case() {
        Ok(case) => {
            let played = Played::new(String::new(), &case, Depth::Pictures, &Progress::new("Playing", 1));
            let mut table = Vec::new();
            let mut json = Vec::new();
            output::table(&mut table, &played.history, &played.results).unwrap();
            output::json(&mut json, &played.history, &played.results).unwrap();
            assert!(!String::from_utf8(table).unwrap().contains(|c: char| c.is_control() && c != '\n'));
            assert!(serde_json::from_slice::<Value>(&json).unwrap()["summary"].is_object());
            assert!(report::page(&paths, &[played]).contains("</html>"));
            true
        }
        Err(error) => {
            assert!(!error.to_string().contains(char::is_control), "{error:?} is not one plain line");
            false
        }
    }
}

/// As text, or as the objects that it holds.
fn damaged(damage: &mut Damage, text: &str) -> Vec<u8> {
    if damage.one_in(3) {
        return damage.bytes(text);
    }
    let mut objects = documents(text).unwrap();
    for _ in 0..damage.rng.u8(1..3) {
        let at = damage.rng.usize(..objects.len());
        damage.json(&mut objects[at]);
    }
    objects.iter().map(Value::to_string).collect::<String>().into_bytes()
}

#[test]
fn manifests() {
    try_cases(100, |damage| {
        let path = damage.pick(&MANIFESTS);
        damage.note(path);
        let mut files = vec![("input.yaml", damaged(damage, &sample(path)))];
        if path.contains("placement") {
            files.push(("nodes.yaml", sample("examples/placement/nodes.yaml").into()));
        }
        run(&files, &["--nodes=10x8"])
    });
}

#[test]
fn its_own_annotations() {
    let of_workloads = [("submit-at", "90s"), ("duration", "2h"), ("checkpoint-every", "10m"), ("replicas", "2")];
    let of_nodes = [("fail-at", "1m"), ("recover-at", "1h"), ("replicas", "3"), ("stagger", "5m")];
    let objects = documents(&sample("examples/simulator/outage.yaml")).unwrap();
    try_cases(100, |damage| {
        let mut objects = objects.clone();
        for object in objects.iter_mut().filter(|object| object["kind"] != "Pod") {
            for (name, valid) in if object["kind"] == "Node" { of_nodes } else { of_workloads } {
                let text = match damage.rng.u8(..16) {
                    0 => damage.text(valid),
                    1 | 2 => damage.pick(&["0", "1ms", "52000w"]).to_string(),
                    _ => valid.to_owned(),
                };
                damage.note(format!("{name}: {text}"));
                object["metadata"]["annotations"][format!("sim.tutti.dev/{name}")] = text.into();
            }
        }
        run(&[("input.json", Value::from(objects).to_string().into())], &["--declare-runtimes"])
    });
}

#[test]
fn snapshots() {
    let text = sample("tests/sim/fixtures/snapshot-v1.json");
    try_cases(40, |damage| run(&[("cluster.json", damaged(damage, &text))], &[]));
}

#[test]
fn traces_and_lists_of_nodes() {
    let files = ["examples/simulator/sacct.txt", "examples/simulator/trace.csv"].map(sample);
    let samples: Vec<&str> = files.iter().map(String::as_str).chain(TRACES).collect();
    assert!(samples.iter().all(|text| run(&[("trace.csv", text.as_bytes().into())], &["--nodes=2x8"])));
    try_cases(300, |damage| {
        let [text, other] = [(); 2].map(|()| *damage.pick(&samples));
        damage.note(text);
        let mut files = vec![(*damage.pick(&["trace.csv", "trace"]), damage.bytes(text))];
        if damage.one_in(3) {
            files.push(("other.csv", other.into()));
        }
        run(&files, &["--nodes=2x8"])
    });
}

#[test]
fn flags() {
    let to_play = [
        ("--nodes", "2x8"),
        ("--now", "2027-01-10T08:00:00Z"),
        ("--until", "2h30m"),
        ("--gpus-per-pod", "4"),
        ("--column", "duration_hours=duration"),
        ("--set", "quota.research=64,queueing.holdAfter=15m"),
        ("--set", "nodes=2x8+1x4,declare-runtimes=true"),
        ("--set", "ClusterQueue/research:spec.resourceGroups[0].flavors[0].name=any"),
    ];
    let to_read = [
        ("sweep", "--vary", "nodes=64x8..128x8:16"),
        ("sweep", "--vary", "quota.research=8..64:8"),
        ("sweep", "--vary", "queueing.holdAfter=15m,never"),
        ("sweep", "--shard", "2/8"),
        ("size", "--share", "95%"),
    ];
    let files = [("queues.yaml", "examples/capacity/queues.yaml"), ("trace.csv", "examples/simulator/trace.csv")];
    let files = files.map(|(name, path)| (name, sample(path).into_bytes()));
    try_cases(100, |damage| {
        let (command, flag, value) = damage.pick(&to_read);
        drop(Cli::try_parse_from(["tutti-sim", command, "file", &format!("{flag}={}", damage.text(value))]));
        let (flag, value) = damage.pick(&to_play);
        let flag = format!("{flag}={}", damage.text(value));
        damage.note(&flag);
        run(&files, &["--nodes=1x8", &flag])
    });
}
