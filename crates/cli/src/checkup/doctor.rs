//! `doctor`: the file, the gateway, each model alone with each key, the chains, and the connected clients.

use std::time::Duration;

use anyhow::Result;
use config::{Config, Home, Model, OllamaStatus};
use futures_util::{StreamExt, stream};
use gateway::api::{Check, CheckResult, KeyCheck, Models, Status};
use serde::Serialize;

use super::finding::{Finding, Level};
use super::{StandIn, chains, until_interrupted};
use crate::cli::Report;
use crate::client::Admin;
use crate::exit::Exit;
use crate::output::words::count;
use crate::output::{Tone, progress, say};
use crate::running::Launch;
use crate::running::service::Service;

/// Enough to be quick, and too few to trip a rate limit.
const CHECKS_AT_ONCE: usize = 4;
/// A model's own timers allow for long prompts, and would keep the user waiting for a quarter of an hour.
const PATIENCE_SECONDS: u64 = 60;
/// A coding agent's system prompt and tools alone can take over half of this many tokens.
const MIN_AGENT_WINDOW: u64 = 32_768;

#[derive(Serialize)]
struct Entry {
    section: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

/// Prints findings as they come, unless the report is JSON.
struct Findings {
    entries: Vec<Entry>,
    report: Report,
}

impl Findings {
    fn add(&mut self, section: &'static str, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            if !self.report.json {
                if self.entries.last().is_none_or(|last| last.section != section) {
                    say!("{}", Tone::Strong.paint(section));
                }
                finding.print();
            }
            self.entries.push(Entry { section, finding });
        }
    }

    fn count(&self, level: Level) -> usize {
        self.entries.iter().filter(|entry| entry.finding.level == level).count()
    }
}

pub async fn run(home: &Home, report: Report) -> Result<Exit> {
    let mut findings = Findings { entries: Vec::new(), report };
    until_interrupted(examine(home, &mut findings)).await?;
    let (problems, warnings) = (findings.count(Level::Problem), findings.count(Level::Warning));
    let summary = serde_json::json!({ "problems": problems, "warnings": warnings, "findings": findings.entries });
    report.print(&summary, |_| match (problems, warnings) {
        (0, 0) => say!("\n{} `pinchhit drill` rehearses a failover.", Tone::Good.paint("All is well.")),
        (0, _) => say!("\n{}", Tone::Warning.paint(format!("No problems, {}.", count(warnings, "warning")))),
        _ => say!("\n{}", Tone::Bad.paint(format!("{}, {}.", count(problems, "problem"), count(warnings, "warning")))),
    })?;
    Ok(Exit::success_if(problems == 0))
}

async fn examine(home: &Home, findings: &mut Findings) -> Result<()> {
    let running = Admin::probe(home).await?;
    let (home, launch) = &Launch::default().or_as_running(home);
    let loaded = launch.load(home);
    findings.add("Configuration", configuration(loaded.as_ref()));
    let config = loaded.ok();
    let failing = match (&running, &config) {
        (Some((admin, status)), _) => {
            findings.add("Gateway", gateway(home, admin, status));
            findings.add("Models", status.skipped.iter().map(|it| skipped(&it.name, &it.why, &it.remedy)));
            try_models(admin, findings).await?
        }
        (None, Some(config)) => {
            let message = "no gateway is running, so the models are tried with this shell's keys";
            findings.add("Gateway", [Finding::warning(message, "run `pinchhit gateway start`")]);
            findings.add("Models", config.skipped.iter().map(|it| skipped(&it.model, &it.why, &it.remedy)));
            try_models(&StandIn::start(home)?.admin, findings).await?
        }
        (None, None) => Vec::new(),
    };
    for model in
        config.iter().flat_map(Config::models).filter(|model| !failing.iter().any(|name| **name == *model.name))
    {
        findings.add("Models", check_ollama_window(model).await);
    }
    for route in config.iter().flat_map(Config::agents) {
        // The gateway may have keys that this shell lacks, and then the chain that it runs is not the one seen here.
        let is_as_run = |(_, status): &(Admin, Status)| {
            route.skipped.iter().all(|ours| status.skipped.iter().any(|theirs| *theirs.name == *ours.model))
        };
        if running.as_ref().is_none_or(is_as_run) {
            findings.add("Chains", chains::examine(route, &failing));
        } else {
            let message =
                format!("{} has keys that only the running gateway knows, so a restart would lose them", route.name);
            findings.add("Chains", [Finding::warning(message, format!("save them in {}", home.env_file().display()))]);
        }
    }
    findings.add("Clients", crate::setup::connected_clients(home, running.as_ref().map(|(admin, _)| admin))?);
    Ok(())
}

fn configuration(loaded: Result<&Config, &config::ConfigError>) -> Vec<Finding> {
    match loaded {
        Err(error) => error.problems.iter().map(|it| Finding::problem(it.cause(), &it.remedy)).collect(),
        Ok(config) => {
            let source = config.file.as_ref().map_or("the chain from the flags".into(), |file| file.to_string_lossy());
            let warnings = config.warnings.iter().map(|it| Finding::warning(it.cause(), &it.remedy));
            [Finding::ok(format!("{source} is valid"))].into_iter().chain(warnings).collect()
        }
    }
}

fn gateway(home: &Home, admin: &Admin, status: &Status) -> Vec<Finding> {
    let manner = if Service::installed(home).is_some() { ", as a service" } else { "" };
    let own = env!("CARGO_PKG_VERSION");
    let cut_off = status.cluster.as_ref().filter(|cluster| !cluster.connected);
    let findings = [
        Some(Finding::ok(format!("running at {}{manner}", admin.url))),
        (status.version != own).then(|| {
            let message = format!("it is version {}, and this command is {own}", status.version);
            Finding::warning(message, "run `pinchhit gateway restart`")
        }),
        status.config_error.as_ref().map(|_| {
            Finding::problem(
                "it cannot load its configuration, and runs the last good one",
                "`pinchhit status` says why",
            )
        }),
        (status.storage_error.as_ref())
            .map(|_| Finding::problem("it cannot use all of its files", "`pinchhit status` says which, and why")),
        cut_off.map(|cluster| {
            Finding::warning(format!("it cannot reach {}", cluster.address), "check `cluster.url` and that server")
        }),
    ];
    findings.into_iter().flatten().collect()
}

fn skipped(model: &str, why: &str, remedy: &str) -> Finding {
    Finding::problem(format!("{model} is skipped: {why}"), remedy)
}

/// Returns `None` unless an Ollama has `model` loaded, as it does after [`try_models`].
async fn check_ollama_window(model: &Model) -> Option<Finding> {
    let status = model.ollama.as_ref()?.fetch_status(model.provider.credentials.first()?).await;
    let OllamaStatus::Running { window: Some(window) } = status else { return None };
    let message = format!("{} has a context window of {window} tokens in Ollama", model.name);
    if window >= MIN_AGENT_WINDOW {
        return Some(Finding::ok(message));
    }
    let fix = format!("for an agent, start Ollama with OLLAMA_CONTEXT_LENGTH={MIN_AGENT_WINDOW} or more");
    Some(Finding::warning(format!("{message}, so longer requests skip it"), fix))
}

/// Returns the models that answered with none of their keys.
async fn try_models(admin: &Admin, findings: &mut Findings) -> Result<Vec<String>> {
    let models = admin.get::<Models>("/api/models").await?.models;
    let mut results = stream::iter(&models).map(|model| try_model(admin, &model.name)).buffered(CHECKS_AT_ONCE);
    let mut failing = Vec::new();
    for model in &models {
        let waiting = format!("sending {} a tiny real request", model.name);
        let found = progress::during(&waiting, results.next()).await.transpose()?.unwrap_or_default();
        if found.iter().all(|finding| finding.level != Level::Ok) {
            failing.push(model.name.clone());
        }
        findings.add("Models", found);
    }
    Ok(failing)
}

async fn try_model(admin: &Admin, model: &str) -> Result<Vec<Finding>> {
    let check = Check { model: model.to_owned() };
    let checking = admin.post_and_wait::<CheckResult>("/api/checks", &check);
    let Ok(result) = tokio::time::timeout(Duration::from_secs(PATIENCE_SECONDS), checking).await else {
        let fix = "if its server was still loading it, run this again; else check its baseUrl and the provider";
        return Ok(vec![Finding::problem(format!("{model} did not answer in {PATIENCE_SECONDS} s"), fix)]);
    };
    let keys = result?.keys;
    let has_several = keys.len() > 1;
    let finding = |key: KeyCheck| Finding {
        level: if key.ok { Level::Ok } else { Level::Problem },
        message: if has_several { format!("key {}: {}", key.key, key.summary) } else { key.summary },
        fix: key.remedy,
    };
    Ok(keys.into_iter().map(finding).collect())
}
