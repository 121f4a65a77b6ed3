//! What SIGINT and SIGTERM do: ask a training job to save and stop, or end any other job cleanly.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};

const SIGNALS: [i32; 2] = [SIGINT, SIGTERM];

/// From now on a signal removes half-written outputs, and then ends the process as it would have.
pub fn discard_outputs_on_signal() {
    #[cfg(unix)]
    match signal_hook::iterator::Signals::new(SIGNALS) {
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
    /// From now on a signal sets the flag. Until now it ended the process, which had nothing to save.
    pub fn listen(&self) -> io::Result<()> {
        for signal in SIGNALS {
            signal_hook::flag::register_usize(signal, Arc::clone(&self.signal), signal as usize)?;
            signal_hook::flag::register(signal, Arc::clone(&self.flag))?;
        }
        #[cfg(unix)]
        end_if_repeated()?;
        Ok(())
    }

    /// The number of the signal that came.
    pub fn signal(&self) -> u8 {
        self.signal.load(Ordering::SeqCst) as u8
    }
}

/// Ends the process at once on a second signal, for a user who will not wait for the checkpoint.
#[cfg(unix)]
fn end_if_repeated() -> io::Result<()> {
    use std::time::{Duration, Instant};

    /// `timeout` and job schedulers signal both a process and its group, so signals this close are one request.
    const ECHO: Duration = Duration::from_secs(1);

    let mut signals = signal_hook::iterator::Signals::new(SIGNALS)?;
    std::thread::spawn(move || {
        let mut signals = signals.forever();
        signals.next();
        let first = Instant::now();
        log::info!("stopping after this step to save a checkpoint; interrupt again to end at once");
        if let Some(signal) = signals.find(|_| first.elapsed() > ECHO) {
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
    Ok(())
}
