//! Proxies, and credentials that run out.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, thread};

use http::Method;
use rcgen::{CertifiedKey, KeyPair};
use rustls::pki_types::CertificateDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};
use tutti::client::Client;
use tutti_testbed::{Sandbox, text};

use crate::stage::{Stage, program};

type Identity = CertifiedKey<KeyPair>;

fn identity() -> Identity {
    rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap()
}

/// Reads a request, and gives its first line.
fn read_request(stream: &mut impl BufRead) -> io::Result<String> {
    let head = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head: Vec<String> = head.collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    io::copy(&mut stream.take(length.unwrap_or(0)), &mut io::sink())?;
    head.into_iter().next().ok_or(io::ErrorKind::UnexpectedEof.into())
}

/// An HTTPS server that knows these clients. `answer` gets its address and the caller's certificate.
fn serve(
    server: &Identity,
    clients: &[&Identity],
    answer: impl Fn(SocketAddr, Option<&CertificateDer>) -> (u16, Value) + Send + 'static,
) -> SocketAddr {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(clients.iter().chain([&server]).map(|known| known.cert.der().clone()));
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is what kube builds anyway")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let verifier = verifier.allow_unauthenticated().build().unwrap();
    let key = server.signing_key.serialize_der().try_into().unwrap();
    let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let config = config.with_client_cert_verifier(verifier);
    let config = Arc::new(config.with_single_cert(vec![server.cert.der().clone()], key).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
            read_request(&mut BufReader::new(&mut stream)).unwrap();
            let (status, body) = answer(address, stream.conn.peer_certificates().and_then(<[_]>::first));
            let body = body.to_string();
            let head = format!("HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: {}", body.len());
            stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
            stream.flush().unwrap();
        }
    });
    address
}

fn kubeconfig(sandbox: &Sandbox, cluster: &Value, user: Value) -> PathBuf {
    let kubeconfig = json!({
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "c",
    });
    sandbox.write("kubeconfig", kubeconfig.to_string()).unwrap()
}

#[test]
fn a_credential_plugin_is_asked_again_once_its_certificate_has_expired_or_is_refused() {
    let (sandbox, runtime) = (Sandbox::new().unwrap(), tokio::runtime::Runtime::new().unwrap());
    let [server, old, new] = [identity(), identity(), identity()];
    let valid = new.cert.der().clone();
    let address =
        serve(&server, &[&old, &new], move |_, caller| (if caller == Some(&valid) { 200 } else { 401 }, json!({})));
    let authority = sandbox.write("authority.pem", server.cert.pem()).unwrap();
    let cluster = json!({"server": format!("https://{address}"), "certificate-authority": authority});
    let version = "client.authentication.k8s.io/v1";
    let credential = |identity: &Identity, expiry: Option<&str>| {
        let (certificate, key) = (identity.cert.pem(), identity.signing_key.serialize_pem());
        let status = json!({"clientCertificateData": certificate, "clientKeyData": key, "expirationTimestamp": expiry});
        json!({"apiVersion": version, "kind": "ExecCredential", "status": status}).to_string()
    };
    for (expiry, accepted) in [(Some("2020-01-01T00:00:00Z"), [true, true]), (None, [false, true])] {
        let output = sandbox.write("credential.json", credential(&old, expiry)).unwrap();
        let plugin = json!({"apiVersion": version, "command": "cat", "args": [output], "interactiveMode": "Never"});
        let file = kubeconfig(&sandbox, &cluster, json!({"exec": plugin}));
        let client = runtime.block_on(Client::new(Some(&file))).unwrap();
        fs::write(&output, credential(&new, None)).unwrap();
        let is_accepted = || runtime.block_on(client.exchange(Method::GET, "/version", &Value::Null)).is_ok();
        assert_eq!([is_accepted(), is_accepted()], accepted, "{expiry:?}");
    }
}

#[test]
fn an_expired_oidc_token_is_refreshed() {
    let (stage, issuer) = (Stage::without_crds(), identity());
    let given: Value = serde_json::from_slice(&fs::read(stage.kubeconfig()).unwrap()).unwrap();
    let fresh = given["users"][1]["user"]["token"].clone();
    // One answer serves for discovery and for the token.
    let address = serve(&issuer, &[], move |address, _| {
        (200, json!({"token_endpoint": format!("https://{address}/token"), "id_token": fresh}))
    });
    let config = json!({
        // {"exp":1}
        "id-token": "e30.eyJleHAiOjF9.e30",
        "idp-issuer-url": format!("https://{address}"),
        "refresh-token": "refresh", "client-id": "tutti", "client-secret": "secret",
    });
    let user = json!({"auth-provider": {"name": "oidc", "config": config}});
    let file = kubeconfig(stage.sandbox(), &given["clusters"][0]["cluster"], user);
    let trusted = stage.sandbox().write("issuer.pem", issuer.cert.pem()).unwrap();
    stage.sandbox().output(program().env("SSL_CERT_FILE", trusted).args(["queues", "--kubeconfig"]).arg(file)).unwrap();
}

/// An HTTP proxy that leads only to `server`, and the number of tunnels that it has opened.
fn tunnel_to(server: SocketAddr) -> (SocketAddr, Arc<AtomicUsize>) {
    let (listener, tunnels) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
    let (address, count) = (listener.local_addr().unwrap(), tunnels.clone());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            if read_request(&mut BufReader::new(&client)).ok() != Some(format!("CONNECT {server} HTTP/1.1")) {
                continue;
            }
            count.fetch_add(1, Ordering::SeqCst);
            let upstream = TcpStream::connect(server).unwrap();
            drop(client.write_all(b"HTTP/1.1 200 OK\r\n\r\n"));
            for (from, to) in [(&client, &upstream), (&upstream, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
    (address, tunnels)
}

#[test]
fn https_proxy_is_used_unless_no_proxy_names_the_server() {
    let stage = Stage::without_crds();
    let given: Value = serde_json::from_slice(&fs::read(stage.kubeconfig()).unwrap()).unwrap();
    let server = text(&given["clusters"][0]["cluster"]["server"]).trim_start_matches("https://").parse().unwrap();
    let (proxy, tunnels) = tunnel_to(server);
    for (no_proxy, is_used) in [("example.com,127.0.0.0/8", false), ("example.com", true)] {
        let mut command = program();
        command.env("HTTPS_PROXY", format!("http://{proxy}")).env("NO_PROXY", no_proxy);
        // The sandbox would take those variables away.
        let output = command.args(["queues", "--kubeconfig"]).arg(stage.kubeconfig()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        assert_eq!(tunnels.load(Ordering::SeqCst) > 0, is_used, "{no_proxy}");
    }
}
