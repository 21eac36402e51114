//! Tutti under the real JobSet and Kubeflow Trainer controllers. It needs Go: `cargo test --test controllers`.

mod autoscaling;
mod job_sets;
mod platform;
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../e2e/stage.rs"]
mod stage;
mod train_jobs;
mod webhook;
mod workloads;
