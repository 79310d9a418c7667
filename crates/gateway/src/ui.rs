//! The Control UI's static files. They hold no secret, so they need no token.

use std::sync::LazyLock;

use axum::Router;
use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use http::{HeaderName, StatusCode, header};
use rust_embed::Embed;
use sha2::{Digest, Sha256};

#[derive(Embed)]
#[folder = "ui"]
struct Files;

/// Serves the page at `/` and its files under `/ui/`.
pub fn router<State: Clone + Send + Sync + 'static>() -> Router<State> {
    // Only the page is asked for on each load. It names its files by edition, so an upgrade never meets stale scripts.
    Router::new().route("/", get(async || (headers("index.html", "no-cache"), PAGE.as_str()))).route(
        "/ui/{edition}/{*path}",
        get(async |Path((edition, path)): Path<(String, String)>| file(&edition, &path)),
    )
}

fn file(edition: &str, path: &str) -> Response {
    match Files::get(path).filter(|_| edition == *EDITION) {
        Some(file) => (headers(path, "max-age=31536000, immutable"), file.data).into_response(),
        None => (StatusCode::NOT_FOUND, "The Control UI has no such file.\n").into_response(),
    }
}

fn headers(path: &str, caching: &'static str) -> [(HeaderName, &'static str); 5] {
    [
        (header::CONTENT_TYPE, content_type(path)),
        (header::CONTENT_SECURITY_POLICY, POLICY.as_str()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, caching),
    ]
}

/// Changes whenever any file does.
static EDITION: LazyLock<String> = LazyLock::new(|| {
    let mut digest = Sha256::new();
    for file in Files::iter().filter_map(|path| Files::get(&path)) {
        digest.update(file.metadata.sha256_hash());
    }
    BASE64_URL_SAFE_NO_PAD.encode(&digest.finalize()[..9])
});

/// The page lists every module, so that a browser fetches them together instead of finding them import by import.
static PAGE: LazyLock<String> = LazyLock::new(|| {
    let preloads: String = Files::iter()
        .filter(|path| path.ends_with(".js"))
        .map(|path| format!("<link rel=\"modulepreload\" href=\"./ui/{path}\">\n"))
        .collect();
    include_str!("../ui/index.html")
        // A browser hashes the import map with these line ends, whichever the checkout has.
        .replace("\r\n", "\n")
        .replace("</head>", &format!("{preloads}</head>"))
        .replace("\"./ui/", &format!("\"./ui/{}/", *EDITION))
});

fn content_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    }
}

/// The page may reach its own origin alone, run no inline script but its import map, and parse no string as HTML.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    let import_map = BASE64_STANDARD.encode(Sha256::digest(import_map().unwrap_or_default()));
    format!(
        "default-src 'none'; script-src 'self' 'sha256-{import_map}'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'"
    )
});

fn import_map() -> Option<&'static str> {
    let (_, rest) = PAGE.split_once("<script type=\"importmap\">")?;
    Some(rest.split_once("</script>")?.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_that_the_page_names_is_served_for_keeps() {
        let addresses: Vec<_> = PAGE.split('"').filter_map(|text| text.strip_prefix("./ui/")).collect();
        assert!(addresses.contains(&format!("{}/lib/api.js", *EDITION).as_str()), "imports are preloaded");
        for address in addresses {
            let (edition, path) = address.split_once('/').unwrap();
            let reply = file(edition, path);
            assert_eq!(reply.status(), StatusCode::OK, "{address}");
            assert!(reply.headers()[header::CACHE_CONTROL].to_str().unwrap().contains("immutable"));
        }
    }

    #[test]
    fn another_edition_is_not_given_these_files() {
        assert_eq!(file("older", "main.js").status(), StatusCode::NOT_FOUND);
    }

    #[test]
    fn nothing_outside_the_folder_is_served() {
        assert_eq!(file(&EDITION, "../Cargo.toml").status(), StatusCode::NOT_FOUND);
    }

    #[test]
    fn vendored_libraries_match_their_checksums() {
        let sums = Files::get("vendor/SHA256SUMS").unwrap();
        let sums = str::from_utf8(&sums.data).unwrap();
        for path in Files::iter().filter(|path| path.starts_with("vendor/") && path.ends_with(".js")) {
            let sum = Files::get(&path).unwrap().metadata.sha256_hash().map(|byte| format!("{byte:02x}")).concat();
            assert!(sums.contains(&format!("{sum}  {}", path.replace("vendor", "."))), "{path} was edited");
        }
    }
}
