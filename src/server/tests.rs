//! Clients that are slow, silent, many or wordy. Every server is built from these parts, with longer limits.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use http::Request;
use hyper::body::Incoming;
use rustls::ServerConfig;
use rustls::server::ResolvesServerCertUsingSni;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use super::*;
use crate::metrics::Metrics;

const BRIEF: Duration = Duration::from_millis(200);
/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);
/// More than the sockets' buffers take.
const LARGE_REPLY: usize = 64 << 20;

/// Answers `/large` at length, and else with the body. Its limits of time are brief, but for the one on the head.
struct Echo<const HEAD_MILLIS: u64>(Bodies);

impl<const HEAD_MILLIS: u64> Handler for Echo<HEAD_MILLIS> {
    const MAX_CONNECTIONS: usize = 4;
    const HANDSHAKE_WITHIN: Duration = BRIEF;
    const HEAD_WITHIN: Duration = Duration::from_millis(HEAD_MILLIS);
    const TAKEN_WITHIN: Duration = BRIEF;

    async fn respond(&self, request: Request<Incoming>, _: &Peer) -> Reply {
        if request.uri().path() == "/large" {
            return json_reply(vec![0; LARGE_REPLY]);
        }
        self.0.read(request.into_body()).await.map_or_else(Reply::from, |(body, _)| json_reply(body))
    }
}

fn echo<const HEAD_MILLIS: u64>() -> Echo<HEAD_MILLIS> {
    let mut bodies = Bodies::new(1 << 20, 1);
    bodies.arrive_within = BRIEF;
    Echo(bodies)
}

struct Site {
    address: SocketAddr,
    _server: Server,
    _runtime: Runtime,
}

impl Site {
    fn new(tls: Option<Tls>, handler: impl Handler) -> Site {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        Site { address, _server: runtime.block_on(async { Server::start(listener, tls, handler) }), _runtime: runtime }
    }

    /// The server may hang up before all is sent.
    fn send(&self, text: &str) -> TcpStream {
        let mut client = TcpStream::connect(self.address).unwrap();
        client.set_read_timeout(Some(PATIENCE)).unwrap();
        drop(client.write_all(text.as_bytes()));
        client
    }

    fn get(&self, path: &str) -> TcpStream {
        self.send(&format!("GET {path} HTTP/1.1\r\nhost: tutti\r\n\r\n"))
    }

    fn post(&self, path: &str, header: &str, body: &str) -> TcpStream {
        self.send(&format!("POST {path} HTTP/1.1\r\nhost: tutti\r\n{header}\r\n\r\n{body}"))
    }
}

#[track_caller]
fn status(client: &mut TcpStream) -> u16 {
    let mut start = *b"HTTP/1.1 000";
    client.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start[9..]).parse().unwrap()
}

#[track_caller]
fn is_closed(mut client: TcpStream) {
    let end = client.read_to_end(&mut Vec::new());
    assert!(end.as_ref().map_or_else(|error| error.kind() == ErrorKind::ConnectionReset, |_| true), "{end:?}");
}

/// Sends a byte now and then, until the server has hung up.
#[track_caller]
fn is_dropped_while_dripping(mut client: TcpStream) {
    let pause = BRIEF / 10;
    let mut drops = 0..PATIENCE.as_millis() / pause.as_millis();
    assert!(drops.any(|_| {
        sleep(pause);
        client.write_all(b"x").is_err()
    }));
}

fn health(metrics: &Metrics) -> Health {
    Health::new(Readiness::default(), Readiness::default(), metrics.clone())
}

#[test]
fn a_silent_or_dripping_client_is_dropped() {
    let site = Site::new(None, echo::<200>());
    is_closed(site.send(""));
    is_closed(site.get("/"));
    is_dropped_while_dripping(site.send("GET / HTTP/1.1\r\nslow: "));
}

#[test]
fn a_handshake_that_stalls_is_dropped() {
    let config = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().unwrap();
    let config = Arc::new(config.with_no_client_auth().with_cert_resolver(Arc::new(ResolvesServerCertUsingSni::new())));
    let site = Site::new(Some(Box::new(move || config.clone())), echo::<600_000>());
    is_closed(site.send(""));
    // The head of a record of 16,000 bytes.
    is_dropped_while_dripping(site.send("\x16\x03\x01\x3e\x7f"));
}

#[test]
fn a_body_that_is_late_or_large_is_refused_and_so_is_a_large_head() {
    let site = Site::new(None, echo::<600_000>());
    assert_eq!(status(&mut site.post("/", "content-length: 9", "{")), 408);
    is_dropped_while_dripping(site.post("/", "content-length: 100000", ""));
    assert_eq!(status(&mut site.post("/", "content-length: 1048577", "")), 413);
    assert_eq!(status(&mut site.send(&format!("GET / HTTP/1.1\r\nwordy: {}", "x".repeat((64 << 10) - 23)))), 431);

    let site = Site::new(None, Echo::<600_000>(Bodies::new(1 << 20, 1)));
    let chunked = |size: usize| format!("{size:x}\r\n{}\r\n0\r\n\r\n", "x".repeat(size));
    assert_eq!(status(&mut site.post("/", "transfer-encoding: chunked", &chunked((1 << 20) + 1))), 413);
    assert_eq!(status(&mut site.post("/", "transfer-encoding: chunked", &chunked(1 << 20))), 200);
}

#[test]
fn a_client_that_takes_its_reply_slowly_is_dropped() {
    let site = Site::new(None, echo::<600_000>());
    let (mut client, mut taken) = (site.get("/large"), 0);
    let mut sip = vec![0; 256 << 10];
    while let Ok(count @ 1..) = client.read(&mut sip) {
        taken += count;
        sleep(BRIEF / 20);
    }
    assert!(taken > 0 && taken < LARGE_REPLY, "{taken}");
}

#[test]
fn silent_clients_make_way_for_a_scrape_and_leave_a_working_one_alone() {
    let site = Site::new(None, health(&Metrics::default()));
    let mut prober = site.get("/healthz");
    assert_eq!(status(&mut prober), 200);
    let mut silent: Vec<_> = (0..Health::MAX_CONNECTIONS).map(|_| site.send("")).collect();
    assert_eq!(status(&mut site.get("/metrics")), 200);
    silent.drain(..2).for_each(is_closed);
    prober.write_all(b"GET /readyz HTTP/1.1\r\nhost: tutti\r\nconnection: close\r\n\r\n").unwrap();
    let mut rest = String::new();
    prober.read_to_string(&mut rest).unwrap();
    assert!(rest.contains("HTTP/1.1 503"), "{rest}");
}

#[test]
fn the_health_routes_wait_for_no_body() {
    let site = Site::new(None, health(&Metrics::default()));
    let mut client = site.post("/metrics", "content-length: 1000000000", "{");
    assert_eq!(status(&mut client), 405);
    is_closed(client);
    assert_eq!(status(&mut site.get("/metrics/more")), 404);
}

#[test]
fn a_loop_that_stands_still_fails_healthz_and_can_still_be_scraped() {
    let metrics = Metrics::default();
    let mut health = health(&metrics);
    health.stuck_after = BRIEF;
    let site = Site::new(None, health);
    sleep(BRIEF * 2);
    assert_eq!([status(&mut site.get("/healthz")), status(&mut site.get("/metrics"))], [503, 200]);
    assert!((0..100).any(|_| {
        metrics.heartbeat().beat();
        status(&mut site.get("/healthz")) == 200
    }));
}
