//! The extender's certificate, and the clients that it trusts. The files are read again when they change.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};

use crate::files::{InputError, read_text};
use crate::server::{Peer, provider};

const MAX_FILE_BYTES: u64 = 1 << 20;
const READ_EVERY: Duration = Duration::from_secs(5);

pub struct Files {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// Without it, anyone may call.
    pub client_authority: Option<PathBuf>,
}

pub struct TlsConfig {
    files: Files,
    /// With none, any certificate of the authority will do.
    client_names: Vec<String>,
    current: Mutex<(Instant, Arc<ServerConfig>)>,
}

impl TlsConfig {
    pub fn new(files: Files, client_names: Vec<String>) -> Result<Self, InputError> {
        Ok(TlsConfig { current: Mutex::new((Instant::now(), files.load()?)), files, client_names })
    }

    /// For a new connection. While the files are half renewed, the last good ones serve.
    pub fn config(&self) -> Arc<ServerConfig> {
        let (read_at, config) = &mut *self.current.lock().unwrap_or_else(PoisonError::into_inner);
        if read_at.elapsed() >= READ_EVERY {
            *read_at = Instant::now();
            match self.files.load() {
                Ok(fresh) => *config = fresh,
                Err(error) => tracing::warn!("keeping the certificates as they were: {error}"),
            }
        }
        config.clone()
    }

    /// Why this client may not use the extender's verbs.
    pub(super) fn objection(&self, peer: &Peer) -> Option<&'static str> {
        self.files.client_authority.as_ref()?;
        let Some(certificate) = peer else { return Some("this route needs a client certificate") };
        let is_named = x509_parser::parse_x509_certificate(certificate).is_ok_and(|(_, certificate)| {
            // Of several, Kubernetes takes the last.
            let name = certificate.subject().iter_common_name().last().and_then(|name| name.as_str().ok());
            self.client_names.iter().any(|allowed| Some(allowed.as_str()) == name)
        });
        (!is_named && !self.client_names.is_empty())
            .then_some("the client certificate's name is not among --client-name")
    }
}

impl Files {
    fn load(&self) -> Result<Arc<ServerConfig>, InputError> {
        let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| InputError::new(&self.certificate, error.to_string()))?;
        let builder = match &self.client_authority {
            None => builder.with_no_client_auth(),
            Some(path) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates(path)?);
                // The kubelet's probes come to the same port, and have no certificate.
                let verifier =
                    WebPkiClientVerifier::builder_with_provider(roots.into(), provider()).allow_unauthenticated();
                let unusable = |error| InputError::new(path, format!("has no usable certificate: {error}"));
                builder.with_client_cert_verifier(verifier.build().map_err(unusable)?)
            }
        };
        let key = PrivateKeyDer::from_pem_slice(read_text(&self.key, MAX_FILE_BYTES)?.as_bytes());
        let key = key.map_err(|_| InputError::new(&self.key, "has no unencrypted private key in PEM"))?;
        let config = builder.with_single_cert(certificates(&self.certificate)?, key).map_err(|error| {
            InputError::new(&self.key, format!("can't be used with {}: {error}", self.certificate.display()))
        })?;
        Ok(Arc::new(config))
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, InputError> {
    let all =
        CertificateDer::pem_slice_iter(read_text(path, MAX_FILE_BYTES)?.as_bytes()).collect::<Result<Vec<_>, _>>();
    all.ok().filter(|all| !all.is_empty()).ok_or_else(|| InputError::new(path, "has no certificate in PEM"))
}
