//! The certificate and the tokens of one cluster.

use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use serde_json::json;

use crate::{Sandbox, hex};

/// Every kubeconfig has this context beside the administrator's, once Tutti has an account.
pub(crate) const TUTTIS_CONTEXT: &str = "tutti";

pub(crate) struct Credentials {
    pub(crate) certificate_der: Vec<u8>,
    pub(crate) certificate_file: PathBuf,
    pub(crate) key_file: PathBuf,
    pub(crate) token: String,
    pub(crate) token_file: PathBuf,
    pub(crate) tuttis_token: Option<String>,
}

impl Credentials {
    pub(crate) fn generate(sandbox: &Sandbox, server: IpAddr) -> Result<Self> {
        let issued = rcgen::generate_simple_self_signed([server.to_string()])?;
        let random = ring::rand::generate::<[u8; 16]>(&ring::rand::SystemRandom::new());
        let token = hex(&random.map_err(|_| anyhow!("the system gives no random numbers"))?.expose());
        Ok(Self {
            certificate_der: issued.cert.der().to_vec(),
            certificate_file: sandbox.write("server.crt", issued.cert.pem())?,
            key_file: sandbox.write("server.key", issued.signing_key.serialize_pem())?,
            token_file: sandbox.write("tokens.csv", format!("{token},admin,admin,system:masters\n"))?,
            token,
            tuttis_token: None,
        })
    }

    pub(crate) fn write_kubeconfig(&self, sandbox: &Sandbox, server: &str) -> Result<PathBuf> {
        let authority = &self.certificate_file;
        let tuttis = self.tuttis_token.as_ref().map(|token| (TUTTIS_CONTEXT, token));
        let entries = |(name, token)| {
            let context = json!({"name": name, "context": {"cluster": "testbed", "user": name}});
            (json!({"name": name, "user": {"token": token}}), context)
        };
        let (users, contexts): (Vec<_>, Vec<_>) =
            [("admin", &self.token)].into_iter().chain(tuttis).map(entries).unzip();
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "testbed", "cluster": {"server": server, "certificate-authority": authority}}],
            "users": users,
            "contexts": contexts,
            "current-context": "admin",
        });
        sandbox.write("kubeconfig", kubeconfig.to_string())
    }
}
