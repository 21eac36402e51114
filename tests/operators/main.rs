//! Tutti under real operators, whose workloads have only a queue label. Run it with `tests/operators/run.sh`.

mod app_wrappers;
mod cron_jobs;
mod kubeflow;
#[allow(dead_code, reason = "the tests of Trainer and JobSet use the rest")]
#[path = "../controllers/platform.rs"]
mod platform;
mod ray;
mod recorded;
mod serving;
mod site;
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../e2e/stage.rs"]
mod stage;
mod story;
mod train_jobs;
mod volcano;
#[allow(dead_code, reason = "the tests of JobSet use the rest")]
#[path = "../controllers/workloads.rs"]
mod workloads;

/// `run.sh` runs it first by itself, while a download is still possible.
#[test]
fn kubernetes_is_installed() {
    assert!(tutti_testbed::Binaries::obtain().unwrap().api_server.is_file());
}
