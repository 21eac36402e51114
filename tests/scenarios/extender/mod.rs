//! Tutti as an extender, called by a model of kube-scheduler.

mod gangs;
mod histories;
mod kube_scheduler;
mod preemption;

use serde_json::json;
use tutti::api::Kind;
use tutti::scheduler::Answer;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use self::kube_scheduler::Rig;
use crate::queues::{assert_mentions, preempting, priority, team};

fn gang(name: &str, size: usize) -> Objects {
    volcano_gang(name, size).foreign()
}
