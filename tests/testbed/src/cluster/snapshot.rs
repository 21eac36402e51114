//! Copies of etcd's data, so that a large cluster is filled once and used many times.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::Value;

use super::{Cluster, or_panic};
use crate::{elements, text};

/// Every object of a still cluster at one moment.
pub struct Snapshot(PathBuf);

impl Cluster {
    /// Leaves the cluster stopped, until a snapshot is restored.
    #[track_caller]
    pub fn stop_and_save(&mut self) -> Snapshot {
        let snapshot = Snapshot(self.sandbox.new_path("snapshot"));
        self.kill_api_server();
        self.control_plane.etcd.terminate();
        self.control_plane.etcd.wait();
        or_panic(self.copy(&self.control_plane.etcd_data, &snapshot.0));
        snapshot
    }

    /// Starts a new etcd and API server from the snapshot, and returns when their caches are full.
    #[track_caller]
    pub fn restore(&mut self, snapshot: &Snapshot) {
        or_panic(self.try_restore(snapshot));
    }

    fn try_restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.kill_api_server();
        self.control_plane.etcd.kill();
        fs::remove_dir_all(&self.control_plane.etcd_data)?;
        self.copy(&snapshot.0, &self.control_plane.etcd_data)?;
        self.control_plane.restart_etcd(&self.sandbox)?;
        self.control_plane.restart_api_server(&self.sandbox)?;
        let crds = self.api().list("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")?;
        let built_in = [
            "/api/v1/nodes",
            "/api/v1/pods",
            "/apis/batch/v1/jobs",
            "/apis/resource.k8s.io/v1/resourceclaims",
            "/apis/resource.k8s.io/v1/resourceslices",
        ]
        .map(String::from);
        let collections: Vec<_> = crds.iter().flat_map(collections_of).chain(built_in).collect();
        // A custom kind's cache begins to fill at its first request, and a read with a selector gets 429 until it is full.
        let reads = || collections.iter().map(|path| format!("{path}?resourceVersion=0&labelSelector=absent"));
        reads().for_each(|path| drop(self.api().get(&path)));
        reads().for_each(|path| drop(self.api().insist("GET", &path, &Value::Null)));
        Ok(())
    }

    fn copy(&self, from: &Path, to: &Path) -> Result<()> {
        self.sandbox.output(Command::new("cp").arg("-Rp").args([from, to])).map(drop)
    }
}

fn collections_of(crd: &Value) -> impl Iterator<Item = String> {
    let (group, plural) = (text(&crd["spec"]["group"]), text(&crd["spec"]["names"]["plural"]));
    elements(&crd["spec"]["versions"])
        .iter()
        .map(move |element| format!("/apis/{group}/{}/{plural}", text(&element["name"])))
}
