//! The flags that `tutti extender` has beside those of `tutti run`.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use crate::command::Failure;
use crate::extender::{Files, LeaderAddress, TlsConfig};
use crate::files::InputError;

#[derive(clap::Args)]
pub struct ExtenderOptions {
    /// Serve HTTPS with this certificate, in PEM [default: plain HTTP]
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Serve /extender/* only to clients that have a certificate from this authority
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    client_ca: Option<PathBuf>,
    /// And only if it has this common name, such as system:kube-scheduler. It may be given several times.
    #[arg(long = "client-name", value_name = "NAME", requires = "client_ca")]
    client_names: Vec<String>,
    /// Where standbys send their callers while this replica leads [default: the address in --listen]
    #[arg(long, value_name = "IP", requires = "leader_elect")]
    advertise: Option<IpAddr>,
}

impl ExtenderOptions {
    pub(super) fn trust(&self) -> Result<Option<Arc<TlsConfig>>, InputError> {
        let Some((certificate, key)) = self.tls_cert.clone().zip(self.tls_key.clone()) else { return Ok(None) };
        let files = Files { certificate, key, client_authority: self.client_ca.clone() };
        TlsConfig::new(files, self.client_names.clone()).map(|trust| Some(Arc::new(trust)))
    }

    pub(super) fn whereabouts(&self, listening: SocketAddr, has_peers: bool) -> Result<LeaderAddress, Failure> {
        match self.advertise.unwrap_or(listening.ip()) {
            ip if ip.is_unspecified() && has_peers => {
                let problem = "is needed with --leader-elect when --listen is on every interface. Give the pod's IP.";
                Err(InputError::new("--advertise".as_ref(), problem).into())
            }
            ip => Ok(LeaderAddress::new(SocketAddr::new(ip, listening.port()))),
        }
    }

    pub(super) fn warn_if_open(&self, listening: SocketAddr) {
        if self.client_ca.is_none() && !listening.ip().is_loopback() {
            tracing::warn!("whoever reaches {listening} can bind pods; give --tls-cert, --tls-key and --client-ca");
        }
    }
}

/// Each parked bind keeps a connection, and containers often begin with a limit of 1,024 files.
pub(super) fn raise_file_limit() {
    #[cfg(any(target_os = "linux", target_vendor = "apple"))]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
            tracing::debug!("can't raise the limit on open files: {error}");
        }
    }
}
