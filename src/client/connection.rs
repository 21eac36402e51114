//! `kube`'s client, made again when its credentials run out.
//!
//! `kube` renews tokens that say when they expire. A client certificate is part of its TLS settings, so for that it only
//! tells the time.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use super::RequestError;
use crate::redact::with_causes;

/// A credential plugin is a program, and may keep giving what has just been refused.
const RENEW_AT_MOST_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Connection(Arc<Mutex<State>>);

struct State {
    config: kube::Config,
    client: kube::Client,
    was_refused: bool,
    next_renewal: Instant,
}

impl Connection {
    pub fn new(config: kube::Config) -> Result<Self, kube::Error> {
        let client = kube::Client::try_from(config.clone())?;
        let state = State { config, client, was_refused: false, next_renewal: Instant::now() };
        Ok(Connection(Arc::new(Mutex::new(state))))
    }

    pub async fn client(&self) -> Result<kube::Client, RequestError> {
        let mut state = self.0.clone().lock_owned().await;
        if !state.is_due() {
            return Ok(state.client.clone());
        }
        // The task has the lock, so a slow plugin's answer is kept even if this request gives up.
        let renewal = spawn_blocking(move || {
            state.renew();
            state.client.clone()
        });
        renewal.await.map_err(|error| RequestError::NotSent(error.to_string()))
    }

    /// The API server has answered 401.
    pub async fn note_refusal(&self) {
        let mut state = self.0.lock().await;
        // A new client would go back to the kubeconfig's refresh token, which an OIDC provider may accept only once.
        state.was_refused = state.config.auth_info.auth_provider.is_none();
    }
}

impl State {
    fn is_due(&self) -> bool {
        let has_expired = self.client.valid_until().is_some_and(|end| end <= Timestamp::now());
        (has_expired || self.was_refused) && Instant::now() >= self.next_renewal
    }

    fn renew(&mut self) {
        match kube::Client::try_from(self.config.clone()) {
            Ok(client) => self.client = client,
            Err(error) => tracing::warn!("can't renew the kubeconfig's credentials: {}", with_causes(&error)),
        }
        self.was_refused = false;
        self.next_renewal = Instant::now() + RENEW_AT_MOST_EVERY;
    }
}
