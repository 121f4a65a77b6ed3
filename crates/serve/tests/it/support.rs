//! A server on a free port, and two ways to call it.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use diptych_proptests::{copy_dir, repository_path};
use diptych_serve::{ServeOptions, ServedModel};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tempfile::TempDir;
use ureq::http::{HeaderMap, Request};

/// A tiny model with every kind of head.
pub fn heads() -> PathBuf {
    repository_path("artifacts/heads-v1")
}

/// The tiny model with only these of its heads, each under a new name.
pub fn with_heads(names: &[(&str, &str)]) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    copy_dir(&heads(), dir.path());
    std::fs::remove_dir_all(dir.path().join("heads")).unwrap();
    for (old, new) in names {
        copy_dir(&heads().join("heads").join(old), &dir.path().join("heads").join(new));
    }
    dir
}

/// Options that serve [`heads`] as `tiny`.
pub fn tiny() -> ServeOptions {
    ServeOptions::new().model(ServedModel::new(heads()).name("tiny"))
}

pub struct Running {
    pub address: SocketAddr,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Running {
    pub fn start(options: ServeOptions) -> Self {
        let server = options.load().unwrap_or_else(|error| panic!("{error}"));
        Self::with_listener(move |listener, stop| server.run(listener, stop).unwrap())
    }

    /// Lets `run` answer on a listener until its flag is set.
    pub fn with_listener(run: impl FnOnce(TcpListener, &AtomicBool) + Send + 'static) -> Self {
        let (listener, stop) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<AtomicBool>::default());
        let (address, flag) = (listener.local_addr().unwrap(), Arc::clone(&stop));
        Self { address, stop, thread: Some(std::thread::spawn(move || run(listener, &flag))) }
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &[], b"")
    }

    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.send(
            "POST",
            path,
            &[("content-type", "application/json")],
            body.to_string().as_bytes(),
        )
    }

    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        let request =
            Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build();
        let response = match method {
            "POST" => config.new_agent().run(request.body(body).unwrap()),
            _ => config.new_agent().run(request.body(()).unwrap()),
        };
        let (parts, mut body) = response.unwrap().into_parts();
        let text = body.with_config().limit(u64::MAX).read_to_string().unwrap();
        Reply { status: parts.status.as_u16(), headers: parts.headers, text }
    }

    /// A connection on which these bytes have been sent.
    pub fn open(&self, bytes: impl AsRef<[u8]>) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.write_all(bytes.as_ref()).unwrap();
        stream
    }

    /// A connection on which `body` has been posted, and whose reply is not yet read.
    pub fn begin(&self, path: &str, body: Value) -> TcpStream {
        let (body, close) = (body.to_string(), "connection: close");
        self.open(format!(
            "POST {path} HTTP/1.1\r\n{close}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        ))
    }

    /// The sum of the samples whose line in `/metrics` starts with `prefix`.
    pub fn metric(&self, prefix: &str) -> f64 {
        let text = self.get("/metrics").text;
        let samples = text.lines().filter(|line| line.starts_with(prefix));
        samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    pub fn wait_for_metric(&self, prefix: &str, value: f64) {
        wait_until(|| self.metric(prefix) == value);
    }

    pub fn ask_to_stop(&self) {
        self.stop.store(true, Ordering::Relaxed);
    }

    pub fn has_stopped(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.ask_to_stop();
        if !std::thread::panicking() {
            self.thread.take().unwrap().join().unwrap();
        }
    }
}

impl Reply {
    /// The body of a success. Numbers are read from its text, so that an f32 keeps its bits.
    #[track_caller]
    pub fn ok<T: DeserializeOwned>(&self) -> T {
        assert_eq!(self.status, 200, "{}", self.text);
        serde_json::from_str(&self.text).unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        self.ok()
    }

    #[track_caller]
    pub fn assert_refused(&self, status: u16, phrase: &str) {
        assert!(
            self.status == status && self.text.contains(phrase),
            "{} {}",
            self.status,
            self.text
        );
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}

/// A number of a reply, as the f32 that it was written from.
pub fn float(value: &Value) -> f32 {
    value.to_string().parse().unwrap()
}

/// All that the server sends until it closes the connection.
pub fn rest_of(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

/// The limit only keeps a broken server from hanging the tests.
#[track_caller]
pub fn wait_until(has_happened: impl Fn() -> bool) {
    for _ in 0..30_000 {
        if has_happened() {
            return;
        }
        std::thread::sleep(Duration::from_millis(4));
    }
    panic!("it never happened");
}
