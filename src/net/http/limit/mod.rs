//! Limits the concurrent requests to a server, with a semaphore that a controller resizes.

mod controller;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use reqwest::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use self::controller::LimitController;
use super::error::is_retryable_status;

/// Clones share their permits, which are granted in the order of the requests for them.
#[derive(Clone)]
pub(super) struct ConcurrencyLimit {
    semaphore: Arc<Semaphore>,
    state: Arc<Mutex<LimitState>>,
}

struct LimitState {
    controller: LimitController,
    /// The permits that exist. It exceeds the limit until enough of them have been released.
    permit_count: usize,
}

/// The right to have one request in progress.
pub(crate) struct RequestPermit {
    limit: ConcurrencyLimit,
    permit: Option<OwnedSemaphorePermit>,
}

impl ConcurrencyLimit {
    pub(super) fn new(initial_limit: usize, max_limit: usize) -> Self {
        let controller = LimitController::new(initial_limit, max_limit, Instant::now());
        let permit_count = controller.get_limit();
        Self {
            semaphore: Arc::new(Semaphore::new(permit_count)),
            state: Arc::new(Mutex::new(LimitState { controller, permit_count })),
        }
    }

    pub(super) fn get_limit(&self) -> usize {
        self.lock_state().controller.get_limit()
    }

    pub(super) fn count_permits_in_use(&self) -> usize {
        self.lock_state().permit_count.saturating_sub(self.semaphore.available_permits())
    }

    pub(super) async fn acquire_permit(&self) -> RequestPermit {
        let permit = self.semaphore.clone().acquire_owned().await;
        self.wrap_permit(permit.expect("an open semaphore"))
    }

    /// A permit that no other request is waiting for.
    pub(super) fn acquire_spare_permit(&self) -> Option<RequestPermit> {
        Some(self.wrap_permit(self.semaphore.clone().try_acquire_owned().ok()?))
    }

    pub(super) fn record_bytes(&self, byte_count: usize) {
        self.update_controller(|controller, now| controller.record_bytes(byte_count as u64, now));
    }

    pub(super) fn record_status(&self, status: StatusCode, sent_at: Instant) {
        self.update_controller(|controller, now| {
            if is_retryable_status(status) {
                controller.record_rejection(sent_at, now);
            } else {
                controller.record_response(now);
            }
        });
    }

    fn wrap_permit(&self, permit: OwnedSemaphorePermit) -> RequestPermit {
        if self.semaphore.available_permits() == 0 {
            self.lock_state().controller.record_saturation(Instant::now());
        }
        RequestPermit { limit: self.clone(), permit: Some(permit) }
    }

    fn update_controller(&self, update: impl FnOnce(&mut LimitController, Instant)) {
        let mut state = self.lock_state();
        let now = Instant::now();
        update(&mut state.controller, now);
        let limit = state.controller.get_limit();
        if limit > state.permit_count {
            self.semaphore.add_permits(limit - state.permit_count);
            state.permit_count = limit;
        } else if limit < state.permit_count {
            state.permit_count -= self.semaphore.forget_permits(state.permit_count - limit);
        }
        if self.semaphore.available_permits() == 0 {
            state.controller.record_saturation(now);
        }
    }

    fn lock_state(&self) -> MutexGuard<'_, LimitState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl RequestPermit {
    /// Before a retry, waits for another permit if the limit has dropped below those in use.
    pub(super) async fn renew_if_over_limit(&mut self) {
        self.forget_if_over_limit();
        if self.permit.is_none() {
            *self = self.limit.acquire_permit().await;
        }
    }

    fn forget_if_over_limit(&mut self) {
        let mut state = self.limit.lock_state();
        if state.permit_count > state.controller.get_limit()
            && let Some(permit) = self.permit.take()
        {
            permit.forget();
            state.permit_count -= 1;
        }
    }
}

impl Drop for RequestPermit {
    fn drop(&mut self) {
        self.forget_if_over_limit();
    }
}
