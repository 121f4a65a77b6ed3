//! Standard error, once a server is ready. A thread writes it, so that a full pipe or a slow disk stalls no request.

use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

/// With this many lines waiting, further ones are counted and dropped.
const MOST_WAITING: usize = 16_384;
/// Lines gather for this long, so that a busy server does not pay for a write and a wake-up with each.
const GATHERING: Duration = Duration::from_millis(20);

static UNWRITTEN: AtomicUsize = AtomicUsize::new(0);
static DROPPED: AtomicUsize = AtomicUsize::new(0);

static LINES: OnceLock<SyncSender<String>> = OnceLock::new();

pub fn start() {
    let (sender, receiver) = sync_channel(MOST_WAITING);
    std::thread::spawn(move || write_all(&receiver));
    LINES.get_or_init(|| sender);
}

/// Queues a line, unless [`start`] was never called.
pub fn try_push(line: &str) -> bool {
    let Some(lines) = LINES.get() else { return false };
    UNWRITTEN.fetch_add(1, Relaxed);
    if lines.try_send(line.to_owned()).is_err() {
        UNWRITTEN.fetch_sub(1, Relaxed);
        DROPPED.fetch_add(1, Relaxed);
    }
    true
}

/// Waits, for at most a second, until the lines so far are written.
pub fn flush() {
    let started = Instant::now();
    while UNWRITTEN.load(Relaxed) > 0 && started.elapsed() < Duration::from_secs(1) {
        std::thread::sleep(GATHERING / 4);
    }
}

fn write_all(receiver: &Receiver<String>) {
    while let Ok(first) = receiver.recv() {
        std::thread::sleep(GATHERING);
        let lines =
            Vec::from_iter([first].into_iter().chain(receiver.try_iter().take(MOST_WAITING)));
        let mut text = lines.join("\n") + "\n";
        if let dropped @ 1.. = DROPPED.swap(0, Relaxed) {
            text += &format!(
                "warning: {dropped} lines were dropped, since the log could not keep up\n"
            );
        }
        let _ = std::io::stderr().write_all(text.as_bytes());
        UNWRITTEN.fetch_sub(lines.len(), Relaxed);
    }
}
