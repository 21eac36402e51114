//! The mutating webhook, which hands queue-labelled workloads and PodGroup members to Tutti.
//!
//! `server` answers the API server, and `reconciler` keeps the Secret and the configuration. Every replica runs both,
//! whether it leads or not. The rest does no I/O.

mod certificate;
mod claims;
mod conditions;
mod encoding;
mod endpoint;
mod json_patch;
mod mutation;
mod reconciler;
mod registration;
mod review;
mod rotation;
mod server;
#[cfg(test)]
mod tests;
mod train_jobs;
mod users;

pub use endpoint::{Endpoint, Service, Url};

use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use self::reconciler::WebhookReconciler;
use self::server::Identity;
use crate::api::Kind;
use crate::client::Client;
use crate::model::{Name, Selector};
use crate::server::{Readiness, Server};

pub struct Settings {
    /// Of the configuration. The Secret is `NAME-webhook`.
    pub name: String,
    /// Tutti's own.
    pub namespace: String,
    pub endpoint: Endpoint,
    /// The first is the one that is given.
    pub scheduler_names: Vec<Name>,
    pub managed_namespaces: Selector,
    /// Those that are switched on.
    pub kinds: Vec<Kind>,
    /// Whether users take turns in queues.
    pub records_users: bool,
}

pub struct Webhook {
    reconciler: JoinHandle<()>,
    server: Server,
}

impl Webhook {
    /// `ready` is set once it serves a certificate that the API server has been told to trust.
    pub fn start(client: Client, listener: TcpListener, settings: Settings, ready: Readiness) -> Result<Self, String> {
        let identity = Arc::new(Identity::default());
        let server = server::serve(listener, identity.clone(), &settings)
            .map_err(|error| format!("can't set up TLS for the webhook: {error}"))?;

        Ok(Webhook { server, reconciler: tokio::spawn(WebhookReconciler::new(client, settings, identity).run(ready)) })
    }

    /// Finishes the requests in flight. The registration stays, so that nothing slips by until Tutti is back.
    pub async fn stop(self) {
        self.reconciler.abort();
        self.server.stop().await;
    }
}
