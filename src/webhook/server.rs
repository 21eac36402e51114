//! Answers AdmissionReviews over HTTPS.

use std::sync::{Arc, PoisonError, RwLock};

use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use rustls::ServerConfig;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::net::TcpListener;

use super::Settings;
use super::certificate::Certificate;
use super::review::answer;
use crate::model::Name;
use crate::server::{Bodies, Handler, Peer, Refusal, Reply, Server, json_reply, provider};

/// An update holds two objects, and the API server takes 3 MiB for one.
const MAX_BODY: usize = 8 << 20;
const LARGE_BODIES: usize = 4;

/// The certificate that new connections get. Until there is one, handshakes fail.
#[derive(Debug, Default)]
pub struct Identity(RwLock<Option<Arc<CertifiedKey>>>);

impl Identity {
    pub fn set(&self, certificate: &Certificate) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Some(certificate.key.clone());
    }
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

struct Reviewer {
    scheduler_names: Vec<Name>,
    records_users: bool,
    bodies: Bodies,
}

pub fn serve(listener: TcpListener, identity: Arc<Identity>, settings: &Settings) -> Result<Server, rustls::Error> {
    let config = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let config = Arc::new(config.with_no_client_auth().with_cert_resolver(identity));
    let reviewer = Reviewer {
        scheduler_names: settings.scheduler_names.clone(),
        records_users: settings.records_users,
        bodies: Bodies::new(MAX_BODY, LARGE_BODIES),
    };
    Ok(Server::start(listener, Some(Box::new(move || config.clone())), reviewer))
}

impl Handler for Reviewer {
    const MAX_CONNECTIONS: usize = 768;

    /// Any path will do, since `--webhook-url` may have one.
    async fn respond(&self, request: Request<Incoming>, _: &Peer) -> Reply {
        if request.method() != Method::POST {
            return Refusal(StatusCode::METHOD_NOT_ALLOWED, "POST an AdmissionReview".into()).into();
        }
        let body = self.bodies.read(request.into_body()).await;
        let review = body
            .and_then(|(body, _turn)| answer(&body, &self.scheduler_names, self.records_users).map_err(Refusal::bad));
        review.map_or_else(Reply::from, |review| json_reply(review.to_string().into()))
    }
}
