//! The bodies of requests and of replies, within their limits of size, time and memory.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Instant;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::HeaderMap;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http_body_util::BodyExt;
use hyper::body::{Frame, SizeHint};

use crate::limits::Limits;
use crate::refusal::{Cause, Dialect, Refusal, Result};

/// A request that holds no more than this is not counted, so large ones can never crowd it out.
const FREE_BYTES: usize = 64 << 10;

/// A request's share of the memory for bodies and replies. Dropping it gives that back.
pub(crate) struct Reservation {
    /// The bytes that all requests hold.
    total: Arc<AtomicUsize>,
    most: usize,
    bytes: usize,
}

impl Reservation {
    pub fn new(total: &Arc<AtomicUsize>, limits: &Limits) -> Self {
        Self { total: Arc::clone(total), most: limits.max_buffered_bytes(), bytes: 0 }
    }

    pub fn grow_to(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.bytes.max(FREE_BYTES) {
            let add = |total| Some(total + bytes - self.bytes).filter(|&total| total <= self.most);
            self.total.fetch_update(Relaxed, Relaxed, add).map_err(|_| {
                Refusal::overloaded("the server is overloaded with large bodies and replies")
            })?;
            self.bytes = bytes;
        }
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Relaxed);
    }
}

/// A reply that is handed over in pieces, as its client reads them. It keeps its memory counted until the last, and
/// fails once the client's time is up, so that reading a trickle cannot hold that memory.
pub(crate) struct Reply {
    rest: Bytes,
    deadline: Instant,
    _memory: Reservation,
}

impl Reply {
    pub fn new(bytes: Vec<u8>, mut memory: Reservation, limits: &Limits) -> Result<Self> {
        memory.grow_to(bytes.len())?;
        Ok(Self {
            rest: bytes.into(),
            deadline: Instant::now() + limits.client_timeout,
            _memory: memory,
        })
    }
}

impl HttpBody for Reply {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        Poll::Ready(match self.rest.len().min(FREE_BYTES) {
            0 => None,
            _ if Instant::now() > self.deadline => Some(Err(io::ErrorKind::TimedOut.into())),
            length => Some(Ok(Frame::data(self.rest.split_to(length)))),
        })
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.rest.len() as u64)
    }
}

/// Refuses a body whose headers say that it is not plain JSON.
pub(crate) fn check_media_type(headers: &HeaderMap, dialect: Dialect) -> Result<()> {
    if headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        return Err(Refusal::new(
            Cause::MediaType,
            "the body is compressed",
            "send it without Content-Encoding",
        ));
    }
    let Some(value) = headers.get(CONTENT_TYPE) else { return Ok(()) };
    let value = value.to_str().unwrap_or_default().to_ascii_lowercase();
    let essence = value.split(';').next().unwrap_or_default().trim();
    // `curl -d` calls every body a form, and TF Serving does not look at the type.
    if essence.ends_with("json")
        || essence == "application/x-www-form-urlencoded"
        || dialect == Dialect::TfServing
    {
        return Ok(());
    }
    let remedy = "send JSON with `Content-Type: application/json`";
    Err(Refusal::new(Cause::MediaType, "the body's content type is not JSON", remedy))
}

pub(crate) async fn read(
    mut body: Body,
    limits: &Limits,
    memory: &mut Reservation,
) -> Result<String> {
    let Limits { max_body_bytes, client_timeout, .. } = *limits;
    let mut bytes = Vec::new();
    let reading = async {
        // The lower bound is what Content-Length has still to send.
        while bytes.len() as u64 + body.size_hint().lower() <= max_body_bytes as u64 {
            let Some(frame) = body.frame().await else { return Ok(()) };
            let frame = frame.map_err(|error| {
                Refusal::new(
                    Cause::Syntax,
                    format_args!("the body is incomplete: {error}"),
                    "send it again",
                )
            })?;
            bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
            memory.grow_to(bytes.len())?;
        }
        Err(Refusal::new(
            Cause::TooLarge,
            format_args!("the body is larger than {max_body_bytes} bytes"),
            "send less in each request, or raise the server's --max-body-bytes",
        ))
    };
    tokio::time::timeout(client_timeout, reading)
        .await
        .unwrap_or_else(|_| Err(too_slow("body", limits)))?;
    // Windows' tools begin a UTF-8 file with a byte order mark, which RFC 8259 lets a reader ignore.
    if bytes.starts_with("\u{feff}".as_bytes()) {
        bytes.drain(..3);
    }
    String::from_utf8(bytes).map_err(|error| {
        let problem = format!("the body is not UTF-8 at byte {}", error.utf8_error().valid_up_to());
        Refusal::new(
            Cause::Syntax,
            problem,
            "JSON is sent in the encoding UTF-8, so convert it to that",
        )
    })
}

pub(crate) fn too_slow(part: &str, limits: &Limits) -> Refusal {
    Refusal::new(
        Cause::Timeout,
        format_args!("the request's {part} did not arrive within {:?}", limits.client_timeout),
        "send it faster, or raise the server's --client-timeout",
    )
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;

    #[test]
    fn a_reply_holds_its_memory_until_it_is_read_or_its_time_is_up() {
        let (total, limits) = (Arc::default(), Limits::default());
        let reserve =
            |bytes| Reservation::new(&total, &limits).grow_to(bytes).map_err(|it| it.cause);
        let mut reply =
            Reply::new(vec![0; 1 << 20], Reservation::new(&total, &limits), &limits).unwrap();
        assert_eq!(reserve(limits.max_buffered_bytes()), Err(Cause::Overloaded));

        let next =
            |reply: &mut Reply| Pin::new(reply).poll_frame(&mut Context::from_waker(Waker::noop()));
        assert!(matches!(next(&mut reply), Poll::Ready(Some(Ok(_)))));
        reply.deadline -= 2 * limits.client_timeout;
        assert!(matches!(next(&mut reply), Poll::Ready(Some(Err(_)))));
        drop(reply);
        assert_eq!(reserve(limits.max_buffered_bytes()), Ok(()));
    }
}
