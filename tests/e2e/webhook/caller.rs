//! Calls one replica directly, as an API server would that has yet to connect to it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use tutti_testbed::Port;

pub type Der = CertificateDer<'static>;

pub struct Caller(StreamOwned<ClientConnection, TcpStream>);

impl Caller {
    pub fn connect(port: &Port, host: &'static str, trusted: &[Der]) -> Caller {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.to_vec());
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is what kube builds anyway")]
        let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
        let tls = ClientConnection::new(Arc::new(config.with_no_client_auth()), host.try_into().unwrap()).unwrap();
        let socket = TcpStream::connect(port.address()).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Caller(StreamOwned::new(tls, socket))
    }

    /// Sends the head of a request that announces `length` bytes, and then `body`.
    #[track_caller]
    pub fn send(mut self, method: &str, length: usize, body: &str) -> Caller {
        let request = format!("{method} / HTTP/1.1\r\nhost: tutti\r\ncontent-length: {length}\r\n\r\n{body}");
        self.0.write_all(request.as_bytes()).and_then(|()| self.0.flush()).unwrap();
        self
    }

    #[track_caller]
    pub fn post(self, body: &str) -> Caller {
        self.send("POST", body.len(), body)
    }

    #[track_caller]
    pub fn status(&mut self) -> u16 {
        let mut start = *b"HTTP/1.1 000";
        self.0.read_exact(&mut start).unwrap();
        String::from_utf8_lossy(&start[9..]).parse().unwrap()
    }

    pub fn certificate(&self) -> Der {
        self.0.conn.peer_certificates().unwrap()[0].clone()
    }
}
