//! Finds out when a provider wants to be asked again.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::HeaderMap;
use jiff::Timestamp;

use super::report::{Report, plain_name};

/// Headers and body fields that state the wait outright, best first, with the seconds in their unit.
const WAIT_FIELDS: [(&str, f64); 11] = [
    ("retryafterms", 0.001),
    ("xmsretryafterms", 0.001),
    ("retryafter", 1.0),
    ("retryafterseconds", 1.0),
    ("resetsinseconds", 1.0),
    ("resetseconds", 1.0),
    ("quotaresetdelay", 1.0),
    ("retrydelay", 1.0),
    ("resetsat", 1.0),
    ("resetat", 1.0),
    ("estimatedtime", 1.0),
];
/// Words that lead up to a time, as in "try again in" or "resets at".
const LEADS: [&str; 12] =
    ["retry", "again", "wait", "reset", "refresh", "renew", "regain", "available in", "请", "重置", "等待", "将在"];
const SPELLED_OUT: [(&str, &str); 3] =
    [(" a minute", " 1 minute"), (" one minute", " 1 minute"), (" an hour", " 1 hour")];
const LONGEST_LEAD_IN: usize = 32;
const UNITS: [(&str, f64); 5] = [
    ("ms msec millisecond milliseconds 毫秒", 0.001),
    ("s sec secs second seconds 秒", 1.0),
    ("m min mins minute minutes 分钟 分", 60.0),
    ("h hr hrs hour hours 小时", 3600.0),
    ("d day days 天", 86_400.0),
];
/// A number this large is a date in seconds since 1970, and one a thousand times as large is in milliseconds.
const EPOCH_SECONDS: f64 = 1e9;

/// Reset headers come with every reply, so they count only if `is_limit`.
pub fn find(headers: &HeaderMap, report: &Report, is_limit: bool, now: SystemTime) -> Option<Duration> {
    let from_headers =
        headers.iter().filter_map(|(name, value)| Some((plain_name(name.as_str()), value.to_str().ok()?.to_owned())));
    let fields = Fields(from_headers.chain(report.timing.iter().cloned()).collect());
    // The provider's dates are by its own clock.
    let now = fields.get("date").and_then(|date| httpdate::parse_http_date(date).ok()).unwrap_or(now);
    let stated = WAIT_FIELDS.iter().find_map(|&(name, unit)| wait(fields.get(name)?, unit, now));
    stated
        .or_else(|| report.messages.iter().find_map(|message| in_prose(message, now)))
        .or_else(|| is_limit.then(|| fields.until_refill(now)).flatten())
}

struct Fields(Vec<(String, String)>);

impl Fields {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, value)| value.trim())
    }

    /// The latest reset among the limits that have run out.
    fn until_refill(&self, now: SystemTime) -> Option<Duration> {
        let number = |name: String| self.get(&name)?.parse::<f64>().ok();
        let has_run_out = |reset: &str| {
            let used = reset.split_once("reset").and_then(|(window, _)| number(format!("{window}usedpercent")));
            let remaining = number(reset.replace("reset", "remaining")).or(used.map(|percent| 100.0 - percent));
            remaining.map_or(reset.ends_with("ratelimitreset") || reset.ends_with("unifiedreset"), |left| left <= 0.0)
        };
        let spent = self.0.iter().filter(|(name, _)| name.contains("reset") && has_run_out(name));
        spent.filter_map(|(_, value)| wait(value.trim(), 1.0, now)).max()
    }
}

/// A number, a duration such as `6m0s`, or a date.
fn wait(value: &str, unit: f64, now: SystemTime) -> Option<Duration> {
    let Ok(number) = value.parse::<f64>() else {
        let date = httpdate::parse_http_date(value).ok().or_else(|| leading_date(value));
        return date.map_or_else(|| leading_duration(value), |date| date.duration_since(now).ok());
    };
    if number < EPOCH_SECONDS {
        return Duration::try_from_secs_f64(number * unit).ok();
    }
    let seconds = if number < EPOCH_SECONDS * 1e3 { number } else { number / 1e3 };
    UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?)?.duration_since(now).ok()
}

fn in_prose(message: &str, now: SystemTime) -> Option<Duration> {
    let message =
        SPELLED_OUT.iter().fold(message.to_ascii_lowercase(), |text, (words, plain)| text.replace(words, plain));
    let after_lead = |start: usize| {
        let rest = &message[start..];
        let (number, _) = rest.char_indices().take(LONGEST_LEAD_IN).find(|(_, next)| next.is_ascii_digit())?;
        let (lead_in, time) = rest.split_at(number);
        // "Resets every 5 hours" is a period, not a wait.
        if [". ", "。", "every", "per ", "last", "每", "请求"].iter().any(|other| lead_in.contains(other)) {
            return None;
        }
        if let Some(date) = leading_date(time) {
            return date.duration_since(now).ok();
        }
        // A quoted header has no unit.
        let quoted = || wait(time.split([' ', ',', '"', ')']).next()?.trim_end_matches('.'), 1.0, now);
        leading_duration(time)
            .or_else(|| (plain_name(lead_in) == "retryafter" && lead_in.contains([':', '='])).then(quoted)?)
    };
    LEADS.iter().flat_map(|lead| message.match_indices(lead)).find_map(|(start, _)| after_lead(start))
}

/// As in "9m38.016s" or "1 hour and 5 minutes".
fn leading_duration(mut text: &str) -> Option<Duration> {
    let mut total = None;
    while let Some((seconds, rest)) = amount(text) {
        total = Some(total.unwrap_or(0.0) + seconds);
        text = rest.trim_start_matches([' ', ',']).trim_start_matches("and ");
    }
    Duration::try_from_secs_f64(total?).ok()
}

fn amount(text: &str) -> Option<(f64, &str)> {
    let (number, rest) = text.split_at(text.find(|next: char| !next.is_ascii_digit() && next != '.')?);
    let after = |name| {
        rest.trim_start().strip_prefix(name).filter(|rest| !rest.starts_with(|next: char| next.is_ascii_alphabetic()))
    };
    let (unit, rest) = UNITS.iter().find_map(|(names, unit)| Some((unit, names.split(' ').find_map(after)?)))?;
    Some((number.parse::<f64>().ok()? * unit, rest))
}

/// RFC 3339 and its looser kin: "2026-04-01 at 00:00 UTC", "2026-09-09 05:38:28 +0800".
fn leading_date(text: &str) -> Option<SystemTime> {
    let (day, rest) = text.split_at_checked("2026-01-01".len())?;
    let rest = rest.trim_start_matches([' ', 'a', 't', 'T']);
    let (time, rest) = rest.split_at(rest.find(|next| !matches!(next, '0'..='9' | ':' | '.')).unwrap_or(rest.len()));
    let zone = rest.trim_start().split(|next: char| !next.is_ascii_alphanumeric() && !"+-:".contains(next)).next()?;
    let offset = match zone.to_ascii_lowercase().trim_start_matches("utc").trim_start_matches("gmt") {
        offset if offset.starts_with(['+', '-']) && offset.len() > 2 => offset.to_owned(),
        "" | "z" if !zone.is_empty() => "Z".to_owned(),
        // The vendors that name no zone are in China. For one further west this errs on the early side.
        _ => "+08".to_owned(),
    };
    format!("{day}T{}{offset}", time.trim_end_matches('.')).parse::<Timestamp>().ok()?.try_into().ok()
}
