//! The columns of published traces mean what their authors say. The rows are made up.

use serde_json::json;

use crate::harness::Sim;

#[test]
fn a_queue_column_that_holds_the_wait_names_no_queue() {
    let trace = |queues: [&str; 2]| {
        let header = "job_id,vc,gpu_num,node_num,submit_time,start_time,end_time,duration,queue";
        let first = "a,x,16,2,2026-05-04 10:00:00,2026-05-04 10:00:00,2026-05-04 10:01:00,60";
        let second = "b,y,16,2,2026-05-04 10:00:15,2026-05-04 10:01:00,2026-05-04 10:03:00,120";
        Sim::of_trace(format!("{header}\n{first},{}\n{second},{}\n", queues[0], queues[1]))
    };
    for waits in [["0", "45"], ["0.0", "45.0"], ["00:00:00", "00:00:45"]] {
        let results = trace(waits).run();
        assert_eq!([&results.gang("a")["queue"], &results.gang("b")["queue"]], ["default", "default"]);
        assert_eq!(results.runs("b"), ["60-180: 2"]);
        results.has_said("column queue: is ignored, since it is the time that a job waited");
    }
    let numbered = trace(["1", "2"]).run();
    assert_eq!((numbered.gang("b")["queue"].as_str(), numbered.stderr.as_str()), (Some("2"), ""));
    assert_eq!(trace(["0", "45"]).with("--column queue=queue").run().gang("b")["queue"], "45");
    Sim::of_trace("id,submit,duration,gpus,queue\na,0,1,1,45")
        .run()
        .has_said("its numbers are read as names of queues");
}

#[test]
fn a_duration_that_includes_the_wait_gives_way_to_start_and_end() {
    let results = Sim::of_trace("id,gpus,submit,start,end,duration\na,1,0,0,50,50\nb,1,10,40,100,90\n").run();
    assert_eq!([results.runs("a"), results.runs("b")], [["0-50: 1"], ["10-70: 1"]]);
    results.has_said("column duration: is ignored, since it includes the wait");
}

#[test]
fn requests_are_for_each_worker() {
    let nodes = "node_name,gpu_model,gpu_capacity_num,cpu_num\n0,L4,4,16\n1,L4,4,16\n2,H100,8,128\n";
    let header = "job_name,gpu_model,cpu_request,gpu_request,worker_num,submit_time,duration";
    let jobs = format!("{header}\nthin,L4,8.0,1.0,4,0,3600\nfat,H100,8,4,2,0,3600\ncpus,L4,9,0,3,0,3600\n");
    let results = Sim::new().file("nodes.csv", nodes).file("jobs.csv", jobs).run();
    assert_eq!(
        [results.placed("thin", "node"), results.placed("fat", "node")],
        [vec!["0", "0", "1", "1"], vec!["2", "2"]]
    );
    assert_eq!(results.waits_for("cpus"), "NeverFits");
    assert_eq!(results.summary()["gpuHours"], 12.0);
}

#[test]
fn a_title_says_whether_gpus_are_a_total() {
    let trace = |titles: &str| Sim::of_trace(format!("id,submit,duration,{titles}\na,0,3600,4,2\n"));
    let size = |sim: Sim| {
        let results = sim.run();
        json!([
            results.summary()["gpuHours"],
            results.placed("a", "pod").len(),
            results.stderr.contains("gpus_per_worker")
        ])
    };
    assert_eq!(size(trace("gpus_per_node,nodes")), json!([8.0, 2, false]));
    assert_eq!(size(trace("gpus_per_node,nodes").with("--gpus-per-pod 2")), json!([8.0, 4, false]));
    assert_eq!(size(trace("gpus,nodes")), json!([4.0, 1, false]));
    assert_eq!(size(trace("gpus,workers")), json!([4.0, 1, true]));
    assert_eq!(size(trace("gpus,workers").with("--column gpus_per_worker=gpus")), json!([8.0, 2, false]));
    trace("gpus_per_node,hosts").is_refused_with("name it as in --column workers=");
    Sim::of_trace("id,submit,duration,gpu_request,workers\na,0,1,1,0").is_refused_with("column workers: \"0\" is not");
}

#[test]
fn jobs_that_are_older_than_their_trace_start_with_it() {
    let header = "instance_sn,gpu_request,creation_time,scheduled_time,deletion_time";
    let results = Sim::of_trace(format!("{header}\nall,1,,,\nold,1,NaN,NaN,500\nnew,1,100,120,900\n")).run();
    assert_eq!(["all", "old", "new"].map(|name| results.runs(name)), [["0-900: 1"], ["0-500: 1"], ["100-880: 1"]]);
    results.has_said("line 2: the job has no submission time, so it is taken to be older than the trace");

    for [first, last] in [["1780000000", "1780000060"], ["2026-05-04 10:00", "2026-05-04 10:01"]] {
        let results = Sim::of_trace(format!("{header}\nold,1,,,{last}\nnew,1,{first},{first},{last}\n")).run();
        assert_eq!([results.runs("old"), results.runs("new")], [["0-60: 1"], ["0-60: 1"]]);
    }
    Sim::of_trace("id,submit,duration,gpus\na,0,1,1\nb,,1,1").is_refused_with("line 3, column submit: is empty");
}

#[test]
fn the_standard_workload_format_is_read_with_a_gpu_for_each_processor() {
    let log = "; Computer: none\n\n\
               7  10 0 100 16 -1 -1 16 200 -1 1 4 9 -1  2 -1 -1 -1\n\
               8  20 5  -1 -1 -1 -1  4 200 -1 5 4 9 -1  2 -1 -1 -1\n\
               9  30 0  50 -1 -1 -1  4 200 -1 0 4 9 -1 -1 -1 -1 -1\n\
               9  30 0  20 -1 -1 -1  4 200 -1 2 4 9 -1 -1 -1 -1 -1\n";
    let sim = |name, text: &str| Sim::new().file(name, text).with("--nodes 2x8");
    for name in ["log.swf", "log.txt"] {
        let results = sim(name, log).run();
        assert_eq!(results.names(), ["7", "9"]);
        assert_eq!([results.runs("7"), results.runs("9")], [["0-100: 2"], ["100-150: 1"]]);
        assert_eq!([&results.gang("7")["queue"], &results.gang("9")["queue"]], ["2", "default"]);
        results.has_said("each counts as a GPU");
        results.has_said("line 4: is left out");
    }
    assert_eq!(sim("log.swf", log).with("--column queue=group").run().gang("9")["queue"], "9");
    sim("log.swf", &log.replace("9  30 0  50", "7  30 0  50"))
        .is_refused_with("line 5: the id 7 is a duplicate of line 3");
    sim("log.swf", "; Version: 2.2\n1 0 5\n")
        .is_refused_with("line 2: a job in the Standard Workload Format is 18 numbers");
}
