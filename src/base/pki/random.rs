//! Secure random bytes.

use anyhow::Context;

/// Bytes from the kernel's secure generator. aws-lc's own takes tens of milliseconds to start.
pub(crate) fn generate_random_bytes<const N: usize>() -> anyhow::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).context("reading random bytes from the kernel")?;
    Ok(bytes)
}
