//! What a host's name or address says of where it is. An IPv6 address may have its brackets.

use std::net::IpAddr;

const LOCAL_SUFFIXES: [&str; 6] = [".localhost", ".local", ".lan", ".internal", ".home.arpa", ".ts.net"];

pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || address(host).is_some_and(|address| address.is_loopback())
}

/// Whether it is this machine or on a private network.
pub fn is_local(host: &str) -> bool {
    match address(host) {
        Some(IpAddr::V4(address)) => {
            let carrier_grade = matches!(address.octets(), [100, 64..128, ..]);
            address.is_loopback() || address.is_unspecified() || address.is_private() || carrier_grade
        }
        Some(IpAddr::V6(address)) => address.is_loopback() || address.is_unspecified() || address.is_unique_local(),
        None => !host.contains('.') || LOCAL_SUFFIXES.iter().any(|suffix| host.to_ascii_lowercase().ends_with(suffix)),
    }
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok().map(|address: IpAddr| address.to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_loopback_private_or_public() {
        for (hosts, expected) in [
            (["LocalHost", "127.0.0.2", "[::1]", "::ffff:127.0.0.1"], (true, true)),
            (["gpu-box", "10.0.0.7", "100.101.0.1", "Box.Tail1.TS.net"], (false, true)),
            (["localhost.example.com", "100.128.0.1", "[2001:db8::1]", "ts.net"], (false, false)),
        ] {
            for host in hosts {
                assert_eq!((is_loopback(host), is_local(host)), expected, "{host}");
            }
        }
    }
}
