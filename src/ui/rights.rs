//! How much of the cluster the caller may see.

use http::StatusCode;

use crate::api::Kind;
use crate::client::Client;
use crate::command::{Failure, look};
use crate::config::Config;
use crate::explain;

pub struct Rights {
    /// Set if only this namespace is shown.
    pub namespace: Option<String>,
    /// Whether that is for want of rights, and not by choice.
    pub is_confined: bool,
    /// Those to watch.
    pub kinds: Vec<Kind>,
    pub forbidden: Vec<Kind>,
}

impl Rights {
    /// Without a `chosen` namespace it tries the whole cluster, and then the kubeconfig's `own` namespace.
    pub async fn find(client: &Client, config: &Config, chosen: Option<&str>, own: &str) -> Result<Rights, Failure> {
        let is_confined =
            chosen.is_none() && !Rights::of(client, &[Kind::Pod, Kind::Node], None).await.forbidden.is_empty();
        let namespace = chosen.or(is_confined.then_some(own));
        let kinds = if namespace.is_some() { explain::kinds() } else { config.kinds() };
        let rights = Rights { is_confined, ..Rights::of(client, &kinds, namespace).await };
        match namespace.filter(|_| rights.forbidden.contains(&Kind::Pod)) {
            Some(name) => {
                Err(Failure::Other(format!("you may not list pods in namespace {name}. Name another with -n.")))
            }
            None => Ok(rights),
        }
    }

    async fn of(client: &Client, kinds: &[Kind], namespace: Option<&str>) -> Rights {
        let refused = look::refused_kinds(client, kinds, namespace).await;
        let with =
            |status| refused.iter().filter(move |(_, error)| error.status() == Some(status)).map(|(kind, _)| *kind);
        let forbidden: Vec<Kind> = with(StatusCode::FORBIDDEN).collect();
        // To notice that a CRD is installed takes rights in the whole cluster.
        let absent: Vec<Kind> = with(StatusCode::NOT_FOUND).filter(|_| namespace.is_some()).collect();
        let kinds = kinds.iter().copied().filter(|kind| !forbidden.contains(kind) && !absent.contains(kind)).collect();
        Rights { namespace: namespace.map(String::from), is_confined: false, kinds, forbidden }
    }

    /// What the page leaves out, in sentences.
    pub fn notices(&self) -> impl Iterator<Item = String> {
        let scope = self.namespace.as_ref().map(|name| match self.is_confined {
            true => {
                format!("This shows only namespace {name}, since you may not list the whole cluster's pods and nodes.")
            }
            false => format!("This shows only namespace {name}."),
        });
        let mut plurals: Vec<&str> = self.forbidden.iter().map(|kind| kind.resource().1).collect();
        plurals.dedup();
        let lacks = (!plurals.is_empty())
            .then(|| format!("You may not list {}, so some of it may be missing.", plurals.join(", ")));
        scope.into_iter().chain(lacks)
    }
}
