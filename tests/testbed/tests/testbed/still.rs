//! What benchmarks rely on: a cluster that goes back to a snapshot, and bare connections.

use serde_json::json;
use tutti_testbed::manifests::{node, pod};
use tutti_testbed::{Cluster, Connection};

const PODS: &str = "/api/v1/namespaces/default/pods";

#[test]
fn a_snapshot_undoes_a_bind_each_time() {
    let mut cluster = Cluster::start_still().unwrap();
    cluster.create(&node("only").and(pod("train")));
    let snapshot = cluster.stop_and_save();
    let binding = json!({"metadata": {"name": "train"}, "target": {"name": "only"}}).to_string();
    // Its answer is long enough to come in chunks.
    let note = json!({"metadata": {"annotations": {"note": "long ".repeat(2000)}}}).to_string();
    for _ in 0..2 {
        cluster.restore(&snapshot);
        assert_eq!(cluster.pods("train")[0].node(), None);
        let mut connection = Connection::open(cluster.api()).unwrap();
        connection.write("PATCH", &format!("{PODS}/train"), &note).unwrap();
        let mut bind = || connection.write("POST", &format!("{PODS}/train/binding"), &binding);
        bind().unwrap();
        assert_eq!(cluster.pods("train")[0].node(), Some("only"));
        assert!(bind().unwrap_err().to_string().contains("409"));
    }
}
