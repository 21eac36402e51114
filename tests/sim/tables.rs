//! Slurm's accounting, lists of nodes, and columns with other names.

use crate::harness::Sim;

const SACCT: &str = include_str!("../../examples/simulator/sacct.txt");
const CLEAN: &str = "job_id,submission_time,duration,num_gpu\n\
                     4101,0,93784,16\n4102_0,5400,7200,4\n4102_1,5400,9000,4\n4105,8100,2700,8\n";
const NODES: &str = "sn,cpu_milli,memory_mib,gpu,model\nsmall,8000,32768,2,T4\nlarge,96000,393216,8,V100\n";
const PODS: &str = "name,cpu_milli,memory_mib,num_gpu,gpu_spec,creation_time,duration\n";

fn sacct(text: &str) -> Sim {
    Sim::new().file("sacct.txt", text).with("--nodes 2x8")
}

/// The example with only those of its columns.
fn columns(wanted: &[usize]) -> String {
    let cells = SACCT.lines().map(|line| line.split('|').collect::<Vec<_>>());
    cells.map(|cells| wanted.iter().map(|index| cells[*index]).collect::<Vec<_>>().join("|") + "\n").collect()
}

#[test]
fn sacct_gives_the_same_result_as_a_clean_trace_and_says_what_it_left_out() {
    let expected = Sim::of_trace(CLEAN).run().stdout;
    for text in [
        SACCT.to_owned(),
        SACCT.replace('\n', "|\n"),
        SACCT.replace('|', ";"),
        SACCT.replace("AllocTRES", "ReqTRES").replace("None", "Unknown"),
        SACCT.replace("Account", "JobName").replace("speech", "\"a|b"),
        SACCT.replace("|00:45:00|", "|45:00|"),
        columns(&[5, 0, 1, 2, 3]),
        columns(&[0, 1, 4, 5]),
    ] {
        let results = sacct(&text).run();
        assert_eq!(results.stdout, expected, "{text}");
        results.has_said("sacct.txt: line 7: is left out, since the job never started");
        results.has_said("Slurm's job steps (2)");
    }
}

#[test]
fn gpus_are_found_in_every_form_of_resource_list() {
    for (list, pods) in [
        ("cpu=4,gres/gpumem=80G,gres/gpuutil=100", 1),
        ("gres/gpu:a100=8,gres/gpu:v100=8", 2),
        ("gres/gpu:a100=8,gres/gpu=8", 1),
        ("gpu:tesla:16", 2),
        ("gpu:9", 2),
    ] {
        let results = sacct(&format!("JobID|Submit|ElapsedRaw|AllocTRES\n1|0|5|{list}\n")).run();
        assert_eq!(results.runs("1"), [format!("0-5: {pods}")], "{list}");
    }
    sacct("JobID|Submit|ElapsedRaw|AllocTRES\n1|0|5|gres/shard=2\n").run().has_said("a fraction of a GPU");
    sacct("JobID|Submit|ElapsedRaw|AllocTRES\n1|0|5|cpu=2\n").run().has_said("no job has a GPU");
    sacct("JobID|Submit|ElapsedRaw|AllocTRES\n1|0|5|gres/gpu=x\n").is_refused_with("is not a list of resources");
}

#[test]
fn a_job_that_still_ran_lasts_until_the_last_time_in_the_file() {
    let results = sacct("JobID|Submit|Start|End|AllocTRES\n1|0|10|Unknown|gres/gpu=1\n2|5|5|70|gres/gpu=1\n").run();
    assert_eq!(results.runs("1"), ["0-60: 1"]);
    results.has_said("line 2: the job had not ended");
}

#[test]
fn a_requeued_job_runs_again_and_a_repeated_one_does_not() {
    let results = sacct("JobID|Submit|ElapsedRaw|AllocTRES\n1|0|5|gpu:1\n1|9|5|gpu:1\n1|9|7|gpu:1\n").run();
    assert_eq!([results.runs("1"), results.runs("1#2")], [["0-5: 1"], ["9-16: 1"]]);
    results.has_said("line 4: job 1 is in line 3 too");
}

#[test]
fn slurm_s_priority_counts_only_on_request() {
    let sim = || sacct("JobID|Submit|ElapsedRaw|AllocTRES|Priority\n1|0|9|gpu:16|100\n2|1|9|gpu:16|200\n");
    sim().run().has_said("column Priority: is ignored");
    assert_eq!(sim().run().summary()["preemptions"], 0);
    assert_eq!(sim().with("--column priority=Priority").run().summary()["preemptions"], 1);
}

#[test]
fn other_output_of_sacct_is_refused_with_the_command_to_use() {
    sacct("JobID  Submit\n------ ------\n1      0\n")
        .is_refused_with("fixed width, which cut values short; use `sacct");
    sacct("JobID|JobName|Partition|State\n1|a|b|COMPLETED\n").is_refused_with("Use `sacct --parsable2 --format");
    sacct(&SACCT[..SACCT.len() - 40]).is_refused_with("line 8: has 6 cells and the header 7; is the file cut short");
}

#[test]
fn with_a_list_of_nodes_jobs_ask_for_their_cpus_memory_and_model() {
    let pods =
        format!("{PODS}cpus,9000,1,1,,0,5\nmemory,1,40000,1,,10,5\nmodel,1,1,1,A10|V100,20,5\nt4,1,1,1,T4,30,5\n");
    let results = Sim::new().file("pods.csv", pods).file("nodes.csv", NODES).run();
    let nodes = ["cpus", "memory", "model", "t4"].map(|name| results.placed(name, "node")[0]);
    assert_eq!(nodes, ["large", "large", "large", "small"]);

    let huge = || Sim::of_trace(format!("{PODS}huge,97000,1,1,,0,5\n"));
    assert_eq!(huge().run().runs("huge"), ["0-5: 1"]);
    assert_eq!(huge().with("--column cpu=cpu_milli").run().waits_for("huge"), "NeverFits");
}

#[test]
fn a_bad_list_of_nodes_is_refused() {
    let list = |text: &str| Sim::new().file("nodes.csv", text);
    list("node,gpus\na,1.5\n").is_refused_with("line 2, column gpus: \"1.5\" is not a whole number");
    list("node,gpus,memory\na,1,512\n").is_refused_with("column memory: has no unit");
    list("node,gpus,cpus\na,1,\n").is_refused_with("column cpus: is empty");
    list("node,gpus\na,1\na,2\n").is_refused_with("duplicate of Node a");
}

#[test]
fn columns_can_be_named() {
    let trace = "Nr.;Eingang;Laufzeit (min);Karten;GPUs;Team;Queue\na;0;1,5;16;x;rot;y\nb;60;2;8;x;blau;y\n";
    let sim = |more: &str| {
        let columns = "--column job_id=nr --column submit=EINGANG --column duration=Laufzeit(min) --column gpus=Karten";
        Sim::of_trace(trace).with(&format!("{columns} --column {more}"))
    };
    let results = sim("queue=Team").run();
    assert_eq!([results.runs("a"), results.runs("b")], [["0-90: 2"], ["90-210: 1"]]);
    assert_eq!([&results.gang("a")["queue"], &sim("queue=").run().gang("a")["queue"]], ["rot", "default"]);
    let in_hours = Sim::of_trace("id,submit,wall,gpus\na,0,2,1").with("--column duration_hours=wall");
    assert_eq!(in_hours.run().runs("a"), ["0-7200: 1"]);

    Sim::of_trace(trace).is_refused_with("give those as in --column");
    sim("queue=Gruppe").is_refused_with("line 1: the header has no column Gruppe, which --column names");
    sim("Team=queue").is_refused_with("\"Team\" is not a field");
}

#[test]
fn a_table_has_a_limit_on_its_lines() {
    Sim::of_trace("\n".repeat(20_000_000) + CLEAN).is_refused_with("more than the limit of 20000000 lines");
}
