//! Connections: accepting them, cutting off slow clients, and stopping once the requests in hand are answered.

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_io_timeout::TimeoutWriter;

use crate::access::OnLoopback;
use crate::body::too_slow;
use crate::limits::Limits;
use crate::refusal::Dialect;
use crate::route::JSON;

/// The most bytes of a request's head, and of each connection's buffer.
const BUFFER_BYTES: usize = 64 << 10;
/// How long to wait after a failure to accept, which mostly means that no file descriptor is free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// The most connections that are still taken at a stop. Linux queues no more by default.
const MOST_BACKLOG: usize = 4096;
/// At a stop, a request that is already on its way gets this long to arrive.
const GRACE: Duration = Duration::from_millis(100);

/// Serves `router` until `stop` is ready and every request in hand has its reply.
pub(crate) async fn serve(
    listener: TcpListener,
    router: Router,
    limits: Limits,
    stop: impl Future<Output = ()>,
) {
    let is_on_loopback = listener.local_addr().is_ok_and(|it| it.ip().to_canonical().is_loopback());
    let (stopping, mut stop, mut is_failing) = (watch::Sender::new(()), pin!(stop), false);
    let start = |stream, client| {
        let connection = Connection { router: router.clone(), limits, client, is_on_loopback };
        tokio::spawn(connection.serve(stream, stopping.subscribe()));
    };
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut stop => break,
        };
        let was_failing = std::mem::replace(&mut is_failing, accepted.is_err());
        match accepted {
            Ok((stream, client)) => start(stream, client),
            Err(error) => {
                if !was_failing {
                    log::warn!(
                        "new connections must wait: {error}; `ulimit -n` raises the limit on open files"
                    );
                }
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
    // The system has already accepted these, and closing the listener would reset them.
    let backlog =
        listener.into_std().into_iter().flat_map(|it| std::iter::from_fn(move || it.accept().ok()));
    for (stream, client) in backlog.take(MOST_BACKLOG) {
        if let Ok(stream) = stream.set_nonblocking(true).and_then(|()| TcpStream::from_std(stream))
        {
            start(stream, client);
        }
    }
    stopping.send_replace(());
    stopping.closed().await;
}

struct Connection {
    router: Router,
    limits: Limits,
    client: SocketAddr,
    is_on_loopback: bool,
}

impl Connection {
    /// A stop waits until `stopping` is dropped.
    async fn serve(self, stream: TcpStream, mut stopping: watch::Receiver<()>) {
        let Self { router, limits, client, is_on_loopback } = self;
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(limits.client_timeout));
        let router = TowerToHyperService::new(router);
        let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
            request.extensions_mut().insert(ConnectInfo(client));
            if is_on_loopback {
                request.extensions_mut().insert(OnLoopback);
            }
            router.call(request)
        });
        let mut connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(limits.client_timeout)
            .max_buf_size(BUFFER_BYTES)
            .serve_connection(TokioIo::new(Box::pin(stream)), service);
        let stopped = async {
            let _ = stopping.changed().await;
            tokio::time::sleep(GRACE).await;
        };
        let ended = tokio::select! {
            biased;
            ended = &mut connection => ended,
            () = stopped => {
                std::pin::Pin::new(&mut connection).graceful_shutdown();
                (&mut connection).await
            }
        };
        drop(stopping);

        let http1::Parts { io, read_buf, .. } = connection.into_parts();
        let mut stream = io.into_inner();
        match ended {
            // An idle connection times out in the same way, and is closed in silence.
            Err(error) if error.is_timeout() && !read_buf.is_empty() => {
                let _ = stream.write_all(slow_head_reply(&limits).as_bytes()).await;
            }
            Err(_) => return,
            Ok(()) => {}
        }
        // Closing with unread bytes resets the connection, and a client that is still sending its body would lose
        // the refusal. So the rest is read and thrown away.
        let _ = stream.shutdown().await;
        let mut sink = tokio::io::sink();
        let _ =
            tokio::time::timeout(limits.client_timeout, tokio::io::copy(&mut stream, &mut sink))
                .await;
    }
}

/// hyper gives no status to a client whose head is too slow.
fn slow_head_reply(limits: &Limits) -> String {
    let body = too_slow("head", limits).body(Dialect::Tei).to_string();
    let headers =
        format!("content-type: {JSON}\r\ncontent-length: {}\r\nconnection: close", body.len());
    format!("HTTP/1.1 408 Request Timeout\r\n{headers}\r\n\r\n{body}")
}
