//! CronJobs, which pass no label of their own to their Jobs.

use serde_json::json;
use tutti_testbed::manifests::unclaimed::plain_job;
use tutti_testbed::manifests::*;
use tutti_testbed::text;

use crate::site::{Site, WORK, soon};

#[test]
fn a_cron_job_that_is_labelled_at_the_top_makes_queued_jobs() {
    let site = Site::new(None, nodes(2).and(pod("busy").on_node("node-0")));
    let spec = json!({"schedule": "@yearly", "jobTemplate": {"spec": plain_job(WORK, 2).first()["spec"]}});
    site.enqueue(&object("batch/v1", "CronJob", WORK).spec(spec));
    // A run that it has missed is made up for at once.
    let long_ago = json!({"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}}).to_string();
    site.kubectl(&["patch", "cronjob", WORK, "--subresource=status", "--type=merge", "--patch", &long_ago]);
    let jobs = || site.api().list("/apis/batch/v1/jobs").unwrap();
    soon("it makes a Job", || !jobs().is_empty());

    let job = object("batch/v1", "Job", text(&jobs()[0]["metadata"]["name"]));
    site.is_told(&job, "FailedScheduling", "NoFit");
    site.never_had_a_node(&[WORK]);
    site.finish("busy");
    site.running(WORK, 2);
    site.queue_is_charged(16);
    site.finish(WORK);
    site.reaches(&job, "Complete");
    site.queue_is_charged(0);
}
