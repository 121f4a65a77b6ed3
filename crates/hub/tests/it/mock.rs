//! A hub on loopback that can be told to misbehave. It speaks HTTP by hand, because server
//! libraries will not break off in the middle of a body.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use sha2::Digest;

use crate::support::Tree;

pub const REPO: &str = "org/tiny";
pub const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// What goes wrong with one download of a large file.
#[derive(Clone, Copy)]
pub enum Fault {
    HangUpHalfway,
    StallHalfway,
    FlipAByte,
    IgnoreRange,
    Status(u16),
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub headers: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct State {
    pub files: Tree,
    pub faults: VecDeque<Fault>,
    pub requests: Vec<Request>,
    /// The server to which large files are redirected, as the real hub redirects them.
    pub storage: Option<String>,
    /// Paths, with their queries, that are redirected elsewhere.
    pub redirects: BTreeMap<String, String>,
    pub required_token: Option<&'static str>,
}

pub struct Mock {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Mock {
    /// Serves `files` as [`REPO`] at `main`, `refs/pr/1` and [`COMMIT`], and under `/files/`.
    pub fn serve(files: Tree) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State { files, ..State::default() }));
        let shared = Arc::clone(&state);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = Arc::clone(&shared);
                thread::spawn(move || answer(stream, &state));
            }
        });
        Self { url, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn fail(&self, faults: impl IntoIterator<Item = Fault>) {
        self.state().faults = faults.into_iter().collect();
    }

    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state().requests)
    }

    /// The offset at which each download of a large file began, since requests were last taken.
    pub fn take_downloads(&self) -> Vec<usize> {
        let requests = self.take_requests();
        requests.iter().filter(|request| request.is_large_download()).map(Request::offset).collect()
    }
}

impl Request {
    fn read(stream: &TcpStream) -> Option<Self> {
        let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
        let first = lines.next()?;
        let mut words = first.split(' ').map(str::to_owned);
        let header =
            |line: String| line.split_once(": ").map(|(k, v)| (k.to_lowercase(), v.into()));
        let headers = lines.map_while(header).collect();
        Some(Self { method: words.next()?, path: words.next()?, headers })
    }

    fn file_name(&self) -> Option<&str> {
        let folders = ["main", "refs%2Fpr%2F1", COMMIT].map(|at| format!("/{REPO}/resolve/{at}/"));
        let mut folders = folders.iter().map(String::as_str).chain(["/files/"]);
        folders.find_map(|folder| self.path.strip_prefix(folder))
    }

    fn is_large(&self) -> bool {
        self.path.ends_with(".safetensors") || self.path.ends_with(".tar.gz")
    }

    fn is_large_download(&self) -> bool {
        self.method == "GET" && self.is_large()
    }

    fn offset(&self) -> usize {
        let parse = |range: &String| range["bytes=".len()..].trim_end_matches('-').parse().unwrap();
        self.headers.get("range").map_or(0, parse)
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    hex(&sha2::Sha256::digest(bytes))
}

pub fn git_sha1(bytes: &[u8]) -> String {
    hex(&sha1::Sha1::digest([format!("blob {}\0", bytes.len()).as_bytes(), bytes].concat()))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn answer(mut stream: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let Some(request) = Request::read(&stream) else { return Ok(()) };
    let mut state = state.lock().unwrap();
    state.requests.push(request.clone());
    let fault = if request.is_large_download() { state.faults.pop_front() } else { None };
    let (status, headers, mut body) = respond(&request, &state, fault);
    drop(state);

    let length = body.len();
    let head = format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {length}\r\n");
    write!(stream, "{head}{headers}\r\n")?;
    match fault {
        _ if request.method == "HEAD" => body.clear(),
        Some(Fault::HangUpHalfway | Fault::StallHalfway) => body.truncate(length / 2),
        Some(Fault::FlipAByte) => body[length / 2] ^= 1,
        _ => {}
    }
    stream.write_all(&body)?;
    if let Some(Fault::StallHalfway) = fault {
        stream.read_to_end(&mut Vec::new())?;
    }
    Ok(())
}

fn respond(request: &Request, state: &State, fault: Option<Fault>) -> (u16, String, Vec<u8>) {
    let empty = |status| (status, String::new(), Vec::new());
    let token = request.headers.get("authorization").and_then(|text| text.strip_prefix("Bearer "));
    if state.required_token.is_some() && state.required_token != token {
        return empty(401);
    }
    if let Some(Fault::Status(status)) = fault {
        return empty(status);
    }
    if let Some(target) = state.redirects.get(&request.path) {
        return (302, format!("location: {target}\r\n"), Vec::new());
    }
    let Some((name, file)) = request.file_name().and_then(|name| state.files.get_key_value(name))
    else {
        return empty(404);
    };
    let (size, commit) = (file.len(), format!("x-repo-commit: {COMMIT}\r\n"));
    let tag = format!("\"{}\"", if request.is_large() { sha256(file) } else { git_sha1(file) });
    if let Some(storage) = state.storage.as_ref().filter(|_| request.is_large()) {
        let linked = format!("x-linked-etag: {tag}\r\nx-linked-size: {size}\r\n");
        return (302, format!("{commit}{linked}location: {storage}/files/{name}\r\n"), Vec::new());
    }
    let headers = format!("{commit}etag: {tag}\r\n");
    let has_changed = request.headers.get("if-range").is_some_and(|known| *known != tag);
    match request.offset() {
        start if start == 0 || has_changed || matches!(fault, Some(Fault::IgnoreRange)) => {
            (200, headers, file.clone())
        }
        start if start >= size => empty(416),
        start => {
            let range = format!("content-range: bytes {start}-{}/{size}\r\n", size - 1);
            (206, headers + &range, file[start..].to_vec())
        }
    }
}
