//! The least that gets a backlog bound. It lists nothing, decides nothing, and writes no status.

use std::thread::{self, JoinHandle};

use serde_json::json;
use tutti_testbed::Api;

use crate::Case;
use crate::backlog::{Backlog, JOBS, PODS, PODS_PER_NODE};
use crate::watch::Watch;
use crate::writers::Writers;

/// The thread ends when every Binding has been accepted.
pub fn start(api: &Api, backlog: Backlog, connections: usize) -> JoinHandle<()> {
    let writers = Writers::start(api, connections);
    let arrivals = matches!(backlog.case, Case::Jobs | Case::Latency).then(|| Watch::of_new_pods(api));
    thread::spawn(move || {
        let mut bound = 0;
        let mut bind = |pod: String| {
            let target = json!({"kind": "Node", "name": format!("node-{}", bound / PODS_PER_NODE)});
            let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": pod}, "target": target});
            writers.send("POST", format!("{PODS}/{pod}/binding"), &binding);
            bound += 1;
        };
        match arrivals {
            Some(arrivals) if backlog.case == Case::Jobs => {
                let resume = json!({"spec": {"suspend": false}});
                backlog.gang_names().for_each(|job| writers.send("PATCH", format!("{JOBS}/{job}"), &resume));
                (0..backlog.pod_count()).for_each(|_| bind(arrivals.next().pod));
            }
            last_members => {
                for gang in backlog.gang_names() {
                    last_members.iter().for_each(|watch| drop(watch.next()));
                    backlog.member_names(&gang).for_each(&mut bind);
                }
            }
        }
        writers.finish();
    })
}
