//! The serving certificate, and its form in the Secret. It signs itself, so it is its own entry in the `caBundle`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair, KeyUsagePurpose};
use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::CertifiedKey;
use serde_json::{Value, json};

use super::encoding::{base64, bytes};
use crate::model::{Time, format_time};
use crate::server::provider;

pub const LIFETIME: Duration = Duration::from_secs(365 * 86_400);
pub const RENEW_WITH: Duration = Duration::from_secs(120 * 86_400);
/// For machines whose clocks are behind.
const BACKDATED_BY: Duration = Duration::from_secs(3600);
const MAX_HOSTS: usize = 16;

pub type Der = CertificateDer<'static>;

#[derive(Clone, Debug)]
pub struct Certificate {
    pub der: Der,
    pub key: Arc<CertifiedKey>,
}

impl Certificate {
    /// `None` unless the Secret's `data` has a certificate and its key.
    pub fn read(data: &Value) -> Option<Certificate> {
        let der = Der::from_pem_slice(&bytes(&data["tls.crt"])).ok()?;
        let key = PrivateKeyDer::from_pem_slice(&bytes(&data["tls.key"])).ok()?;
        let key = CertifiedKey::from_der(vec![der.clone()], key, &provider()).ok()?;
        Some(Certificate { der, key: Arc::new(key) })
    }

    /// Whether a client that trusts it would accept it from `host` at that time.
    pub fn is_valid(&self, host: &str, at: Time) -> bool {
        let verify = || {
            let mut roots = RootCertStore::empty();
            roots.add(self.der.clone()).ok()?;
            let verifier = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider()).build().ok()?;
            let host = ServerName::try_from(host).ok()?;
            let at = UnixTime::since_unix_epoch(at.since(Time(0)));
            verifier.verify_server_cert(&self.der, &[], &host, &[], at).ok()
        };
        verify().is_some()
    }

    pub fn is_due(&self, host: &str, now: Time) -> bool {
        !self.is_valid(host, now) || !self.is_valid(host, now + RENEW_WITH)
    }
}

/// The Secret's `data` with a new certificate. It keeps the earlier hosts, or replicas that are reached by different
/// names would replace each other's certificate for ever.
pub fn renewed(data: &Value, host: &str, now: Time) -> Result<Value, rcgen::Error> {
    let earlier = String::from_utf8(bytes(&data["hosts"])).unwrap_or_default();
    let earlier = earlier.lines().filter(|host| ServerName::try_from(*host).is_ok()).take(MAX_HOSTS - 1);
    let hosts = Vec::from_iter(earlier.chain([host]).map(str::to_owned).collect::<BTreeSet<_>>());
    let date = |time: Time| rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(time.since(Time(0)).as_secs());
    let mut params = CertificateParams::new(hosts.clone())?;
    params.distinguished_name.push(DnType::CommonName, format!("Tutti webhook of {}", format_time(now)));
    params.not_before = date(now - BACKDATED_BY);
    params.not_after = date(now + LIFETIME);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let key = KeyPair::generate()?;
    let mut data = if data.is_object() { data.clone() } else { json!({}) };
    data["tls.crt"] = base64(params.self_signed(&key)?.pem());
    data["tls.key"] = base64(key.serialize_pem());
    data["hosts"] = base64(hosts.join("\n"));
    Ok(data)
}

pub fn read_bundle(bundle: &Value) -> Vec<Der> {
    Der::pem_slice_iter(&bytes(bundle)).map_while(Result::ok).collect()
}

pub fn write_bundle(certificates: &[Der]) -> Value {
    base64(certificates.iter().map(|der| pem::encode(&pem::Pem::new("CERTIFICATE", der.to_vec()))).collect())
}
