//! Postpones termination by SIGINT or SIGTERM until temporary files are removed.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

static HANDLERS: Mutex<Option<SignalHandlers>> = Mutex::new(None);

struct SignalHandlers {
    /// Whether a signal has its default effect. The first signal sets it, so a second one does.
    terminates_immediately: Arc<AtomicBool>,
    /// The number of the postponed signal, or 0.
    pending_signal: Arc<AtomicUsize>,
    guard_count: usize,
}

impl SignalHandlers {
    fn register() -> io::Result<Self> {
        let terminates_immediately = Arc::new(AtomicBool::new(true));
        let pending_signal = Arc::new(AtomicUsize::new(0));
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, Arc::clone(&terminates_immediately))?;
            flag::register_usize(signal, Arc::clone(&pending_signal), signal as usize)?;
            flag::register(signal, Arc::clone(&terminates_immediately))?;
        }
        Ok(Self { terminates_immediately, pending_signal, guard_count: 0 })
    }
}

/// While any of these guards exists, a first signal takes effect only when the last is dropped.
pub(crate) struct DeferredTermination(());

impl DeferredTermination {
    pub(crate) fn begin() -> io::Result<Self> {
        let mut registered = HANDLERS.lock().unwrap_or_else(PoisonError::into_inner);
        let handlers = match registered.take() {
            Some(handlers) => registered.insert(handlers),
            None => registered.insert(SignalHandlers::register()?),
        };
        if handlers.guard_count == 0 {
            handlers.terminates_immediately.store(false, Ordering::SeqCst);
        }
        handlers.guard_count += 1;
        Ok(Self(()))
    }
}

impl Drop for DeferredTermination {
    fn drop(&mut self) {
        let mut registered = HANDLERS.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(handlers) = registered.as_mut() else { return };
        handlers.guard_count -= 1;
        if handlers.guard_count > 0 {
            return;
        }
        handlers.terminates_immediately.store(true, Ordering::SeqCst);
        let signal = handlers.pending_signal.load(Ordering::SeqCst);
        if signal != 0 {
            // Fails only for a signal that it doesn't know.
            let _ = low_level::emulate_default_handler(signal as i32);
        }
    }
}
