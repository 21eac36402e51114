//! A proxy in front of the real API server that makes chosen requests go wrong.
//!
//! It speaks plain HTTP on loopback and adds no credentials: a client needs the token in its kubeconfig.

mod rules;
mod wire;

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use anyhow::Result;
use serde_json::{Value, json};
use ureq::Body;
use ureq::http::{self, Response};

pub use self::rules::{Fault, Requests, Rule};
use self::wire::Request;
use crate::api::JSON;
use crate::wait::POLL_INTERVAL;
use crate::{Api, Cluster, lock};

/// Give [`Proxy::kubeconfig`] to the program under test. The kubelets and the test itself go round the proxy.
pub struct Proxy {
    address: SocketAddr,
    kubeconfig: PathBuf,
    shared: Arc<Shared>,
}

struct Shared {
    upstream: Api,
    rules: Mutex<Vec<Rule>>,
    watches: Mutex<Vec<Weak<TcpStream>>>,
    writes: Mutex<Vec<String>>,
    log: File,
    stopped: AtomicBool,
}

impl Proxy {
    pub(crate) fn start(cluster: &Cluster) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = listener.local_addr()?;
        let shared = Arc::new(Shared {
            upstream: cluster.api().clone(),
            rules: Mutex::default(),
            watches: Mutex::default(),
            writes: Mutex::default(),
            log: File::create(cluster.sandbox().new_path("proxy.log"))?,
            stopped: AtomicBool::new(false),
        });
        let server = shared.clone();
        thread::spawn(move || server.accept(&listener));
        Ok(Self { address, kubeconfig: cluster.kubeconfig_for(&format!("http://{address}")), shared })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Adds a rule. The oldest rule that picks a request decides its fate.
    pub fn inject(&self, fault: Fault, requests: Requests) -> Rule {
        let rule = Rule::new(requests, fault);
        lock(&self.shared.rules).push(rule.clone());
        rule
    }

    /// Breaks the connection of every watch that is open.
    pub fn cut_watches(&self) {
        for watch in lock(&self.shared.watches).drain(..).filter_map(|watch| watch.upgrade()) {
            let _ = watch.shutdown(Shutdown::Both);
        }
    }

    /// The method and path of every request so far but GETs, whatever became of it.
    pub fn writes(&self) -> Vec<String> {
        lock(&self.shared.writes).clone()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::SeqCst);
        self.cut_watches();
        // Wakes the listening thread, so that it sees the flag.
        let _ = TcpStream::connect(self.address);
    }
}

/// What becomes of a connection after a request.
enum Connection {
    Kept,
    Closed,
}

impl Shared {
    fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::SeqCst)
    }

    fn accept(self: Arc<Self>, listener: &TcpListener) {
        for client in listener.incoming().take_while(|_| !self.is_stopped()).flatten() {
            let server = self.clone();
            thread::spawn(move || {
                if let Err(error) = server.serve(&Arc::new(client)) {
                    server.note(&format!("a connection ended: {error:#}"));
                }
            });
        }
    }

    fn serve(&self, client: &Arc<TcpStream>) -> Result<()> {
        client.set_nodelay(true)?;
        let mut incoming = BufReader::new(&**client);
        while let Some(request) = Request::read(&mut incoming)? {
            if request.method != "GET" {
                lock(&self.writes).push(format!("{} {}", request.method, request.path()));
            }
            if let Connection::Closed = self.answer(&request, client)? {
                break;
            }
        }
        Ok(())
    }

    fn answer(&self, request: &Request, client: &Arc<TcpStream>) -> Result<Connection> {
        if self.is_stopped() {
            return Ok(Connection::Closed);
        }
        let Some(rule) = lock(&self.rules).iter().find(|rule| rule.picks(request)).cloned() else {
            return self.relay(request, client);
        };
        self.note(&format!("{} {}: {:?}", request.method, request.target, rule.fault()));
        match rule.fault() {
            Fault::Refuse(code) => reply_with(client, code, &[], &wire::failure(code)),
            Fault::Throttle => reply_with(client, 429, &[("retry-after", "1")], &wire::failure(429)),
            Fault::ThrottleFor(seconds) => {
                reply_with(client, 429, &[("retry-after", &seconds.to_string())], &wire::failure(429))
            }
            Fault::ExpireInStream => {
                reply_with(client, 200, &[], &json!({"type": "ERROR", "object": wire::failure(410)}))
            }
            Fault::Hang => {
                io::copy(&mut &**client, &mut io::sink())?;
                Ok(Connection::Closed)
            }
            Fault::Drop => Ok(Connection::Closed),
            Fault::LoseReply => self.forward(request).map(|_| Connection::Closed),
            Fault::Delay(time) => {
                thread::sleep(time);
                self.relay(request, client)
            }
            Fault::Hold => {
                while !rule.is_lifted() && !self.is_stopped() {
                    thread::sleep(POLL_INTERVAL);
                }
                self.answer(request, client)
            }
        }
    }

    fn relay(&self, request: &Request, client: &Arc<TcpStream>) -> Result<Connection> {
        if request.is_watch() {
            lock(&self.watches).push(Arc::downgrade(client));
        }
        let (head, body) = self.forward(request)?.into_parts();
        let headers = head.headers.iter().filter(|(name, _)| wire::is_passed_on(name.as_str()));
        let headers: Vec<_> = headers.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?))).collect();
        let relayed = wire::reply(&**client, head.status.as_u16(), &headers, body.into_reader());
        lock(&self.watches).retain(|watch| watch.as_ptr() != Arc::as_ptr(client));
        relayed?;
        Ok(Connection::Kept)
    }

    fn forward(&self, request: &Request) -> Result<Response<Body>> {
        let url = format!("{}{}", self.upstream.server, request.target);
        let mut forwarded = http::Request::builder().method(request.method.as_str()).uri(url);
        for (name, value) in request.headers.iter().filter(|(name, _)| wire::is_passed_on(name)) {
            forwarded = forwarded.header(name, value.as_slice());
        }
        let reply = self.upstream.agent.run(forwarded.body(request.body.as_slice())?)?;
        let sent = String::from_utf8_lossy(&request.body);
        self.note(&format!("{} {}: {} {sent}", request.method, request.target, reply.status().as_u16()));
        Ok(reply)
    }

    fn note(&self, line: &str) {
        let _ = (&self.log).write_all(format!("{:.3} {line}\n", jiff::Timestamp::now()).as_bytes());
    }
}

fn reply_with(client: &TcpStream, status: u16, headers: &[(&str, &str)], body: &Value) -> Result<Connection> {
    let headers = [&[("content-type", JSON)], headers].concat();
    wire::reply(client, status, &headers, format!("{body}\n").as_bytes())?;
    Ok(Connection::Kept)
}
