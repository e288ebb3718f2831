//! Shows what is being fetched: a progress bar on a terminal, and otherwise one log line.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::base::progress;

pub(crate) fn start_progress_bar(file_name: &str) -> ProgressBar {
    start_indicator(file_name, "{wide_msg} {bar:20} {bytes:>10} of {total_bytes:10} {eta:>3}")
}

/// For a transfer of unknown size.
pub(crate) fn start_spinner(file_name: &str) -> ProgressBar {
    let spinner = start_indicator(file_name, "{spinner} Fetching {msg}");
    spinner.enable_steady_tick(Duration::from_millis(200));
    spinner
}

fn start_indicator(file_name: &str, template: &str) -> ProgressBar {
    if progress::is_hidden() {
        log::info!("Fetching {file_name}");
    }
    let style = ProgressStyle::with_template(template).expect("a valid template");
    progress::register_bar(ProgressBar::no_length())
        .with_style(style)
        .with_message(file_name.to_owned())
        .with_finish(ProgressFinish::AndClear)
}
