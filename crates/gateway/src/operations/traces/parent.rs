//! The W3C `traceparent` header.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Parent {
    pub(super) trace: u128,
    pub(super) span: u64,
    pub(super) is_sampled: bool,
}

impl Parent {
    /// An invalid header counts as none, as the standard says. A later version may have more fields.
    pub(super) fn parse(header: &str) -> Option<Self> {
        let mut fields = header.trim().split('-');
        let mut hex = |digits: usize| {
            let is_hex = |field: &&str| field.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
            u128::from_str_radix(fields.next().filter(|field| field.len() == digits).filter(is_hex)?, 16).ok()
        };
        let (version, trace, span, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
        let is_valid = version != 0xff && trace != 0 && span != 0 && (version > 0 || fields.next().is_none());
        is_valid.then_some(Self { trace, span: span as u64, is_sampled: flags & 1 == 1 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_valid_headers_are_followed() {
        let (trace, span) = (format!("{:032x}", 0xabc), format!("{:016x}", 0xdef));
        let parent = |is_sampled| Some(Parent { trace: 0xabc, span: 0xdef, is_sampled });
        for (header, expected) in [
            (format!("00-{trace}-{span}-01"), parent(true)),
            (format!("00-{trace}-{span}-02"), parent(false)),
            (format!("01-{trace}-{span}-03-more"), parent(true)),
            (format!("00-{trace}-{span}-01-more"), None),
            (format!("ff-{trace}-{span}-01"), None),
            (format!("00-{:032}-{span}-01", 0), None),
            (format!("00-{trace}-{:016}-01", 0), None),
            (format!("00-{}-{span}-01", trace.to_uppercase()), None),
            (format!("00-{trace}-{span}-+1"), None),
            (String::new(), None),
        ] {
            assert_eq!(Parent::parse(&header), expected, "{header}");
        }
    }
}
