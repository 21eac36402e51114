//! `tutti-sim sweep`, at home and in shards.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use crate::harness::Sim;
use crate::objects::*;

const TRACE: &str = "id,submit,duration,gpus,queue\nx,0,1001,12,a\ny,7,333,16,b\nz,11,77,3,b\n";
const GRID: &str = "--vary nodes=2x8..4x8 --vary queueing.defaultOrder=BestEffortFIFO,StrictFIFO";

fn sweep() -> Sim {
    Sim::new().file("jobs.csv", TRACE).asking("sweep")
}

fn rows(csv: &str) -> Vec<Vec<String>> {
    let reader = csv::ReaderBuilder::new().has_headers(false).from_reader(csv.as_bytes());
    reader.into_records().map(|row| row.unwrap().iter().map(String::from).collect()).collect()
}

fn merging(logs: &[&str]) -> Sim {
    let with_log = |sim: Sim, (index, log): (usize, &&str)| sim.file(&format!("{index}.log"), log);
    logs.iter().enumerate().fold(Sim::new().asking("sweep").with("--merge"), with_log)
}

#[test]
fn each_point_has_the_figures_of_a_run_of_its_own() {
    let points = sweep().with(GRID).run().json["points"].take();
    assert_eq!(points.as_array().unwrap().len(), 6);
    assert_eq!(points[3]["settings"], json!({"nodes": "3x8", "queueing.defaultOrder": "StrictFIFO"}));
    let alone = sweep().asking("run").with("--nodes 3x8").config("queueing: {defaultOrder: StrictFIFO}").run().json;
    ["summary", "queues", "sizes"].into_iter().for_each(|field| assert_eq!(points[3][field], alone[field]));
}

#[test]
fn csv_has_a_row_for_each_point_or_for_each_of_its_queues() {
    let cells = |flags, heading| {
        let rows = rows(&sweep().with("--vary nodes=1x8,2x8..6x8:4").prints(flags));
        let column = rows[0].iter().position(|row| row == heading).unwrap();
        rows[1..].iter().map(|row| row[column].as_str()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(cells("-o csv", "nodes"), "1x8 2x8 6x8");
    assert_eq!(cells("-o csv", "pending"), "2 0 0");
    assert_eq!(cells("--by-queue", "queue"), "a b a b a b");
    assert_eq!(cells("--by-queue", "waited_NoFit_s"), "0 0 0 994 0 0");
}

#[test]
fn names_stay_text_in_a_spreadsheet() {
    let names = ["=1+1", "+SUM(A1)", "-2+3", "@x", "a;=1", "q\"r,s", "t\u{1b}u"];
    let rows_in: String =
        names.iter().zip(0..).map(|(name, job)| format!("j{job},0,1,1,\"{}\"\n", name.replace('"', "\"\""))).collect();
    let sim = Sim::new().file("jobs.csv", format!("id,submit,duration,gpus,queue\n{rows_in}")).write("=c.yaml", "{}");
    let csv = sim.asking("sweep").prints("--nodes 1x8 --vary config==c.yaml --by-queue");
    let cells: Vec<_> = rows(&csv)[1..].iter().map(|row| row[..2].join(" ")).collect();
    let expected = ["'+SUM(A1)", "'-2+3", "'=1+1", "'@x", "a;=1", "q\"r,s", "t\\u{1b}u"];
    assert_eq!(cells, expected.map(|name| format!("'=c.yaml {name}")));
    assert!(csv.contains("\"a;=1\""), "{csv}");
}

#[test]
fn shards_run_apart_and_merged_equal_one_run() {
    for count in [1, 4, 7] {
        let shards: Vec<_> =
            (0..count).rev().map(|number| sweep().with(GRID).prints(&format!("--shard {number}/{count}"))).collect();
        let merged = merging(&shards.iter().map(String::as_str).collect::<Vec<_>>());
        for flags in ["-o csv", "-o json", "--by-queue"] {
            assert_eq!(merged.prints(flags), sweep().with(GRID).with("--threads 1").prints(flags));
        }
    }
}

#[test]
fn shards_that_are_missing_damaged_or_of_another_sweep_are_refused() {
    let [first, second] = ["0/2", "1/2"].map(|part| sweep().with(GRID).prints(&format!("--shard {part}")));
    let log = format!("warning: something\n[pod/a] {second}{first}{second}");
    assert_eq!(merging(&[&log]).table(), sweep().with(GRID).table());

    merging(&[&first, &first]).is_refused_with("1 of 2 shards are here; run 1/2");
    merging(&[&first, &second[..second.len() / 2]]).is_refused_with("1.log: line 1: the shard is cut short");
    merging(&[&first, TRACE]).is_refused_with("1.log: has no shard");
    let of_other_input = sweep().write("jobs.csv", TRACE.replace("1001", "1002")).with(GRID).prints("--shard 1/2");
    for other in
        [of_other_input, sweep().with(GRID).prints("--shard 1/2 --until 1d"), sweep().with(GRID).prints("--shard 1/3")]
    {
        merging(&[&first, &other]).is_refused_with("1.log: has a shard of another sweep than 0.log");
    }
}

#[test]
fn the_job_s_pods_give_what_a_run_at_home_does() {
    let sim = Sim::new().asking("sweep").write("in/$HOME.csv", TRACE).write("in/queues.json", two_teams(8, 8));
    let sim = sim.write("more/a.json", team("a", 24)[0].to_string()).config("gangs: {completeWithin: 2m}");
    let files = format!("in --vary file=none,{}", sim.path("more/a.json").display());
    let sim = sim.with(&files).with("--vary nodes=2x8,3x8 --declare-runtimes --set quota.b=16");
    let manifests = tutti::files::documents(&sim.prints("--job 3 --image example.com/tutti:1")).unwrap();
    let job: Job = serde_json::from_value(manifests[0].clone()).unwrap();
    let input: ConfigMap = serde_json::from_value(manifests[1].clone()).unwrap();
    // The types drop a field that Kubernetes doesn't know.
    assert_eq!(json!([job, input]), json!(manifests));

    let job = job.spec.unwrap();
    assert_eq!((job.completions, job.completion_mode.as_deref()), (Some(3), Some("Indexed")));
    let (pod, data) = (job.template.spec.unwrap(), input.data.unwrap());
    let run_pod = |index: u32| {
        let items = pod.volumes.as_ref().unwrap()[0].config_map.as_ref().unwrap().items.as_ref().unwrap();
        let mounted =
            items.iter().fold(Sim::new().asking("sweep"), |sim, item| sim.write(&item.path, &data[&item.key]));
        let expand = |text: &String| text.replace("$(JOB_COMPLETION_INDEX)", &index.to_string()).replace("$$", "$");
        mounted.prints(&pod.containers[0].args.iter().flatten().map(expand).collect::<Vec<_>>().join(" "))
    };
    let at_home = sim.prints("--shard 2/3");
    assert_eq!(merging(&[&run_pod(0), &run_pod(1), &run_pod(2), &at_home]).table(), sim.table());
}

#[test]
fn input_that_a_config_map_can_t_hold_needs_a_claim() {
    let sim = || sweep().with("--vary nodes=2x8 --job 9 --image tutti").file("big.yaml", "#\n".repeat(600_000));
    let refusal = sim().command().output().unwrap();
    assert!(
        refusal.status.code() == Some(2) && String::from_utf8_lossy(&refusal.stderr).contains("name it with --claim")
    );
    let manifests = tutti::files::documents(&sim().prints("--claim traces")).unwrap();
    let [job] = &manifests[..] else { panic!("{manifests:?}") };
    assert_eq!(job["spec"]["template"]["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"], "traces");
    assert_eq!(job["spec"]["completions"], 1);
}

#[test]
fn a_bad_grid_is_refused_before_anything_is_played() {
    for (flags, words) in [
        ("--nodes 2x8", "--vary: is missing"),
        ("--vary nodes", "write KEY=VALUE,VALUE"),
        ("--vary nodes=2x8 --vary nodes=3x8", "nodes is there twice"),
        ("--vary nodes=8x8..2x8", "is not a range"),
        ("--vary nodes=2x8..8x8:0", "is not a range"),
        ("--vary quota.a=1..99999999999", "limit of 100000 points"),
        ("--vary nodes=1x8..999x8 --vary quota.a=1..999", "limit of 100000 points"),
        ("--nodes 2x8 --vary queueing.holdAfter=1m,soon", "queueing.holdAfter=soon"),
        ("--vary nodes=2x8 --shard 2/2", "from 0/4 to 3/4"),
    ] {
        sweep().with(flags).is_refused_with(words);
    }
}
