//! The progress and totals of a transfer.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use futures_util::{StreamExt, TryStreamExt};
use indicatif::{DecimalBytes, ProgressBar, ProgressFinish, ProgressStyle};

use crate::base::format::format_count;
use crate::base::progress;
use crate::net::http::ByteStream;

const LOG_INTERVAL_SECONDS: u64 = 30;

/// Shows a bar on a terminal and logs lines otherwise. Counts the blobs that were transferred.
#[derive(Clone)]
pub(crate) struct TransferProgress {
    bar: ProgressBar,
    counters: Arc<TransferCounters>,
}

#[derive(Default)]
struct TransferCounters {
    blobs: AtomicUsize,
    bytes: AtomicU64,
    logged_intervals: AtomicU64,
}

impl TransferProgress {
    pub(crate) fn new(action: &'static str, bytes: u64) -> Self {
        let template = "{msg} {wide_bar} {decimal_bytes}/{decimal_total_bytes} {eta}";
        let style = ProgressStyle::with_template(template).expect("a valid template");
        let bar =
            progress::register_bar(ProgressBar::new(bytes).with_style(style).with_message(action));
        Self { bar: bar.with_finish(ProgressFinish::AndClear), counters: Arc::default() }
    }

    pub(crate) fn track_stream(&self, chunks: ByteStream) -> ByteStream {
        let progress = self.clone();
        chunks.inspect_ok(move |chunk| progress.add_transferred_bytes(chunk.len() as u64)).boxed()
    }

    pub(crate) fn add_transferred_bytes(&self, bytes: u64) {
        let Self { bar, counters } = self;
        bar.inc(bytes);
        let interval_count = bar.elapsed().as_secs() / LOG_INTERVAL_SECONDS;
        if counters.logged_intervals.fetch_max(interval_count, Relaxed) < interval_count
            && progress::is_hidden()
        {
            let [transferred, total] =
                [bar.position(), bar.length().unwrap_or_default()].map(DecimalBytes);
            log::info!("{}: {transferred} of {total}", bar.message());
        }
    }

    /// Subtracts bytes that don't need to be transferred from the total.
    pub(crate) fn skip_bytes(&self, bytes: u64) {
        self.bar.dec_length(bytes);
    }

    pub(crate) fn count_blob(&self, bytes: u64) {
        self.counters.blobs.fetch_add(1, Relaxed);
        self.counters.bytes.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn finish_transfer(&self) -> TransferTotals {
        self.bar.finish_and_clear();
        TransferTotals {
            blobs: self.counters.blobs.load(Relaxed),
            bytes: self.counters.bytes.load(Relaxed),
        }
    }
}

pub(crate) struct TransferTotals {
    blobs: usize,
    bytes: u64,
}

impl fmt::Display for TransferTotals {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}, {}", format_count(self.blobs, "blob"), DecimalBytes(self.bytes))
    }
}
