//! The cheapest way to write to the API server, for benchmarks in which the client must not be the limit.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::Api;
use crate::api::{JSON, MERGE_PATCH, crypto_provider};
use crate::wait::PATIENCE;

/// The answer is not read, so it is asked for in the form that costs the API server least.
const ACCEPT: &str = "application/vnd.kubernetes.protobuf, application/json";

/// One HTTP/1.1 connection of the administrator's, on which a request is a single system call.
pub struct Connection {
    stream: BufReader<StreamOwned<ClientConnection, TcpStream>>,
    headers: String,
}

impl Connection {
    pub fn open(api: &Api) -> Result<Self> {
        let address: SocketAddr = api.server.trim_start_matches("https://").parse()?;
        let mut roots = RootCertStore::empty();
        roots.add(api.certificate_der.to_vec().into())?;
        let config = ClientConfig::builder_with_provider(crypto_provider()).with_safe_default_protocol_versions()?;
        let config = Arc::new(config.with_root_certificates(roots).with_no_client_auth());
        let (mut tls, mut socket) = (ClientConnection::new(config, address.ip().into())?, TcpStream::connect(address)?);
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        tls.complete_io(&mut socket)?;
        let headers = format!("host: {address}\r\nauthorization: {}\r\naccept: {ACCEPT}\r\n", api.authorization);
        Ok(Self { stream: BufReader::new(StreamOwned::new(tls, socket)), headers })
    }

    /// Sends JSON, which for a `PATCH` is a merge patch. Any status but 2xx is an error.
    pub fn write(&mut self, method: &str, path: &str, body: &str) -> Result<()> {
        let (content_type, length) = (if method == "PATCH" { MERGE_PATCH } else { JSON }, body.len());
        let text = format!("content-type: {content_type}\r\ncontent-length: {length}\r\n");
        let request = format!("{method} {path} HTTP/1.1\r\n{}{text}\r\n{body}", self.headers);
        self.stream.get_mut().write_all(request.as_bytes())?;
        let (status, reply) = (self.line()?, self.rest_of_reply()?);
        ensure!(status.starts_with("HTTP/1.1 2"), "{method} {path}: {status} {}", String::from_utf8_lossy(&reply));
        Ok(())
    }

    /// Reads what follows the status line, and gives the body.
    fn rest_of_reply(&mut self) -> Result<Vec<u8>> {
        let (mut length, mut body) = (None, Vec::new());
        while let Some((name, value)) = self.line()?.split_once(": ") {
            if name.eq_ignore_ascii_case("content-length") {
                length = Some(value.parse()?);
            }
        }
        if let Some(length) = length {
            self.read(length, &mut body)?;
            return Ok(body);
        }
        loop {
            let chunk = u64::from_str_radix(&self.line()?, 16).context("a reply has neither a length nor chunks")?;
            self.read(chunk, &mut body)?;
            self.line()?;
            if chunk == 0 {
                return Ok(body);
            }
        }
    }

    fn read(&mut self, length: u64, body: &mut Vec<u8>) -> io::Result<usize> {
        self.stream.by_ref().take(length).read_to_end(body)
    }

    fn line(&mut self) -> Result<String> {
        Ok(self.stream.by_ref().lines().next().context("the API server closed the connection")??)
    }
}
