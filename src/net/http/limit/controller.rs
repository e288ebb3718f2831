//! Chooses the number of concurrent requests from the measured throughput.
//!
//! The limit doubles while that raises the throughput, and returns to its previous value when it
//! doesn't. It halves when the server reports overload, and then grows only in small steps.

use std::time::{Duration, Instant};

/// A sample ends when each connection has had one response on average, within these bounds.
const MIN_SAMPLE_TIME: Duration = Duration::from_millis(100);
const MAX_SAMPLE_TIME: Duration = Duration::from_millis(500);
/// The work that a response counts as, so that latency-bound small requests are measured too.
const RESPONSE_WEIGHT_BYTES: u64 = 256 << 10;
/// The share of the proportional gain in throughput that justifies a higher limit.
const MIN_GAIN_SHARE: f64 = 0.15;
/// New connections need time to reach their rate, so a probe has several samples to show a gain.
const MAX_PROBE_SAMPLES: u32 = 3;
const MIN_PROBE_INTERVAL: Duration = Duration::from_secs(1);
const MAX_PROBE_INTERVAL: Duration = Duration::from_secs(16);
/// Overload is at least this many rejections, and one for each `RESPONSES_PER_REJECTION`. Fewer
/// are the sporadic errors of any large service.
const MIN_REJECTIONS: usize = 2;
const RESPONSES_PER_REJECTION: usize = 10;
/// How long rejections and responses are counted together.
const REJECTION_WINDOW: Duration = Duration::from_secs(5);

pub(super) struct LimitController {
    limit: usize,
    /// Up to this limit, growth needs no gain in throughput.
    initial_limit: usize,
    max_limit: usize,
    /// `None` until all permits are in use, since only then does the limit bound the throughput.
    sample: Option<Sample>,
    probe: Option<Probe>,
    next_probe_at: Instant,
    probe_interval: Duration,
    rejections: RejectionWindow,
    last_decrease_at: Option<Instant>,
}

struct Sample {
    started_at: Instant,
    work_bytes: u64,
    response_count: usize,
}

/// A raised limit that has yet to show a gain.
struct Probe {
    previous_limit: usize,
    previous_throughput: f64,
    sample_count: u32,
}

struct RejectionWindow {
    started_at: Instant,
    rejection_count: usize,
    response_count: usize,
}

impl LimitController {
    pub(super) fn new(initial_limit: usize, max_limit: usize, now: Instant) -> Self {
        let initial_limit = initial_limit.min(max_limit);
        Self {
            limit: initial_limit,
            initial_limit,
            max_limit,
            sample: None,
            probe: None,
            next_probe_at: now,
            probe_interval: MIN_PROBE_INTERVAL,
            rejections: RejectionWindow::new(now),
            last_decrease_at: None,
        }
    }

    pub(super) fn get_limit(&self) -> usize {
        self.limit
    }

    /// Records that all permits are in use.
    pub(super) fn record_saturation(&mut self, now: Instant) {
        self.sample.get_or_insert(Sample { started_at: now, work_bytes: 0, response_count: 0 });
    }

    pub(super) fn record_bytes(&mut self, byte_count: u64, now: Instant) {
        let Some(sample) = &mut self.sample else { return };
        sample.work_bytes += byte_count;
        let elapsed = now - sample.started_at;
        let has_enough_responses = sample.response_count >= self.limit;
        if elapsed >= if has_enough_responses { MIN_SAMPLE_TIME } else { MAX_SAMPLE_TIME } {
            let throughput = sample.work_bytes as f64 / elapsed.as_secs_f64();
            self.sample = None;
            self.evaluate_sample(throughput, now);
        }
    }

    pub(super) fn record_response(&mut self, now: Instant) {
        self.rejections.restart_if_expired(now);
        self.rejections.response_count += 1;
        if let Some(sample) = &mut self.sample {
            sample.response_count += 1;
        }
        self.record_bytes(RESPONSE_WEIGHT_BYTES, now);
    }

    /// Records HTTP 429 or 5xx for a request that was sent at `sent_at`.
    pub(super) fn record_rejection(&mut self, sent_at: Instant, now: Instant) {
        // Such a request says nothing about the current limit.
        if self.last_decrease_at.is_some_and(|decreased_at| sent_at < decreased_at) {
            return;
        }
        self.rejections.restart_if_expired(now);
        self.rejections.rejection_count += 1;
        let RejectionWindow { rejection_count, response_count, .. } = self.rejections;
        if rejection_count >= MIN_REJECTIONS.max(response_count / RESPONSES_PER_REJECTION) {
            self.limit = self.limit.div_ceil(2);
            self.sample = None;
            self.probe = None;
            self.rejections = RejectionWindow::new(now);
            self.last_decrease_at = Some(now);
            self.next_probe_at = now + 2 * MIN_PROBE_INTERVAL;
        }
    }

    fn evaluate_sample(&mut self, throughput: f64, now: Instant) {
        if let Some(mut probe) = self.probe.take() {
            let proportional_gain = self.limit as f64 / probe.previous_limit as f64 - 1.0;
            let gain = throughput / probe.previous_throughput - 1.0;
            if gain < proportional_gain * MIN_GAIN_SHARE {
                probe.sample_count += 1;
                if probe.sample_count < MAX_PROBE_SAMPLES {
                    self.probe = Some(probe);
                } else {
                    self.limit = probe.previous_limit;
                    self.next_probe_at = now + self.probe_interval;
                    self.probe_interval = (2 * self.probe_interval).min(MAX_PROBE_INTERVAL);
                }
                return;
            }
            self.probe_interval = MIN_PROBE_INTERVAL;
        }
        if now >= self.next_probe_at && self.limit < self.max_limit {
            self.raise_limit(throughput, now);
        }
    }

    fn raise_limit(&mut self, throughput: f64, now: Instant) {
        let previous_limit = self.limit;
        let mut step = previous_limit;
        if self.last_decrease_at.is_some() {
            step = previous_limit.div_ceil(4);
            self.next_probe_at = now + MIN_PROBE_INTERVAL;
        }
        self.limit = (previous_limit + step).min(self.max_limit);
        if self.limit > self.initial_limit {
            self.probe =
                Some(Probe { previous_limit, previous_throughput: throughput, sample_count: 0 });
        }
    }
}

impl RejectionWindow {
    fn new(now: Instant) -> Self {
        Self { started_at: now, rejection_count: 0, response_count: 0 }
    }

    fn restart_if_expired(&mut self, now: Instant) {
        if now - self.started_at >= REJECTION_WINDOW {
            *self = Self::new(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The limit after each tenth of a second, while each connection transfers up to 3 MB/s.
    fn simulate_link(
        controller: &mut LimitController,
        start: Instant,
        link_bytes_per_second: u64,
    ) -> Vec<usize> {
        let mut limits = Vec::new();
        for step in 0..600 {
            let now = start + Duration::from_millis(100 * step);
            controller.record_saturation(now);
            let rate = link_bytes_per_second.min(3_000_000 * controller.get_limit() as u64);
            controller.record_bytes(rate / 10, now + Duration::from_millis(100));
            limits.push(controller.get_limit());
        }
        limits
    }

    #[test]
    fn grows_to_the_maximum_while_connections_are_the_bottleneck() {
        let start = Instant::now();
        let limits = simulate_link(&mut LimitController::new(16, 64, start), start, u64::MAX);
        assert!(limits[10..].iter().all(|&limit| limit == 64), "{limits:?}");
    }

    #[test]
    fn stays_near_the_lowest_limit_that_fills_the_link() {
        for (link_bytes_per_second, expected) in [(10_000_000, 16), (90_000_000, 32)] {
            let start = Instant::now();
            let controller = &mut LimitController::new(16, 64, start);
            let limits = simulate_link(controller, start, link_bytes_per_second);
            let expected_count = limits.iter().filter(|&&limit| limit == expected).count();
            assert!(expected_count > limits.len() * 3 / 4, "{limits:?}");
        }
    }

    #[test]
    fn halves_once_for_concurrent_rejections_and_recovers_slowly() {
        let start = Instant::now();
        let mut controller = LimitController::new(16, 64, start);
        for _ in 0..16 {
            controller.record_rejection(start, start + Duration::from_millis(1));
        }
        assert_eq!(controller.get_limit(), 8);
        let limits = simulate_link(&mut controller, start + Duration::from_millis(1), u64::MAX);
        assert!(limits[30] < 16 && limits[599] == 64, "{limits:?}");
    }

    #[test]
    fn ignores_sporadic_rejections() {
        let start = Instant::now();
        let mut controller = LimitController::new(16, 64, start);
        for index in 0..5000 {
            let now = start + Duration::from_millis(10 * index);
            match index % 50 {
                0 => controller.record_rejection(now, now),
                _ => controller.record_response(now),
            }
        }
        assert_eq!(controller.get_limit(), 16);
    }
}
