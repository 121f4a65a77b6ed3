//! What SIGINT, SIGTERM and SIGHUP do: ask a training job or a server to stop in its own time, or end any other job cleanly.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

#[cfg(unix)]
use signal_hook::consts::SIGHUP;
use signal_hook::consts::{SIGINT, SIGTERM};

/// The signals that ask the process to end.
fn ending_signals() -> Vec<i32> {
    #[cfg(unix)]
    if !ignores_hangups() {
        return vec![SIGINT, SIGTERM, SIGHUP];
    }
    vec![SIGINT, SIGTERM]
}

/// Whether the process was started under `nohup` or the like, which a handler would undo.
#[cfg(unix)]
fn ignores_hangups() -> bool {
    use std::io::IsTerminal;

    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    match mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok()) {
        Some(ignored) => ignored >> (SIGHUP - 1) & 1 == 1,
        // Other systems do not tell, but `nohup` leaves neither output on a terminal.
        None => !io::stdout().is_terminal() && !io::stderr().is_terminal(),
    }
}

/// From now on a signal removes half-written outputs, and then ends the process as it would have.
pub fn discard_outputs_on_signal() {
    #[cfg(unix)]
    match signal_hook::iterator::Signals::new(ending_signals()) {
        Ok(mut signals) => {
            std::thread::spawn(move || {
                if let Some(signal) = signals.forever().next() {
                    diptych::output::discard_unfinished(|| {
                        let _ = signal_hook::low_level::emulate_default_handler(signal);
                    });
                }
            });
        }
        Err(cause) => log::warn!("an interrupt may leave a temporary file: {cause}"),
    }
}

#[derive(Default)]
pub struct StopRequest {
    pub flag: Arc<AtomicBool>,
    signal: Arc<AtomicUsize>,
}

impl StopRequest {
    /// From now on a signal sets the flag, and a notice says that the process stops `after` something. Until now it
    /// ended the process, which had nothing to finish.
    pub fn listen(&self, after: &'static str) -> io::Result<()> {
        for signal in ending_signals() {
            signal_hook::flag::register_usize(signal, Arc::clone(&self.signal), signal as usize)?;
            signal_hook::flag::register(signal, Arc::clone(&self.flag))?;
        }
        #[cfg(unix)]
        end_if_repeated(after)?;
        Ok(())
    }

    /// The number of the signal that came.
    pub fn signal(&self) -> u8 {
        self.signal.load(Ordering::SeqCst) as u8
    }
}

/// Ends the process at once on a second signal, for a user who will not wait.
#[cfg(unix)]
fn end_if_repeated(after: &'static str) -> io::Result<()> {
    use std::time::{Duration, Instant};

    /// `timeout` and job schedulers signal both a process and its group, so signals this close are one request.
    const ECHO: Duration = Duration::from_secs(1);

    let mut signals = signal_hook::iterator::Signals::new(ending_signals())?;
    std::thread::spawn(move || {
        let mut signals = signals.forever();
        signals.next();
        let first = Instant::now();
        log::info!("stopping after {after}; interrupt again to end at once");
        // A closing terminal and its shell each send a hangup, and neither is a user in a hurry.
        if let Some(signal) = signals.find(|&signal| signal != SIGHUP && first.elapsed() > ECHO) {
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
    Ok(())
}
