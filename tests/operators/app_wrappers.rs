//! AppWrappers, whose controller creates and deletes what they wrap.

use serde_json::json;
use tutti_testbed::Operator;
use tutti_testbed::manifests::unclaimed::plain_job;
use tutti_testbed::manifests::*;

use crate::serving::replicated;
use crate::site::WORK;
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
fn an_app_wrapper_around_a_deployment_stays_whole() {
    tell_under(Operator::AppWrapper, &app_wrapper(&replicated("Deployment", SIZE, "server:1")));
}
