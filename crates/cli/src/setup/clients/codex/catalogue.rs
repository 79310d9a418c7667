//! The model catalogue from which Codex fills its picker and takes its subagents' models.
//!
//! Each entry must bring a system prompt, and Codex does not start on a catalogue that it cannot read. So the installed
//! Codex is asked for both: the prompt that it gives a model it does not know, and whether it takes the result.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use config::MAIN;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::setup::clients::{Offer, Offering};

const PATIENCE: Duration = Duration::from_secs(30);
/// What Codex takes an unknown model to have. Without a window it would never compact.
const ASSUMED_WINDOW: u64 = 272_000;
/// With these it calls nothing but the simulator.
const QUIET: &str = "check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.apps = false
features.plugins = false
";

/// An entry for each offer, which changes nothing about what Codex sends for it.
pub async fn entries(offering: &Offering) -> Result<Value> {
    let (scratch, provider) = (tempfile::tempdir()?, sim::start().await?);
    let settings = format!(
        "{QUIET}model = '{MAIN}'\nmodel_provider = 'trial'\n\
         model_providers.trial = {{ name = 'trial', base_url = '{}', experimental_bearer_token = 'trial' }}\n",
        provider.base_url(protocol::ProviderProtocol::Responses)
    );
    run(scratch.path(), &settings, &["exec", "--skip-git-repo-check", "Hello"]).await.context("a trial turn failed")?;
    let request = provider.calls().first().map(sim::Call::json).unwrap_or_default();
    let prompt = system_prompt(&request).context("its trial turn had no system prompt")?;
    let entries = Value::from_iter(offering.offers.iter().zip(0..).map(|(offer, rank)| entry(offer, rank, prompt)));

    fs::write(scratch.path().join("models.json"), json!({ "models": entries }).to_string())?;
    let settings = format!("{settings}model_catalog_json = 'models.json'\nagents.default_subagent_model = '{MAIN}'\n");
    run(scratch.path(), &settings, &["debug", "models"]).await.context("this version takes no such catalogue")?;
    Ok(entries)
}

async fn run(folder: &Path, settings: &str, arguments: &[&str]) -> Result<()> {
    fs::write(folder.join("config.toml"), settings)?;
    let mut codex = Command::new("codex");
    codex.args(arguments).env("CODEX_HOME", folder).env("NO_PROXY", "127.0.0.1").current_dir(folder);
    codex.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
    let status = match tokio::time::timeout(PATIENCE, codex.status()).await.context("it did not end")? {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!("`codex` is not on the PATH"),
        status => status?,
    };
    ensure!(status.success(), "`codex {}` ended with {status}", arguments[0]);
    Ok(())
}

fn system_prompt(request: &Value) -> Option<&str> {
    let first = &request["input"][0];
    let in_input = first["content"][0]["text"].as_str().filter(|_| first["role"] == "developer");
    request["instructions"].as_str().filter(|text| !text.is_empty()).or(in_input)
}

fn entry(offer: &Offer, rank: u32, prompt: &str) -> Value {
    let levels = ["low", "medium", "high"].map(|effort| json!({ "effort": effort, "description": "" }));
    json!({
        "slug": offer.name,
        "display_name": offer.name,
        "description": offer.description(),
        "priority": rank,
        "visibility": "list",
        "supported_in_api": true,
        "context_window": offer.window().unwrap_or(ASSUMED_WINDOW),
        "max_context_window": offer.window(),
        // With no levels, its picker would turn reasoning off. With no default, it sends no level until told to.
        "supported_reasoning_levels": levels,
        "support_verbosity": false,
        "shell_type": "unified_exec",
        "truncation_policy": { "mode": "bytes", "limit": 10_000 },
        "experimental_supported_tools": [],
        "base_instructions": prompt,
    })
}
