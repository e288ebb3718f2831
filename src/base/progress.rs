//! Progress bars, which stay hidden unless the command line gives them a terminal.

use std::sync::LazyLock;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget};

static DISPLAY: LazyLock<MultiProgress> =
    LazyLock::new(|| MultiProgress::with_draw_target(ProgressDrawTarget::hidden()));

pub(crate) fn set_draw_target(target: ProgressDrawTarget) {
    DISPLAY.set_draw_target(target);
}

pub(crate) fn register_bar(bar: ProgressBar) -> ProgressBar {
    DISPLAY.add(bar)
}

/// Whether bars are hidden, in which case long operations log their progress instead.
pub(crate) fn is_hidden() -> bool {
    DISPLAY.is_hidden()
}

/// Clears the bars while `write_output` runs, so that it doesn't overwrite them.
pub(crate) fn suspend_bars<T>(write_output: impl FnOnce() -> T) -> T {
    DISPLAY.suspend(write_output)
}
