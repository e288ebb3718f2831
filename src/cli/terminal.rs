//! Prints results to stdout, messages to stderr, secrets masked in both.

use std::fmt::Display;
use std::io::{self, Write};

use indicatif::ProgressDrawTarget;
use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::base::{progress, secret};

/// Prints the library's status messages on stderr. Those of dependencies are dropped.
struct StatusLogger;

impl Log for StatusLogger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let prefix = if record.level() <= Level::Warn { "warning: " } else { "" };
        progress::suspend_bars(|| print_status(format_args!("{prefix}{}", record.args())));
    }

    fn flush(&self) {}
}

/// Connects the library's status messages and progress bars to stderr.
pub(crate) fn attach_stderr() {
    if log::set_logger(&StatusLogger).is_ok() {
        log::set_max_level(LevelFilter::Info);
    }
    progress::set_draw_target(ProgressDrawTarget::stderr());
}

/// Prints a line of progress or advice on stderr.
pub(crate) fn print_status(message: impl Display) {
    // If stderr is closed, the failure cannot be reported.
    let _ = writeln!(anstream::stderr(), "{}", secret::mask_secrets(&message.to_string()));
}

/// Prints a result on stdout. A closed pipe is an error that ends the program quietly.
pub(crate) fn print_result(result: impl Display) -> io::Result<()> {
    writeln!(anstream::stdout(), "{}", secret::mask_secrets(&result.to_string()))
}

/// Writes data for another program to stdout, unchanged.
pub(crate) fn write_raw_output(data: impl AsRef<[u8]>) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(data.as_ref())?;
    stdout.flush()
}

/// Prints `question` and reads the answer from stdin. Anything but `y` or `yes` declines.
pub(crate) fn ask_confirmation(question: &str) -> io::Result<bool> {
    print_status(format_args!("{question} [y/N]"));
    let mut response = String::new();
    io::stdin().read_line(&mut response)?;
    Ok(["y", "yes"].contains(&response.trim().to_lowercase().as_str()))
}
