//! `drill`: fakes each fault of a chain's primary, and lets the real fallbacks answer.

use anyhow::{Result, bail};
use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use config::Home;
use gateway::api::{Agent, Attempt, Drill, DrillResult, Fault, Models};
use serde_json::json;

use super::{StandIn, until_interrupted};
use crate::cli::Report;
use crate::client::Admin;
use crate::exit::{Exit, Problem};
use crate::output::words::{count, duration};
use crate::output::{Tone, note, one_line, progress, prompt, say, shorten};

#[derive(Args)]
pub struct Options {
    /// Whose chain to rehearse
    #[arg(short, long, default_value = config::MAIN)]
    agent: String,
    /// Only these faults
    #[arg(long, num_args = 1.., value_delimiter = ',', value_parser = fault_parser())]
    fault: Vec<Fault>,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

/// The admin API's names, with dashes as flags have them.
fn fault_parser() -> impl TypedValueParser<Value = Fault> {
    let names = Fault::ALL.map(|fault| &*json!(fault).as_str().unwrap_or_default().replace('_', "-").leak());
    let names = names.map(|name| PossibleValue::new(name).aliases((name == "silence").then_some("blackhole")));
    PossibleValuesParser::new(names).try_map(|name| serde_json::from_value(name.replace('-', "_").into()))
}

fn label(fault: Fault) -> &'static str {
    match fault {
        Fault::Overload => "overload",
        Fault::RateLimit => "rate limit",
        Fault::BadKey => "bad key",
        Fault::Silence => "silence (blackhole)",
        Fault::Stall => "stall in an answer",
        Fault::Cut => "cut in mid-answer",
    }
}

pub async fn run(home: &Home, options: Options, report: Report) -> Result<Exit> {
    let stand_in;
    let admin = match Admin::probe(home).await? {
        Some((admin, _)) => admin,
        None => {
            stand_in = StandIn::start(home)?;
            stand_in.admin.clone()
        }
    };
    let agent = choose(admin.status().await?.agents, &options.agent)?;
    let models = admin.get::<Models>("/api/models").await?.models;
    let chain: Vec<_> = models.iter().filter(|model| agent.chain.iter().any(|link| link.name == model.name)).collect();
    let has_one_provider = chain.windows(2).all(|pair| pair[0].provider == pair[1].provider);
    let has_no_key = chain.iter().all(|model| model.keys == 0);
    let faults: Vec<Fault> = match options.fault.is_empty() {
        true => Fault::ALL.into_iter().filter(|&fault| !(has_no_key && fault == Fault::BadKey)).collect(),
        false => options.fault,
    };
    note!(
        "This fakes {} of {} and lets {}'s real fallbacks answer.\n\
         It makes a few short real calls, which may be billed. Live traffic and cooldowns are left alone.",
        count(faults.len(), "fault"),
        Tone::Strong.paint(&agent.chain[0].name),
        agent.name,
    );
    if !options.yes && prompt::is_interactive() && !prompt::confirm("Go ahead?", true)? {
        return Ok(Exit::Failure);
    }
    note!();
    let results = until_interrupted(rehearse(&admin, &agent.name, &faults, report)).await?;
    let survived = results.iter().filter(|result| result.survived).count();
    report.print(&json!({ "drills": results }), |_| {
        let verdict = format!("{} survived {survived} of {}.", agent.name, count(faults.len(), "fault"));
        if survived == faults.len() && results.iter().any(|result| failed_fallbacks(result).next().is_some()) {
            say!(
                "\n{} A fallback failed on the way: `pinchhit doctor` says how to mend it.",
                Tone::Warning.paint(verdict)
            );
        } else if survived == faults.len() {
            say!("\n{}", Tone::Good.paint(verdict));
        } else if has_one_provider && results.iter().all(|result| result.survived || result.fault == Fault::BadKey) {
            let fix = "Its fallbacks share the primary's key: add a model from another provider.";
            say!("\n{} {fix}", Tone::Bad.paint(verdict));
        } else {
            say!("\n{} `pinchhit doctor` tries each model alone, and says how to mend it.", Tone::Bad.paint(verdict));
        }
    })?;
    Ok(Exit::success_if(survived == faults.len()))
}

fn choose(agents: Vec<Agent>, name: &str) -> Result<Agent> {
    let names = agents.iter().map(|agent| agent.name.as_str()).collect::<Vec<_>>().join(", ");
    let Some(agent) = agents.into_iter().find(|agent| agent.name == name) else {
        bail!(
            Problem::new(Exit::BadInput, format!("there is no agent `{name}`")).remedy(format!("Use one of: {names}."))
        );
    };
    if agent.chain.len() < 2 {
        let remedy = "Add one to its `fallbacks`. `pinchhit status` lists the models that are skipped.";
        bail!(
            Problem::new(Exit::Failure, format!("{name} has no usable fallback, so it would survive no fault"))
                .remedy(remedy)
        );
    }
    Ok(agent)
}

async fn rehearse(admin: &Admin, agent: &str, faults: &[Fault], report: Report) -> Result<Vec<DrillResult>> {
    let mut results = Vec::new();
    for (number, &fault) in (1..).zip(faults) {
        let waiting = format!("{number} of {}: {}", faults.len(), label(fault));
        let drill = Drill { agent: agent.to_owned(), fault };
        let result = progress::during(&waiting, admin.post_and_wait("/api/drills", &drill)).await?;
        if !report.json {
            print(&result);
        }
        results.push(result);
    }
    Ok(results)
}

/// A dead fallback must not hide behind a later one that works.
fn failed_fallbacks(result: &DrillResult) -> impl Iterator<Item = &Attempt> {
    result.request.attempts.iter().filter(|attempt| attempt.fallback && attempt.reason.is_some())
}

fn print(result: &DrillResult) {
    let (label, request) = (label(result.fault), &result.request);
    match request.model.as_ref().filter(|_| result.survived) {
        Some(model) => say!("{} {label:19} {model} answered in {}", Tone::Good.paint('✓'), duration(request.ms)),
        None => say!("{} {label:19} no fallback answered", Tone::Bad.paint('✗')),
    }
    for attempt in failed_fallbacks(result) {
        let said = attempt.message.as_ref().map(|message| format!(": {}", shorten(message, 160))).unwrap_or_default();
        say!("{:22}{}", "", Tone::Warning.paint(format!("{}{said}", one_line(&attempt.summary))));
    }
    if let Some(note) = &result.note {
        say!("{:22}{}", "", Tone::Faint.paint(one_line(note)));
    }
}
