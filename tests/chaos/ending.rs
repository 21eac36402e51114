//! Once the faults are over, everything must finish and nothing may be left behind.

use std::time::Duration;

use serde_json::Value;
use tutti_testbed::manifests::GPU;
use tutti_testbed::{Condition, text};

use crate::audit::view::name;
use crate::layout::{KUEUE_QUEUES, NODES, VOLCANO_QUEUES, pods_in};
use crate::run::{Run, Verdict};
use crate::users::Fate;
use crate::work::{Kind, Queue, Work};

/// It covers the backoffs of Tutti and of the Job controller.
const FINISH_WITHIN: Duration = Duration::from_secs(150);
const SETTLE_WITHIN: Duration = Duration::from_secs(45);
const QUEUES: [&str; 3] = [
    "/apis/kueue.x-k8s.io/v1beta2/clusterqueues",
    "/apis/kueue.x-k8s.io/v1beta2/localqueues",
    "/apis/scheduling.volcano.sh/v1beta1/queues",
];

impl Run {
    pub fn wind_down(&mut self) -> Verdict {
        self.say("Nothing more is submitted. All work must finish.");
        self.users.are_submitting = false;
        self.expect_none(FINISH_WITHIN, Run::unfinished)?;
        self.say("Every queue must be empty, and no mark may be left.");
        self.expect_none(SETTLE_WITHIN, Run::leftovers)?;

        self.say("Each queue must get all of its quota, and then one gang the whole cluster.");
        let in_kueue = KUEUE_QUEUES.map(|(queue, _, most)| {
            Work::job(format!("all-of-{queue}"), pods_in(most), Queue::Kueue(queue), 0).suspended()
        });
        let in_volcano = VOLCANO_QUEUES.map(|(queue, _, most)| {
            Work::group(format!("all-of-{queue}"), pods_in(most), pods_in(most), Queue::Volcano(queue))
        });
        let whole_cluster = Work::job("whole-cluster".into(), NODES, Queue::BuiltIn, 0);
        let failed_jobs = |run: &Run| run.users.closed.get(&(Kind::Job, Fate::Failed)).copied();
        let before = failed_jobs(self);
        for work in in_kueue.into_iter().chain(in_volcano).chain([whole_cluster]) {
            self.users.submit(self.cluster.api(), &mut self.audit, work);
        }
        self.expect_none(SETTLE_WITHIN, Run::unfinished)?;
        if failed_jobs(self) == before { Ok(()) } else { Err(vec!["a Job has failed on the idle cluster".into()]) }
    }

    fn expect_none(&mut self, within: Duration, problems: fn(&Run) -> Vec<String>) -> Verdict {
        let mut last = Vec::new();
        let are_gone = self.until(within, |run| {
            last = problems(run);
            last.is_empty()
        })?;
        if are_gone { Ok(()) } else { Err(last) }
    }

    fn unfinished(&self) -> Vec<String> {
        let describe = |work: &Work| {
            let why = self.audit.view.pods_of(&work.name).find_map(|pod| pod.why_it_waits());
            format!("{} doesn't finish. {}", work.name, why.map(|why| why.message).unwrap_or_default())
        };
        self.users.open.iter().map(describe).collect()
    }

    fn leftovers(&self) -> Vec<String> {
        let mut left: Vec<_> =
            self.audit.view.marks_of_heroes().iter().map(|mark| format!("{mark} has leaked")).collect();
        left.extend(self.audit.view.occupants().map(|pod| format!("{} still has its node", pod.name())));
        left.extend(self.sequels.first().map(|_| "a fault has not healed".to_owned()));
        for path in QUEUES {
            match self.cluster.api().list(path) {
                Ok(queues) => left.extend(queues.iter().filter(|queue| !is_empty(queue)).map(|queue| {
                    format!("{} {} is not empty: {}", text(&queue["kind"]), name(queue), queue["status"])
                })),
                Err(error) => left.push(format!("{error:#}")),
            }
        }
        left
    }
}

/// By Kueue's status or Volcano's. A queue without one has told nothing.
fn is_empty(queue: &Value) -> bool {
    let status = &queue["status"];
    let counters = ["admittedWorkloads", "reservingWorkloads", "pendingWorkloads", "running", "pending", "inqueue"];
    let lines =
        ["flavorsUsage", "flavorsReservation"].into_iter().filter_map(|list| status[list][0]["resources"].as_array());
    let mut amounts = lines.flatten().map(|line| &line["total"]).chain([&status["allocated"][GPU]]);
    let is_donor = Condition::of(queue, "HeroDonor").is_some_and(|condition| condition.holds);
    status.is_object()
        && !is_donor
        && counters.iter().all(|counter| status[counter].as_u64().unwrap_or(0) == 0)
        && amounts.all(|amount| amount.is_null() || amount == "0")
}
