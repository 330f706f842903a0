//! One STUN binding request (RFC 8489). str0m reads only ICE's own, which are signed.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use tokio::net::UdpSocket;
use tokio::time::timeout;

const COOKIE: [u8; 4] = [0x21, 0x12, 0xa4, 0x42];
const SUCCESS: [u8; 2] = [1, 1];
const XOR_MAPPED_ADDRESS: [u8; 2] = [0, 0x20];

pub(super) async fn public_address(
    socket: &UdpSocket,
    server: SocketAddr,
) -> io::Result<SocketAddr> {
    let mut request = [0; 20];
    request[1] = 1;
    request[4..8].copy_from_slice(&COOKIE);
    getrandom::fill(&mut request[8..]).map_err(|error| io::Error::other(error.to_string()))?;
    let mut response = [0; 576];
    for attempt in 0..3 {
        socket.send_to(&request, server).await?;
        let wait = Duration::from_millis(500 << attempt);
        let Ok(received) = timeout(wait, socket.recv_from(&mut response)).await else { continue };
        if let Some(address) = mapped(&response[..received?.0], &request[4..]) {
            return Ok(address);
        }
    }
    Err(io::Error::other(format!("the STUN server {server} did not answer")))
}

/// `mask` is the cookie and the transaction's id.
fn mapped(response: &[u8], mask: &[u8]) -> Option<SocketAddr> {
    let (header, mut attributes) = response.split_at_checked(20)?;
    (header[..2] == SUCCESS && header[4..] == *mask).then_some(())?;
    loop {
        let [kind @ .., high, low] = *attributes.split_off(..4)?.first_chunk::<4>()?;
        let value = attributes
            .split_off(..usize::from(u16::from_be_bytes([high, low])).next_multiple_of(4))?;
        if kind == XOR_MAPPED_ADDRESS {
            let unmask = |bytes: &[u8]| {
                bytes.iter().zip(mask).map(|(byte, mask)| byte ^ mask).collect::<Vec<_>>()
            };
            let (port, ip) = (unmask(value.get(2..4)?), unmask(&value[4..]));
            let ip = <[u8; 4]>::try_from(&*ip)
                .map(IpAddr::from)
                .or(<[u8; 16]>::try_from(&*ip).map(IpAddr::from));
            return Some(SocketAddr::new(ip.ok()?, u16::from_be_bytes([port[0], port[1]])));
        }
    }
}
