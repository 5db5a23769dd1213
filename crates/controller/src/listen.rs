//! The addresses that the probes and the metrics are served on.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;

/// Where to serve, written as Go programs take it: `HOST:PORT`, `:PORT` for every address, or `0`
/// for nowhere. It holds the addresses to try, in order.
#[derive(Clone, Debug)]
pub struct Listen(pub(crate) Vec<SocketAddr>);

impl FromStr for Listen {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let addresses = match text.strip_prefix(':').map(str::parse::<u16>) {
            _ if matches!(text, "" | "0") => Ok(Vec::new()),
            Some(Ok(port)) => {
                Ok(vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()])
            }
            _ => text.to_socket_addrs().map(Iterator::collect),
        };
        addresses.map(Self).map_err(|error| format!("{error}; write HOST:PORT, :PORT or 0"))
    }
}
