//! A heat counts only if all of its work was done.

use std::collections::HashMap;

use serde_json::Value;
use tutti_testbed::{Api, text, wait_until};

use crate::Case;
use crate::backlog::{Backlog, PODS, PODS_PER_NODE};

/// What `kubectl get` asks for. It is a small part of the pods' size.
const TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1";
const GROUPS: &str = "/apis/scheduling.volcano.sh/v1beta1/podgroups";
const QUEUES: &str = "/apis/kueue.x-k8s.io/v1beta2/clusterqueues";

/// Panics unless every pod is on a node of the cluster, and no node has too many.
pub fn check_placement(api: &Api, backlog: &Backlog) {
    let table = api.stream(&format!("{PODS}?includeObject=None"), TABLE).unwrap();
    let table: Value = serde_json::from_reader(table).unwrap();
    let [columns, rows] = ["columnDefinitions", "rows"].map(|part| table[part].as_array().expect("it is a table"));
    let column = columns.iter().position(|column| column["name"] == "Node").expect("a column has the node");
    assert_eq!(rows.len(), backlog.pod_count(), "pods were lost or added");
    let mut room: HashMap<_, _> = (0..backlog.nodes).map(|index| (format!("node-{index}"), PODS_PER_NODE)).collect();
    for cells in rows.iter().map(|row| &row["cells"]) {
        let (pod, node) = (text(&cells[0]), text(&cells[column]));
        let free = room.get_mut(node).unwrap_or_else(|| panic!("{pod} is on no node of the cluster: {node}"));
        *free = free.checked_sub(1).unwrap_or_else(|| panic!("{node} is overcommitted"));
    }
}

/// Tutti puts status behind binds. It is part of the work all the same, and of the CPU time.
pub fn wait_for_tuttis_status(api: &Api, backlog: &Backlog) {
    let list = |path| api.list(path).unwrap();
    wait_until("every gang has its Event", || {
        list("/api/v1/events?fieldSelector=reason%3DScheduled").len() >= backlog.gangs
    });
    if backlog.case == Case::Jobs {
        let admitted = |queue: &Value| queue["status"]["admittedWorkloads"].as_u64().unwrap_or(0) as usize;
        wait_until("the queues count every Job", || list(QUEUES).iter().map(admitted).sum::<usize>() == backlog.gangs);
    } else {
        wait_until("every PodGroup runs", || list(GROUPS).iter().all(|group| group["status"]["phase"] == "Running"));
    }
}
