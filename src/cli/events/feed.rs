//! The three resources that are followed.

use std::fmt;

use kube::api::ListParams;
use serde_json::Value;

use super::observed::ObservedObject;
use crate::client::Client;
use crate::watch::{self, Follower, Reader};

pub type Update = watch::Update<Source>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Pods,
    Jobs,
    Events,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Source::Pods => "pods",
            Source::Jobs => "jobs",
            Source::Events => "events",
        })
    }
}

impl Reader for Source {
    type Item = ObservedObject;

    fn read(self, object: &Value) -> ObservedObject {
        ObservedObject::of(self, object)
    }

    fn warn(problem: &str) {
        super::warn(problem);
    }
}

impl Source {
    pub fn follower(self, client: Client, namespace: Option<&str>, selector: &str) -> Follower<Source> {
        let (root, filter) = match self {
            Source::Pods => ("/api/v1", ListParams::default().labels(selector)),
            Source::Jobs => ("/apis/batch/v1", ListParams::default()),
            Source::Events => ("/api/v1", ListParams::default().fields("source=tutti,involvedObject.kind!=Pod")),
        };
        Follower::new(client, root, namespace, self, filter)
    }
}
