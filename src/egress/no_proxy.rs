//! Reads `no_proxy`: the hosts that wardsh reaches without the upstream proxy.

use ipnet::IpNet;

use crate::profile::Host;

/// Whether any entry of the list covers this destination.
///
/// Entries are separated by commas or white space. One is `*`, a CIDR range, an address, or a name
/// with its subdomains; the last two may have a port. As in curl, a name is not resolved to match
/// it against an address, and an entry that is none of these is ignored.
pub(super) fn covers(list: &str, host: &Host, port: u16) -> bool {
    list.split(|c: char| c == ',' || c.is_whitespace()).any(|entry| entry_covers(entry, host, port))
}

fn entry_covers(entry: &str, host: &Host, port: u16) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(range) = entry.replace(['[', ']'], "").parse::<IpNet>() {
        return matches!(host, Host::Address(address) if range.contains(address));
    }
    let Some((listed, listed_port)) = Host::with_port(entry.trim_start_matches(['*', '.'])) else {
        return false;
    };
    let is_subdomain = match (&listed, host) {
        (Host::Name(parent), Host::Name(name)) => {
            name.strip_suffix(parent).is_some_and(|head| head.ends_with('.'))
        }
        _ => false,
    };
    (listed == *host || is_subdomain) && listed_port.is_none_or(|listed_port| listed_port == port)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_covers_its_destinations_only() {
        for (list, covered, other) in [
            ("example.com", "example.com:80", "badexample.com:80"),
            ("example.com", "a.b.example.com:22", "example.com.test:80"),
            (".example.com", "example.com:80", "example.org:80"),
            ("*.example.com", "a.example.com:80", "com:80"),
            ("Example.COM.", "EXAMPLE.com.:80", "example.org:80"),
            (" a.test ,,\tb.test\r\n", "b.test:80", "c.test:80"),
            ("a.test b.test", "b.test:80", "c.test:80"),
            ("example.com:8080", "a.example.com:8080", "example.com:80"),
            (".example.com:443", "a.example.com:443", "a.example.com:80"),
            ("10.1.2.3", "10.1.2.3:80", "110.1.2.3:80"),
            ("10.1.2.3:81", "[::ffff:10.1.2.3]:81", "10.1.2.3:80"),
            ("10.0.0.0/8", "10.255.0.1:80", "11.0.0.1:80"),
            ("192.168.1.7/23", "192.168.0.1:80", "192.168.2.1:80"),
            ("0.0.0.0/0", "1.2.3.4:80", "example.com:80"),
            ("FD00::1", "[fd00:0::1]:80", "[fd00::2]:80"),
            ("[fd00::1]", "[fd00::1]:80", "[fd00::2]:80"),
            ("[fd00::1]:81", "[fd00::1]:81", "[fd00::1]:80"),
            ("fd00::/8", "[fdff::1]:80", "[fe00::1]:80"),
            ("[FD00::]/8", "[fdff::1]:80", "253.0.0.1:80"),
            ("10.0.0.0/33,.,*.,:80,2.3,a.test", "a.test:80", "10.0.2.3:80"),
        ] {
            let is_covered = |list, destination| {
                let (host, port) = Host::with_port(destination).unwrap();
                covers(list, &host, port.unwrap())
            };
            assert!(is_covered(list, covered) && !is_covered(list, other), "{list:?}");
            assert!(is_covered("a.test, *", other) && !is_covered("", other), "{other}");
        }
    }
}
