//! The image's two programs, used as the manual says.

use std::process::Command;

use tutti::files::documents;
use tutti_testbed::manifests::Objects;
use tutti_testbed::manifests::queues::queued_job;
use tutti_testbed::{text, wait_until};

use crate::site::{NODES, Site, TUTTI_IMAGE, uids};

const TRACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/simulator/trace.csv");

/// A shard asks for all the CPUs of a node, and Tutti's replicas have some, so they never all fit at once.
pub fn the_simulators_sweep_runs_as_an_indexed_job_that_is_wider_than_the_cluster(site: &mut Site) {
    let sweep = |arguments: &[&str]| {
        site.sandbox().output(Command::new(env!("CARGO_BIN_EXE_tutti-sim")).arg("sweep").args(arguments)).unwrap()
    };
    let grid = [TRACE, "--vary", "nodes=2x8..7x8"];
    let manifests = sweep(&[&grid[..], &["--job", &NODES.to_string(), "--image", TUTTI_IMAGE]].concat());
    let objects: Objects = documents(&manifests).unwrap().into_iter().map(Objects::from).collect();
    let name = text(&objects.iter().find(|object| object["kind"] == "Job").unwrap()["metadata"]["name"]);
    site.create(&objects.clone().in_local_queue("team"));
    site.kubectl(&["wait", "--for=condition=complete", "--timeout=90s", &format!("job/{name}")]);

    let selector = format!("--selector=job-name={name}");
    let schedulers = site.kubectl(&["get", "pods", &selector, "--output=jsonpath={.items[*].spec.schedulerName}"]);
    assert_eq!(schedulers, ["tutti"; NODES].join(" "));
    let logs = site.sandbox().write("shards.json", site.kubectl(&["logs", &selector, "--tail=-1"])).unwrap();
    assert_eq!(sweep(&["--merge", logs.to_str().unwrap()]), sweep(&grid));
}

pub fn a_rolling_update_disturbs_no_gang(site: &mut Site) {
    site.create(&site.with_program(queued_job("before", 2, "team"), 8, 143));
    let members = site.works("before", 2);
    let old_replicas = site.replicas();

    site.install_chart(&["--set=podLabels.update=second"]);
    wait_until("the old replicas are gone", || {
        site.replicas().iter().all(|replica| !uids(&old_replicas).contains(&replica.uid()))
    });
    site.create(&site.with_program(queued_job("after", 1, "team"), 8, 143));
    site.works("after", 1);
    assert_eq!(uids(&site.placed("before")), uids(&members));
}
