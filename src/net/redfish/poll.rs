//! Waits for a state that a machine reaches asynchronously.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep};

use super::error::RedfishError;

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(250);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(2);

/// Polls `condition` until it is true or fails. `awaited` describes it in the timeout error.
pub(crate) async fn wait_until<F: Future<Output = Result<bool>>>(
    timeout: Duration,
    awaited: &str,
    mut condition: impl FnMut() -> F,
) -> Result<()> {
    let deadline = Instant::now() + timeout;
    let mut interval = MIN_POLL_INTERVAL;
    while !condition().await? {
        if Instant::now() >= deadline {
            return Err(RedfishError::Timeout { awaited: awaited.to_owned(), timeout }.into());
        }
        sleep(interval).await;
        interval = (interval * 2).min(MAX_POLL_INTERVAL);
    }
    Ok(())
}
