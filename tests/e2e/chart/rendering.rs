//! What the chart gives without a cluster.

use std::fs;

use tutti::files::documents;
use tutti_testbed::{DEPLOY, Helm};

use super::{chart, render};

#[test]
fn the_plain_manifests_are_the_charts_output() {
    let rendered = render(&Helm::without_cluster().unwrap(), &chart(), &[]);
    let plain = documents(&fs::read_to_string(format!("{DEPLOY}/tutti.yaml")).unwrap()).unwrap();
    let remedy = "run `helm template tutti deploy/chart >deploy/tutti.yaml`";
    for object in &rendered {
        assert!(plain.contains(object), "{remedy}, for {object:#}");
    }
    assert_eq!(plain.len(), rendered.len(), "{remedy}");
}
