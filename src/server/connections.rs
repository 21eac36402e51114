//! Serves HTTP/1.1, with or without TLS. Each connection is a task of its own, so no client can stall another.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use http::{HeaderValue, Request, header};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::Reply;
use super::write_timeout::WriteTimeout;

const MAX_HEAD: usize = 64 << 10;
/// At the stop, a busy connection is closed with its next answer, since a request may be on its way at any other time.
const DRAIN_FOR: Duration = Duration::from_secs(1);
const FINISH_WITHIN: Duration = Duration::from_secs(5);
const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// Gives the settings for each new connection.
pub type Tls = Box<dyn Fn() -> Arc<ServerConfig> + Send + Sync>;

/// The client's certificate, if it has shown one. TLS has verified it.
pub type Peer = Option<CertificateDer<'static>>;

pub fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is what kube builds anyway")]
    Arc::new(rustls::crypto::ring::default_provider())
}

pub trait Handler: Send + Sync + 'static {
    const MAX_CONNECTIONS: usize;
    const HANDSHAKE_WITHIN: Duration = Duration::from_secs(10);
    /// It includes the idle time before a request. Go's clients close an idle connection after 90 s, and closing it
    /// first could fail a request that is on its way.
    const HEAD_WITHIN: Duration = Duration::from_secs(120);
    /// For the client to take a reply.
    const TAKEN_WITHIN: Duration = Duration::from_secs(30);

    /// It is dropped if the client hangs up.
    fn respond(&self, request: Request<Incoming>, peer: &Peer) -> impl Future<Output = Reply> + Send;
}

pub struct Server {
    task: JoinHandle<()>,
    stop: watch::Sender<bool>,
}

impl Server {
    pub fn start(listener: TcpListener, tls: Option<Tls>, handler: impl Handler) -> Server {
        let (stop, stopping) = watch::channel(false);
        let shared = Arc::new(Shared { handler, tls, stopping, requests: AtomicU64::new(1) });
        Server { task: tokio::spawn(shared.accept(listener)), stop }
    }

    /// Finishes the requests in flight.
    pub async fn stop(self) {
        self.stop.send_replace(true);
        drop(self.task.await);
    }
}

struct Shared<H> {
    handler: H,
    tls: Option<Tls>,
    stopping: watch::Receiver<bool>,
    requests: AtomicU64,
}

struct Connection {
    task: JoinHandle<()>,
    /// The number of its last request, or 0 if it has made none. It is the greatest while one is being answered.
    last_request: Arc<AtomicU64>,
}

impl<H: Handler> Shared<H> {
    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let mut open = Vec::<Connection>::new();
        let mut stopping = self.stopping.clone();
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                _ = stopping.changed() => break,
            };
            if open.len() >= open.capacity().min(H::MAX_CONNECTIONS) {
                open.retain(|connection| !connection.task.is_finished());
                open.reserve(open.len());
            }
            // Turning newcomers away would let silent clients shut the real one out.
            if open.len() >= H::MAX_CONNECTIONS
                && let Some(quietest) = (0..open.len()).min_by_key(|&at| open[at].last_request.load(Ordering::Relaxed))
            {
                open.remove(quietest).task.abort();
            }
            match accepted {
                Ok((stream, _)) => {
                    let last_request = Arc::<AtomicU64>::default();
                    open.push(Connection {
                        task: tokio::spawn(self.clone().greet(stream, last_request.clone())),
                        last_request,
                    });
                }
                Err(error) => {
                    tracing::warn!("can't accept a connection: {error}");
                    sleep(AFTER_FAILED_ACCEPT).await;
                }
            }
        }
        drop(listener);
        let finish = async {
            for connection in open {
                drop(connection.task.await);
            }
        };
        if timeout(FINISH_WITHIN, finish).await.is_err() {
            tracing::warn!("stopping with a request unfinished");
        }
    }

    async fn greet(self: Arc<Self>, stream: TcpStream, last_request: Arc<AtomicU64>) {
        drop(stream.set_nodelay(true));
        let Some(tls) = &self.tls else { return self.converse(stream, None, &last_request).await };
        match timeout(H::HANDSHAKE_WITHIN, TlsAcceptor::from(tls()).accept(stream)).await {
            Ok(Ok(stream)) => {
                let peer = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).cloned();
                self.converse(stream, peer, &last_request).await;
            }
            Ok(Err(error)) => tracing::debug!("a TLS handshake failed: {error}"),
            Err(_) => tracing::debug!("a client didn't finish its TLS handshake"),
        }
    }

    async fn converse(&self, stream: impl AsyncRead + AsyncWrite + Unpin, peer: Peer, last_request: &AtomicU64) {
        let service = service_fn(|request| async {
            last_request.store(u64::MAX, Ordering::Relaxed);
            let mut reply = self.handler.respond(request, &peer).await;
            last_request.store(self.requests.fetch_add(1, Ordering::Relaxed), Ordering::Relaxed);
            if *self.stopping.borrow() {
                reply.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(reply)
        });
        let drained = async {
            drop(self.stopping.clone().wait_for(|is_stopping| *is_stopping).await);
            sleep(DRAIN_FOR).await;
        };
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(H::HEAD_WITHIN).max_buf_size(MAX_HEAD);
        let stream = TokioIo::new(WriteTimeout::new(stream, H::TAKEN_WITHIN));
        let mut connection = std::pin::pin!(http.serve_connection(stream, service));
        let ended = tokio::select! {
            biased;
            ended = &mut connection => ended,
            () = drained => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        };
        if let Err(error) = ended {
            tracing::debug!("a connection ended: {error}");
        }
    }
}
