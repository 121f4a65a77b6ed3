//! Standard error: notices, warnings and progress.

use std::io::{IsTerminal, Write};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use diptych::output::escape_control_characters;
use diptych::serve::REQUEST_LOG_TARGET;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::server_log;

/// How often a long job reports to a log file, where a bar cannot be drawn.
const LOG_INTERVAL: Duration = Duration::from_secs(30);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

pub fn init(quiet: bool, verbose: bool) {
    LazyLock::force(&START);
    if log::set_logger(&Logger).is_ok() {
        log::set_max_level(match (quiet, verbose) {
            (true, _) => LevelFilter::Warn,
            (false, false) => LevelFilter::Info,
            (false, true) => LevelFilter::Debug,
        });
    }
}

/// Writes a message above any progress bar. If standard error is closed there is nobody to tell.
pub fn print(message: &str) {
    let message = escape_control_characters(message);
    if server_log::try_push(&message) {
        return;
    }
    let write = || writeln!(std::io::stderr(), "{message}");
    // Suspending the bars panics once their terminal has closed, and it is then no terminal.
    let _ = if std::io::stderr().is_terminal() { BARS.suspend(write) } else { write() };
}

struct Logger;

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("diptych")
    }

    fn log(&self, record: &Record) {
        if record.target() == REQUEST_LOG_TARGET {
            print(&record.args().to_string());
        } else if self.enabled(record.metadata()) {
            let label = match record.level() {
                Level::Error | Level::Warn => "warning".to_owned(),
                Level::Info => "note".to_owned(),
                _ => format!("debug: {:.3} s", START.elapsed().as_secs_f64()),
            };
            print(&format!("{label}: {}", record.args()));
        }
    }

    fn flush(&self) {}
}

/// Progress through a job. It leaves no trace on a terminal once dropped.
pub struct Progress {
    bar: ProgressBar,
    unit: &'static str,
    /// When progress was last logged; `None` if it is not logged.
    logged: Option<Instant>,
}

impl Progress {
    /// Progress towards `total`, if that is known, counted in `unit`.
    pub fn new(unit: &'static str, total: Option<usize>) -> Self {
        let template = match total {
            Some(_) => "{wide_bar} {human_pos}/{human_len} {msg}, {eta} left",
            None => "{spinner} {human_pos} {msg} in {elapsed}",
        };
        Self::with_template(unit, total, template)
    }

    /// Progress towards `total`, with room for the detail that [`Self::set_detailed`] adds.
    pub fn detailed(unit: &'static str, total: usize) -> Self {
        Self::with_template(unit, Some(total), "{wide_bar} {human_pos}/{human_len} {msg}{prefix}")
    }

    fn with_template(unit: &'static str, total: Option<usize>, template: &str) -> Self {
        let mut progress = Self { bar: ProgressBar::hidden(), unit, logged: None };
        if !std::io::stderr().is_terminal() {
            progress.logged = Some(Instant::now());
        } else if log::log_enabled!(Level::Info) {
            let style = ProgressStyle::with_template(template).expect("the templates are valid");
            let bar = ProgressBar::no_length().with_style(style).with_message(unit);
            progress.bar = BARS.add(bar.with_finish(ProgressFinish::AndClear));
            progress.bar.enable_steady_tick(Duration::from_millis(200));
        }
        if let Some(total) = total {
            progress.bar.set_length(total as u64);
        }
        progress
    }

    /// Adds `detail` to the bar and to the log.
    pub fn set_detailed(&mut self, done: usize, detail: &str) {
        self.bar.set_prefix(if detail.is_empty() { String::new() } else { format!(", {detail}") });
        self.set(done);
    }

    /// Forgets the speed so far, so that the time left is estimated from later progress alone.
    pub fn restart_estimate(&self) {
        self.bar.reset_eta();
    }

    pub fn set(&mut self, done: usize) {
        self.bar.set_position(done as u64);
        if let Some(logged) = self.logged.as_mut().filter(|logged| logged.elapsed() >= LOG_INTERVAL)
        {
            *logged = Instant::now();
            let total = self.bar.length().map_or(String::new(), |total| format!(" of {total}"));
            log::info!("{done}{total} {} done{}", self.unit, self.bar.prefix());
        }
    }
}
