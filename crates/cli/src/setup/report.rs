//! How clients stand towards the gateway, for `doctor` and `disconnect`.

use std::path::Path;

use anyhow::Result;
use config::Home;
use serde_json::Value;

use super::draft::is_own_address;
use super::edit::{Action, items, value_at};
use super::receipt::{Receipt, Receipts};
use super::surroundings::Surroundings;
use super::{Finding, rewrite};
use crate::checkup::finding::Level;
use crate::client::Admin;

pub fn connected_clients(home: &Home, gateway: Option<&Admin>) -> Result<Vec<Finding>> {
    let surroundings = Surroundings::of_process()?;
    let mut all = Vec::new();
    for receipt in Receipts::read(home)?.all {
        let (title, file) = (receipt.client.title(), receipt.settings.display());
        let found = staleness(&receipt, gateway)
            .and_then(|stale| Ok([stale, receipt.client.bypasses(&receipt.settings, &surroundings)?].concat()));
        let findings = found.unwrap_or_else(|error| vec![Finding::problem(format!("{error:#}"), "mend the file")]);
        if findings.iter().all(|finding| finding.level != Level::Problem) {
            all.push(Finding::ok(format!("{title} is connected ({file})")));
        }
        all.extend(
            findings.into_iter().map(|finding| Finding { message: format!("{title}: {}", finding.message), ..finding }),
        );
    }
    Ok(all)
}

/// Whether the client still holds the gateway's address and token, and whether those are still right.
fn staleness(receipt: &Receipt, gateway: Option<&Admin>) -> Result<Vec<Finding>> {
    let again = format!("run `pinchhit connect {}` again", receipt.client.name());
    let mut findings = match gateway {
        None => vec![Finding::problem("it calls a gateway that is not running", "run `pinchhit gateway start`")],
        Some(gateway) if gateway.url != receipt.url => {
            vec![Finding::problem(format!("it calls {}, and the gateway is at {}", receipt.url, gateway.url), &again)]
        }
        Some(gateway) if gateway.token != receipt.token => vec![Finding::problem("it has an old token", &again)],
        Some(_) => Vec::new(),
    };
    for touched in &receipt.files {
        let settings = rewrite::read_value(&touched.path)?;
        let is_gone = |path, action: &Action| {
            let now = value_at(&settings, path);
            let (ours, now) = match action {
                Action::Set(ours) => (ours.to_string(), now.map(ToString::to_string).unwrap_or_default()),
                Action::Add(ours) => (ours.to_string(), items(now).iter().map(ToString::to_string).collect()),
                Action::Remove => return false,
            };
            [&receipt.url, &receipt.token].into_iter().any(|vital| ours.contains(vital) && !now.contains(vital))
        };
        if let Some(made) = touched.edits.iter().find(|made| is_gone(&made.path, &made.action)) {
            let what = format!("`{}` in {} no longer leads to pinchhit", made.path.join("."), touched.path.display());
            findings.push(Finding::problem(what, &again));
        }
    }
    Ok(findings)
}

/// The settings that hold the gateway's address although no receipt is left for them: they were written by hand, or the
/// home folder has been removed since.
pub fn unrecorded_ties(home: &Home, file: &Path) -> Vec<Finding> {
    let mut paths = Vec::new();
    find_address(home, &rewrite::read_value(file).unwrap_or_default(), "", &mut paths);
    paths.dedup();
    let finding = |path: &String| {
        let what = format!("`{}` in {} still leads to pinchhit", path.trim_start_matches('.'), file.display());
        Finding::warning(what, "change it by hand, and the model with it: nothing records what was there before")
    };
    paths.iter().map(finding).collect()
}

fn find_address(home: &Home, value: &Value, path: &str, found: &mut Vec<String>) {
    match value {
        Value::String(url) if url.starts_with("http") && is_own_address(home, url) => found.push(path.to_owned()),
        Value::Array(items) => items.iter().for_each(|item| find_address(home, item, path, found)),
        Value::Object(members) => {
            members.iter().for_each(|(key, member)| find_address(home, member, &format!("{path}.{key}"), found))
        }
        _ => {}
    }
}
