//! Traces, as programs and people save them.

use crate::harness::Sim;
use crate::objects::*;

const HEADER: &str = "job_id,submission_time,duration,num_gpu\n";
const CLEAN: &str = "job_id,submission_time,duration,num_gpu\né,0,93784,16\nb,1200,90.5,1\nc,86400,1200,12\n";

fn rows(rows: &str) -> Sim {
    Sim::of_trace(format!("{HEADER}{rows}"))
}

#[test]
fn a_job_is_pods_that_fill_the_largest_node_and_one_for_the_rest() {
    let results = rows("wide,0,10,20\nrest,0,10,4\nnone,0,10,0\n").with("--nodes 1x4 --nodes 1x2").run();
    assert_eq!(results.placed("wide", "node"), ["node-0", "node-1", "node-2"]);
    assert_eq!([results.runs("rest"), results.runs("none")], [["10-20: 1"], ["0-10: 1"]]);
}

#[test]
fn jobs_ask_for_the_cluster_s_accelerator_and_tolerate_its_taint() {
    let node = node("n", 0)
        .set("status.allocatable", serde_json::json!({"amd.com/gpu": 4}))
        .set("spec.taints", serde_json::json!([{"key": "amd.com/gpu", "effect": "NoSchedule"}]));
    let results = Sim::of([node.sim("replicas", "2")]).file("jobs.csv", format!("{HEADER}a,0,10,8")).run();
    assert_eq!(results.runs("a"), ["0-10: 2"]);
}

#[test]
fn a_fraction_beyond_one_gpu_is_rounded_up_with_one_warning() {
    let results = rows("a,0,10,15.5\nb,0,10,1.25\n").run();
    assert_eq!(results.runs("b"), ["10-20: 1"]);
    let warning =
        "warning: jobs.csv: line 2, column num_gpu: a fraction of a GPU counts as a whole one (and 1 more like it)\n";
    assert_eq!(results.stderr, warning);
}

#[test]
fn fractions_share_a_gpu_as_far_as_they_fit_into_it() {
    let results = rows("whole,0,10,15\na,0,10,0.5\nb,0,10,0.25\nc,0,10,0.3\nd,0,10,0.25\n").run();
    let runs = ["a", "b", "d", "c"].map(|job| results.runs(job));
    assert_eq!(runs, [["0-10: 1"], ["0-10: 1"], ["0-10: 1"], ["10-20: 1"]]);
    assert_eq!(results.stderr, "");
}

#[test]
fn queue_and_priority_are_optional() {
    let results = Sim::of_trace("id,submit,duration,gpus,queue,priority\nlow,5,10,16,,\nhigh,5,10,16,team,7\n").run();
    assert_eq!([results.runs("high"), results.runs("low")], [["0-10: 2"], ["10-20: 2"]]);
    assert_eq!([&results.gang("high")["queue"], &results.gang("low")["queue"]], ["team", "default"]);
}

#[test]
fn a_duration_may_be_given_by_start_and_end() {
    let header = "name,num_gpu,gpu_milli,creation_time,deletion_time,scheduled_time";
    let results = Sim::of_trace(format!("{header}\nran,1,460,100,200,130\nwaited,1,1000,110,150,\n")).run();
    assert_eq!([results.runs("ran"), results.runs("waited")], [["0-70: 1"], ["10-50: 1"]]);
    results.has_said("line 3: the job has no start time");
}

#[test]
fn traces_share_their_second_0_and_rows_need_no_order() {
    let results = rows("late,1030,1,1\nearly,1010,1,1\n").file("more.tsv", format!("{HEADER}first,1000,1,1")).run();
    assert_eq!(["first", "early", "late"].map(|name| &results.gang(name)["submittedAt"]), [0, 10, 30]);
}

#[test]
fn every_way_of_saving_gives_the_same_result() {
    let expected = Sim::of_trace(CLEAN).run().stdout;
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let texts = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " | "),
        format!("sep=;\n{}", CLEAN.replace(',', ";").replace('.', ",")),
        format!("Jobs in March,,,\n\n{},,,\n  \n", CLEAN.replace("\nb", "\n\nb")),
        CLEAN.replace("\nb", &format!("\n{HEADER}b")),
        CLEAN.replace("\nb", &format!("\n\u{feff}{HEADER}b")),
        "GPUs,Note,Job ID,Run Time (s),Submitted\n16,\"x,\ny\",é,93784,0\n1,,b,90.5,1200\n12,, \"c\",1200,86400".into(),
        "id;submit;duration;gpus\né;0;93.784;16\nb;1.200;90,5;1\nc;86 400;1.200,0;12,0\n".into(),
        "id,submit,duration,gpus\né,0,\"93,784\",16\nb,\"1,200\",90.5,1\nc,8.64e4,1200,12\n".into(),
        "id,submit_minutes,duration_ms,gpus\né,0,93784000,16\nb,20,90500,1\nc,1440,1200000,12\n".into(),
        "JobID|Submit|Elapsed|GPUs\né|0|1-02:03:04|16\nb|20m|00:01:30.5|1\nc|1 day, 0:00:00|20m|12\n".into(),
    ];
    let encoded = [u16::to_be_bytes, u16::to_le_bytes].map(|bytes| utf16(&format!("\u{feff}{CLEAN}"), bytes));
    for trace in texts.map(String::into_bytes).into_iter().chain(encoded) {
        let results = Sim::of_trace(&trace).run();
        assert_eq!((&results.stdout, results.stderr.as_str()), (&expected, ""), "{}", String::from_utf8_lossy(&trace));
    }
    assert_eq!(Sim::new().stdin(CLEAN).with("--nodes 2x8").run().stdout, expected);
}

#[test]
fn no_encoding_is_guessed() {
    let one_bad_byte = [format!("{HEADER}é,0,1,1\r\n").as_bytes(), b"caf\xe9,0,1,1\n"].concat();
    Sim::of_trace(one_bad_byte).is_refused_with("jobs.csv: line 3: is not UTF-8 text; save it as UTF-8");
    let unmarked: Vec<u8> = HEADER.encode_utf16().flat_map(u16::to_le_bytes).collect();
    Sim::of_trace(unmarked).is_refused_with("line 1: is not UTF-8 text; save it as UTF-8");
    Sim::of_trace(format!("```\n{CLEAN}```\n")).is_refused_with("line 6: is a Markdown fence");
    Sim::new().file("a.yaml", "```yaml\nkind: Pod\n```\n").is_refused_with("Line 1 has a Markdown fence");
}

#[test]
fn dates_are_read_in_their_usual_forms() {
    for (first, second) in [
        ("2026-03-12 23:00:00", "2026-03-13"),
        ("2026-03-12T23:00:00Z", "2026-03-13T02:00:00+02:00"),
        ("2026-03-12 23:00:00 UTC", "2026-03-12T19:00:00.000-05:00"),
        ("2026/03/12 23:00", "2026/3/13 0:00"),
        ("12/03/2026 23:00:00", "13/03/2026 00:00:00"),
        ("3/12/26 11:00 PM", "3/13/26 12:00 AM"),
        ("01.03.2026 23:00", "02.03.2026 00:00"),
        ("12 Mar 2026 23:00:00", "\"March 13, 2026\""),
    ] {
        let results = rows(&format!("a,{first},1,1\nb,{second},1,1\n")).run();
        assert_eq!(results.gang("b")["submittedAt"], 3600, "{first} and {second}");
    }
}

#[test]
fn a_row_of_totals_is_left_out_with_a_warning() {
    let results = rows("a,0,10,1\nTotal,0,10,1\n").run();
    assert_eq!(results.names(), ["a"]);
    results.has_said("line 3: is left out");
}

#[test]
fn what_is_ambiguous_is_refused_with_the_cause() {
    rows("a,01/02/2026,1,1")
        .is_refused_with("line 2, column submission_time: \"01/02/2026\" may have its day or its month first");
    rows("a,0,10:30,1").is_refused_with("column duration: \"10:30\" may be hours and minutes, or minutes and seconds");
    rows("a,46082.25,1,1\nb,46082.5,1,1").is_refused_with("may hold seconds or a spreadsheet's dates");
    rows("a,1772352000000,1,1").is_refused_with("if it is in milliseconds");
    rows("a,0,1,1\nb,2026-01-01,1,1").is_refused_with("line 3, column submission_time: has both dates and numbers");
    Sim::of_trace("id;submit;duration;gpus\na;0;1.200;1").is_refused_with("\"1.200\" may be 1.2 or 1200");
}

#[test]
fn a_bad_row_is_named_by_its_line_and_column() {
    rows("a,0,1,1\n\n\nb,0,-1,1").is_refused_with("jobs.csv: line 5, column duration: \"-1\" is not a duration");
    rows("a,0,NaN,1").is_refused_with("column duration: \"NaN\" is not");
    rows("a,0,1e300,1").is_refused_with("column duration: \"1e300\" is not");
    rows("a,0,1").is_refused_with("column num_gpu: is empty");
    rows("a,0,1,-8").is_refused_with("column num_gpu: \"-8\" is not");
    rows("a,soon,1,1").is_refused_with("column submission_time: \"soon\" is not");
    rows(",0,1,1").is_refused_with("column job_id: is empty");
    rows("a,0,1,200,8").is_refused_with("line 2: has 5 cells and the header 4");
    rows(",s,h,\na,0,1,1").is_refused_with("line 2: has no number");
    rows("a,0,1,1\na,5,1,1").is_refused_with("line 3: the id a is a duplicate of line 2");
    rows("a,0,1,4000000000").is_refused_with("line 2: 4000000000 GPUs need more than the limit of 100000 pods");
    Sim::of_trace("id,submit,duration,gpus,note\na,0,1,1,\"open\nb,0,1,1,x\n")
        .is_refused_with("line 2: a quote is not closed");
    Sim::of_trace("id,submit,duration,gpus,priority\na,0,1,1,high").is_refused_with("column priority: \"high\" is not");
}

#[test]
fn a_trace_needs_its_columns_a_job_and_gpus() {
    Sim::of_trace("id,submit,duration\na,0,1").is_refused_with("line 1: the header has no column num_gpu");
    Sim::of_trace("id,submit,duration,gpus,GPUs\na,0,1,1,2").is_refused_with("has the column gpus twice");
    Sim::of_trace("a,0,1,1").is_refused_with("has no header");
    Sim::of_trace(HEADER).is_refused_with("has no job");
    Sim::of_trace(b"PK\x03\x04\x14\0").is_refused_with("save it as CSV");
    Sim::new().file("jobs.csv", CLEAN).is_refused_with("no node has any; add nodes, such as with --nodes");
}

#[test]
fn jobs_ask_for_whole_cards_beside_a_node_of_slices() {
    let sliced = node("sliced", 0).set("status.allocatable", serde_json::json!({"nvidia.com/mig-1g.10gb": 56}));
    let results = Sim::of([sliced]).file("jobs.csv", format!("{HEADER}a,0,10,16")).with("--nodes 2x8").run();
    assert_eq!(results.placed("a", "node"), ["node-0", "node-1"]);
    results.has_said("its jobs ask for nvidia.com/gpu");
}

#[test]
fn one_large_node_gives_a_warning_and_the_size_of_pods_can_be_chosen() {
    let sim = || Sim::new().file("jobs.csv", format!("{HEADER}a,0,10,16")).with("--nodes 4x4 --nodes 1x8");
    sim().run().has_said("--gpus-per-pod");
    assert_eq!(sim().with("--gpus-per-pod 4").run().runs("a"), ["0-10: 4"]);
}

#[test]
fn dates_in_disguise_and_rows_above_the_header_are_refused() {
    rows("a,26-03-01 08:00,10,1\nb,26-03-02 08:00,10,1\n").is_refused_with("could have the year first or last");
    rows("a,20260301,10,1\nb,20260401,10,1\n").is_refused_with("could be seconds or dates");
    Sim::of_trace(format!("a,0,10,1\n{HEADER}z,0,10,1\n")).is_refused_with("line 1: a row is above the header");
    assert_eq!(rows("a,25/03/26 08:00,10,1\nb,26/03/26 08:00,10,1\n").run().runs("b"), ["86400-86410: 1"]);
}

#[test]
fn an_offset_may_follow_a_space_and_a_job_may_be_named_total() {
    let results = rows("total,2026-03-01 08:00:00 +0100,10,1\nb,2026-03-01 08:00:00,10,1\n").run();
    assert_eq!([results.runs("total"), results.runs("b")], [["0-10: 1"], ["3600-3610: 1"]]);
}

#[test]
fn a_job_that_is_in_two_of_slurm_s_exports_counts_once() {
    let export = |elapsed| format!("JobID|Submit|Elapsed|AllocTRES\n1|2026-03-31T08:00:00|{elapsed}|gres/gpu=1\n");
    let results = Sim::new()
        .file("march.txt", export("01:00:00"))
        .file("april.txt", export("02:00:00"))
        .with("--nodes 1x8")
        .run();
    assert_eq!(results.runs("1"), ["0-7200: 1"]);
    results.has_said("line 2 of march.txt too");
}

#[test]
fn a_wait_that_never_ends_is_not_shown_as_a_short_one() {
    let table = rows(&(0..10).map(|job| format!("j{job},0,10,64\n")).collect::<String>()).table();
    assert!(table.contains(">0s"), "{table}");
}

#[test]
fn a_window_that_the_trace_is_moved_away_from_gives_a_warning() {
    let policy = serde_json::json!({
        "apiVersion": "scheduling.tutti.dev/v1alpha1",
        "kind": "HeroPolicy",
        "metadata": {"name": "hero", "creationTimestamp": "2027-03-20T00:00:00Z"},
        "spec": {"queue": {"kind": "ClusterQueue", "name": "hero"}, "window": {"end": "2027-03-10T00:00:00Z"}},
    });
    let sim = Sim::of([policy]).file("jobs.csv", format!("{HEADER}a,2027-03-01 08:00,10,1")).with("--nodes 1x8");
    sim.run().has_said("--now 2027-03-01T08:00:00Z");
}
