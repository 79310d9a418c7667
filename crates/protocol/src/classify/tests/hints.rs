//! When a provider says to come back.

use super::*;

#[test]
fn hints_are_read_from_prose_and_fields() {
    for (body, seconds) in [
        (saying("Try again in 250ms."), Some(0.25)),
        (saying("Please retry after 7 seconds. Thanks."), Some(7.0)),
        (saying("It will reset after 1h2m3.5s."), Some(3723.5)),
        (saying("Wait about 2 hours and 5 minutes"), Some(7500.0)),
        (saying("请求过多，请在30秒后重试"), Some(30.0)),
        (saying("It resets at 2030-01-01T00:10:00Z (2056)"), Some(600.0)),
        (saying("You regain access on 2030-01-01 at 01:00 UTC."), Some(3600.0)),
        (saying("Your limit will reset at 2030-01-01 08:00:30"), Some(30.0)),
        (saying("It will reset at 2030-01-01 02:00:30 +0200 EET."), Some(30.0)),
        (saying("Ask again in a minute."), Some(60.0)),
        (saying("Upstream said Retry-After: 9."), Some(9.0)),
        (json!({"error": {"details": [{"retryDelay": {"seconds": 8}}]}}).to_string(), Some(8.0)),
        (saying("It was reset at 2029-01-01T00:00:00Z"), None),
        (saying("It resets every 5 hours."), None),
        (saying("Try again later. 5 minutes of use cost $1."), None),
        (saying("Retry with 3 samples."), None),
        (json!({"error": {"resets_at": 1_893_456_090}}).to_string(), Some(90.0)),
        (json!({"error": {"metadata": {"headers": {"X-RateLimit-Reset": "1893456004000"}}}}).to_string(), Some(4.0)),
    ] {
        assert_eq!(read(429, &[], &body).retry_after, seconds.map(Duration::from_secs_f64), "{body}");
    }
}

#[test]
fn hints_are_read_from_headers() {
    let wait = |status, headers: &[_]| read(status, headers, "").retry_after.map(|wait| wait.as_secs_f64());
    assert_eq!(wait(503, &[("retry-after", "1.5")]), Some(1.5));
    assert_eq!(wait(429, &[("retry-after", "1"), ("retry-after-ms", "250")]), Some(0.25));
    let date = ("retry-after", "Tue, 01 Jan 2030 00:01:00 GMT");
    assert_eq!(wait(429, &[date]), Some(60.0));
    assert_eq!(wait(429, &[date, ("date", "Tue, 01 Jan 2030 00:00:50 GMT")]), Some(10.0));
    for nonsense in ["-1", "NaN", "inf", "1e400", "soon", ""] {
        assert_eq!(wait(429, &[("retry-after", nonsense)]), None, "{nonsense}");
    }
    let resets = [
        ("x-ratelimit-remaining-requests", "7"),
        ("x-ratelimit-reset-requests", "6m0s"),
        ("x-ratelimit-remaining-tokens", "0"),
        ("x-ratelimit-reset-tokens", "12s"),
    ];
    assert_eq!((wait(429, &resets), wait(500, &resets)), (Some(12.0), None));
}
