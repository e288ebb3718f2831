//! An SNTP client (RFC 4330).

use std::net::IpAddr;
use std::ops::Range;

use anyhow::{Result, ensure};
use time::macros::datetime;
use time::{Duration, OffsetDateTime};

use super::socket::connect_udp;
use crate::base::pki::generate_random_bytes;

const RETRANSMIT_INTERVAL: std::time::Duration = std::time::Duration::from_secs(1);
const NTP_EPOCH: OffsetDateTime = datetime!(1900-01-01 0:00 UTC);

const PACKET_BYTES: usize = 48;
/// No leap second warning, version 4, client mode.
const REQUEST_FLAGS: u8 = 0b00_100_011;
const LEAP_UNSYNCHRONIZED: u8 = 3;
const ORIGINATE_TIMESTAMP: Range<usize> = 24..32;
const TRANSMIT_TIMESTAMP: Range<usize> = 40..48;

/// How far this host's clock is ahead of the server's. Retransmits until the caller's timeout.
pub(crate) async fn measure_clock_offset(address: IpAddr, port: u16) -> Result<Duration> {
    let socket = connect_udp(address, port).await?;
    let mut request = [0; PACKET_BYTES];
    let mut response = [0; PACKET_BYTES];
    request[0] = REQUEST_FLAGS;
    loop {
        // The server echoes this field, which matches its response to this request.
        request[TRANSMIT_TIMESTAMP].copy_from_slice(&generate_random_bytes::<8>()?);
        let sent_at = OffsetDateTime::now_utc();
        socket.send(&request).await?;
        let received = tokio::time::timeout(RETRANSMIT_INTERVAL, socket.recv(&mut response)).await;
        let Ok(length) = received else { continue };
        ensure!(length? == PACKET_BYTES, "the response is not an NTP packet");
        if response[ORIGINATE_TIMESTAMP] != request[TRANSMIT_TIMESTAMP] {
            // A late response to a previous request. Discard the one that is still in flight too.
            tokio::time::sleep(RETRANSMIT_INTERVAL).await;
            while socket.try_recv(&mut response).is_ok() {}
            continue;
        }
        let leap_indicator = response[0] >> 6;
        let stratum = response[1];
        ensure!(
            leap_indicator != LEAP_UNSYNCHRONIZED && (1..16).contains(&stratum),
            "the server is not synchronized (stratum {stratum})"
        );
        let midpoint = sent_at + (OffsetDateTime::now_utc() - sent_at) / 2;
        let server_time = u64::from_be_bytes(response[TRANSMIT_TIMESTAMP].try_into()?);
        return Ok(subtract_timestamp(midpoint, server_time));
    }
}

/// NTP's seconds wrap in 2036, so `timestamp` is taken to be in the era nearest to `local_time`.
fn subtract_timestamp(local_time: OffsetDateTime, timestamp: u64) -> Duration {
    let local = (((local_time - NTP_EPOCH).whole_nanoseconds() << 32) / 1_000_000_000) as u64;
    Duration::seconds_f64(local.wrapping_sub(timestamp).cast_signed() as f64 / (1u64 << 32) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subtracts_timestamps_across_the_2036_rollover() {
        let rollover = datetime!(2036-02-07 6:28:16 UTC);
        let offset = subtract_timestamp(rollover - Duration::seconds(5), 10 << 32);
        assert_eq!(offset, Duration::seconds(-15));
        let offset = subtract_timestamp(rollover + Duration::MINUTE, 0u64.wrapping_sub(1 << 31));
        assert_eq!(offset.whole_milliseconds(), 60_500);
    }
}
