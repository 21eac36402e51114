//! Objects that were saved from another cluster. They go straight into etcd, since the API server would give them new
//! UIDs and creation times, and drop their status.

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use ureq::tls::RootCerts;

use super::{Cluster, or_panic};
use crate::api::loopback_agent;
use crate::wait_until;

impl Cluster {
    /// The controllers are stopped meanwhile, so that they never see a part of the objects.
    #[track_caller]
    pub fn import(&mut self, objects: &[Value]) {
        self.kill_controllers();
        for object in objects {
            let path = or_panic(self.api().path_of(object));
            or_panic(self.put_in_etcd(&etcd_key(&path), object));
            wait_until(&format!("{path} is served"), || self.api().get(&format!("{path}?resourceVersion=0")).is_ok());
        }
        self.restart_controllers(&[]);
    }

    fn put_in_etcd(&self, key: &str, object: &Value) -> Result<()> {
        let url = format!("http://{}/v3/kv/put", self.control_plane.etcd_address());
        let entry = json!({"key": BASE64_STANDARD.encode(key), "value": BASE64_STANDARD.encode(object.to_string())});
        let reply = loopback_agent(RootCerts::new_with_certs(&[])).post(url).send(entry.to_string())?;
        ensure!(reply.status().is_success(), "etcd answers {} for {key}", reply.status());
        Ok(())
    }
}

/// For the core and batch groups, and custom resources.
fn etcd_key(path: &str) -> String {
    let parts: Vec<_> = path.split('/').skip(1).collect();
    let (prefix, rest) = match parts.as_slice() {
        ["api", _, rest @ ..] | ["apis", "batch", _, rest @ ..] => ("/registry".to_owned(), rest),
        ["apis", group, _, rest @ ..] => (format!("/registry/{group}"), rest),
        _ => panic!("{path} is no object's path"),
    };
    match rest {
        ["nodes", name] => format!("{prefix}/minions/{name}"),
        ["namespaces", namespace, plural, name] => format!("{prefix}/{plural}/{namespace}/{name}"),
        _ => format!("{prefix}/{}", rest.join("/")),
    }
}
