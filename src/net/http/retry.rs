//! Retries after transient errors, with exponential backoff and `Retry-After`.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Error, Result};
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use reqwest::StatusCode;
use tokio::time::{Instant, sleep, sleep_until};

use super::error::RequestError;
use super::limit::RequestPermit;

const MIN_BACKOFF: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(20);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);
/// A rate limiter may reject one of many concurrent requests several times in a row.
const RATE_LIMIT_RETRY_FACTOR: u32 = 4;

/// The time before which no request is sent. One `Retry-After` delays all requests of a client,
/// because the server would reject them too.
#[derive(Clone)]
pub(super) struct RateLimit(Arc<Mutex<Instant>>);

impl RateLimit {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }

    pub(crate) async fn wait_until_lifted(&self) {
        let resume_at = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if resume_at > Instant::now() {
            sleep_until(resume_at).await;
        }
    }

    fn delay_requests(&self, delay: Duration) {
        let mut resume_at = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *resume_at = (*resume_at).max(Instant::now() + delay.min(MAX_RETRY_AFTER));
    }
}

/// The retries of one operation.
pub(crate) struct RetryState {
    max_retries: u32,
    retry_count: u32,
    backoff: ExponentialBackoff,
    rate_limit: RateLimit,
}

impl RetryState {
    pub(super) fn new(max_retries: u32, rate_limit: RateLimit) -> Self {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(MIN_BACKOFF)
            .with_max_delay(MAX_BACKOFF)
            .with_jitter()
            .without_max_times()
            .build();
        Self { max_retries, retry_count: 0, backoff, rate_limit }
    }

    /// Sleeps before the next attempt. Returns `error` if it is permanent or no retry is left.
    pub(crate) async fn wait_before_retry(&mut self, mut error: Error) -> Result<()> {
        let request_error = error.downcast_mut::<RequestError>();
        let Some(request_error) = request_error.filter(|error| error.is_transient) else {
            return Err(error);
        };
        if self.retry_count >= self.get_retry_limit(request_error) {
            // Otherwise an enclosing retry loop would repeat all of these attempts.
            request_error.is_transient = false;
            return Err(match self.retry_count {
                0 => error,
                count => error.context(format!("request failed after {} attempts", count + 1)),
            });
        }
        if let Some(delay) = request_error.retry_after {
            self.rate_limit.delay_requests(delay);
        }
        sleep(self.backoff.next().unwrap_or(MAX_BACKOFF)).await;
        self.retry_count += 1;
        Ok(())
    }

    /// As [`Self::wait_before_retry`]. The permit is kept, so that the pause reduces the load.
    pub(crate) async fn wait_with_permit(
        &mut self,
        error: Error,
        permit: &mut RequestPermit,
    ) -> Result<()> {
        self.wait_before_retry(error).await?;
        permit.renew_if_over_limit().await;
        Ok(())
    }

    fn get_retry_limit(&self, error: &RequestError) -> u32 {
        match error.status {
            Some(StatusCode::TOO_MANY_REQUESTS) => {
                self.max_retries.saturating_mul(RATE_LIMIT_RETRY_FACTOR)
            }
            _ => self.max_retries,
        }
    }
}
