//! AppWrappers, whose controller creates and deletes what they wrap.

use serde_json::json;
use tutti_testbed::Operator;
use tutti_testbed::manifests::unclaimed::plain_job;
use tutti_testbed::manifests::*;

use crate::serving::replicated;
use crate::site::{Site, WORK, soon};
use crate::story::{SIZE, tell_under};

fn app_wrapper(wrapped: &Objects) -> Objects {
    object("workload.codeflare.dev/v1beta2", "AppWrapper", WORK)
        .spec(json!({"components": [{"template": wrapped.first()}]}))
}

#[test]
fn an_app_wrapper_around_a_job_stays_whole() {
    tell_under(Operator::AppWrapper, &app_wrapper(&plain_job(WORK, SIZE)));
}

#[test]
fn a_wrapped_job_runs_all_its_completions() {
    let site = Site::new(Operator::AppWrapper, nodes(2));
    let job = plain_job(WORK, 2).spec(json!({"completions": 5}));
    site.enqueue(&app_wrapper(&job));
    for (round, size) in [2, 2, 1].into_iter().enumerate() {
        soon("the next pods have started", || site.kubelets().ever_bound(WORK) == 2 * round + size);
        site.running(WORK, size);
        site.finish(WORK);
    }
    soon("it has succeeded", || site.get(&job)["status"]["succeeded"] == 5);
}

#[test]
fn an_app_wrapper_around_a_deployment_stays_whole() {
    tell_under(Operator::AppWrapper, &app_wrapper(&replicated("Deployment", SIZE, "server:1")));
}
