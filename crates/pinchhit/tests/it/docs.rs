//! The manual's links lead somewhere, and its examples of the HTTP API run.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::{Rig, TOKEN};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The page's fenced examples in this language.
pub fn examples(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(root().join("docs").join(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned())).collect()
}

fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// As GitHub makes them from the headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|character| character.is_alphanumeric() || matches!(character, '-' | '_')).collect()
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_that_exist() {
    let files = fs::read_dir(root()).unwrap().chain(fs::read_dir(root().join("docs")).unwrap());
    let mut broken = Vec::new();
    for page in files.map(|entry| entry.unwrap().path()).filter(|path| path.extension() == Some("md".as_ref())) {
        let text = prose(&page);
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !anchor.is_empty() && !anchors(&target).contains(&anchor.to_owned()) {
                broken.push(format!("{}: {link}", page.file_name().unwrap().display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[tokio::test]
async fn the_shell_examples_of_the_http_api_run() {
    let rig = Rig::start().await;
    fs::write(rig.home().token_file(), TOKEN).unwrap();
    let script = examples("http-api.md", "sh").concat().replace("http://127.0.0.1:7448", &rig.url);
    let mut shell = rig.in_scratch(Command::new("bash"));
    shell.args(["-euo", "pipefail", "-c", &script]);
    let output = tokio::process::Command::from(shell).output().await.unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "this test needs curl and jq: {}", String::from_utf8_lossy(&output.stderr));
    assert!(printed.contains("uptimeSeconds") && printed.contains(r#""text":"Hello""#), "{printed}");
    assert!(!printed.contains(r#"{"error":{"#), "{printed}");
}
