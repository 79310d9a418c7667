//! `init`: from keys and servers that are already there to a first configuration.

use anyhow::{Result, bail};
use config::{Home, MAIN};
use serde_json::json;

use super::discover::{self, Listing, Source};
use super::draft::Draft;
use super::openclaw::Places;
use super::openclaw::chains::provider_of;
use super::surroundings::Surroundings;
use super::{Finding, agreed, print_findings, rewrite};
use crate::exit::{Exit, Problem};
use crate::output::{Tone, progress, prompt, say, shorten};

const MOST_HOSTED: usize = 3;
const LONGEST_LINE: usize = 110;
/// Models that do well as agents at a moderate price, best first. The first that the provider lists is proposed.
const SUGGESTIONS: [(&str, &[&str]); 15] = [
    (
        "anthropic",
        &["claude-sonnet-5-6", "claude-sonnet-5-5", "claude-sonnet-5", "claude-sonnet-4-6", "claude-haiku-4-5"],
    ),
    ("openai", &["gpt-6.2-sol", "gpt-6.1-sol", "gpt-5.5", "gpt-5.4", "gpt-5.4-mini"]),
    ("google", &["gemini-3.8-flash", "gemini-3.5-flash", "gemini-3.1-pro-preview"]),
    ("xai", &["grok-4.7", "grok-4.5", "grok-4.3"]),
    ("deepseek", &["deepseek-v4-pro", "deepseek-flash"]),
    ("minimax", &["MiniMax-M4", "MiniMax-M3", "MiniMax-M2.7"]),
    ("moonshot", &["kimi-k3.1-pro", "kimi-k3", "kimi-k2.6"]),
    ("kimi", &["kimi-for-coding"]),
    ("zai", &["glm-5.4", "glm-5.3", "glm-5.1"]),
    ("qwen", &["qwen3.8-max", "qwen3.5-plus", "qwen-plus"]),
    ("mistral", &["mistral-large-latest", "mistral-large-4"]),
    ("openrouter", &["anthropic/claude-sonnet-5.5", "anthropic/claude-sonnet-5", "openai/gpt-6.2-sol"]),
    ("groq", &["openai/gpt-oss-120b", "qwen/qwen3.8-27b"]),
    ("cerebras", &["gpt-oss-120b"]),
    ("modelscope", &["Qwen/Qwen3.5-397B-A17B"]),
];

#[derive(clap::Args)]
pub struct InitArgs {
    /// The primary model, instead of the proposed chain
    #[arg(long, value_name = "REF")]
    model: Option<String>,
    /// The models that step in, in order
    #[arg(long, value_name = "REF", requires = "model", num_args = 1.., value_delimiter = ',')]
    fallback: Vec<String>,
    /// Look for models at this address, instead of on the usual local ports; repeat it for more
    #[arg(long, value_name = "URL")]
    server: Vec<String>,
    /// Do not ask hosted providers for their model lists
    #[arg(long)]
    offline: bool,
    /// Replace the main chain in an existing configuration
    #[arg(long)]
    force: bool,
    /// Take the proposal without asking
    #[arg(long, short)]
    yes: bool,
}

pub async fn init(home: &Home, args: InitArgs) -> Result<Exit> {
    let (surroundings, file) = (Surroundings::of_process()?, home.config_file());
    let written = rewrite::read_value(&file)?;
    if !args.force && written.get("agents").is_some() {
        let remedy = "Edit it, or run `pinchhit init --force` to choose its main chain again.";
        bail!(Problem::new(Exit::BadInput, format!("{} is already there", file.display())).remedy(remedy));
    }
    let environment = surroundings.environment(home)?;
    let sources = discover::sources(home, &environment, &written["models"]["providers"], &args.server)?;
    let listings = progress::during("Looking for keys and model servers", discover::list(&sources, args.offline)).await;
    let found: Vec<_> = sources.iter().zip(&listings).collect();
    found.iter().for_each(|(source, listing)| describe(source, listing));

    let asks = !args.yes && prompt::is_interactive();
    let chain = match args.model {
        Some(model) => [model].into_iter().chain(args.fallback).collect(),
        None if asks => choose(propose(&found), &found)?,
        None => propose(&found),
    };
    let Some((primary, fallbacks)) = chain.split_first() else { bail!(nothing_found(home, &surroundings)) };
    let agent = json!({ "model": { "primary": primary, "fallbacks": fallbacks } });
    let agents = match written["agents"]["entries"][MAIN].get("model") {
        // It would beat the default.
        Some(_) => json!({ "entries": { MAIN: agent } }),
        None => json!({ "defaults": agent }),
    };
    let is_new = |source: &Source| !source.is_written && chain.iter().any(|name| provider_of(name) == source.id);
    let entries = (found.iter().filter(|(source, _)| is_new(source)))
        .filter_map(|(source, listing)| Some((source.id.clone(), provider_entry(source, listing, &chain)?)));
    let draft = Draft { agents, providers: entries.collect(), ..Draft::default() };
    let staged = draft.stage(home, &surroundings)?;
    say!();
    staged.show()?;
    if chain.iter().all(|name| provider_of(name) == provider_of(primary)) {
        let what = format!("the whole chain is at `{}`, so an outage there stops it", provider_of(primary));
        print_findings(&[Finding::warning(what, "add another provider's key, and one of its models to `fallbacks`")]);
    }
    if !agreed(!asks, "Save this?")? {
        return Ok(Exit::Failure);
    }
    staged.save(home, "CLIENT   (openclaw, claude-code, codex or gemini)")?;
    Ok(Exit::Success)
}

fn describe(source: &Source, listing: &Listing) {
    let place = source.variable.map_or_else(|| source.endpoint.base_url(), str::to_owned);
    let news = match listing {
        Listing::Models(models) if models.is_empty() => "lists no chat model".to_owned(),
        Listing::Models(models) => {
            let names: Vec<_> = models.iter().map(|model| model.id.as_str()).collect();
            format!("lists {}: {}", names.len(), shorten(&names.join(", "), LONGEST_LINE))
        }
        Listing::KeyRefused => Tone::Bad.paint("refuses this key"),
        Listing::Unanswered(why) if source.is_expected => shorten(why, 200),
        Listing::Unanswered(_) => return,
    };
    say!("{} ({place}) {news}", Tone::Strong.paint(&source.id));
}

/// A source's refs, the most suitable first.
fn ranked(source: &Source, listing: &Listing) -> Vec<String> {
    let suggested = SUGGESTIONS.iter().find(|(id, _)| *id == source.id).map_or(&[][..], |(_, models)| models);
    let mut ids: Vec<&str> = match listing {
        Listing::Models(models) => models.iter().map(|model| model.id.as_str()).collect(),
        Listing::Unanswered(_) => suggested.to_vec(),
        Listing::KeyRefused => Vec::new(),
    };
    ids.sort_by_key(|id| suggested.iter().position(|known| known == id).unwrap_or(usize::MAX));
    ids.into_iter().map(|id| format!("{}/{id}", source.id)).collect()
}

/// One model from each provider, since providers fail as a whole; local ones last. A lone provider gives two.
fn propose(found: &[(&Source, &Listing)]) -> Vec<String> {
    let best = |is_local| {
        let sources = found.iter().filter(move |(source, _)| source.endpoint.is_local() == is_local);
        sources.map(|(source, listing)| ranked(source, listing)).filter(|names| !names.is_empty())
    };
    let mut lists: Vec<_> = best(false).take(MOST_HOSTED).chain(best(true)).collect();
    let each = if lists.len() == 1 { 2 } else { 1 };
    lists.iter_mut().flat_map(|names| names.drain(..).take(each).collect::<Vec<_>>()).collect()
}

fn choose(proposal: Vec<String>, found: &[(&Source, &Listing)]) -> Result<Vec<String>> {
    const SHOWN_EACH: usize = 6;
    let menu: Vec<_> =
        found.iter().flat_map(|(source, listing)| ranked(source, listing).into_iter().take(SHOWN_EACH)).collect();
    if menu.is_empty() {
        return Ok(proposal);
    }
    say!();
    menu.iter().zip(1..).for_each(|(name, number)| say!("{number:>4}  {name}"));
    say!("\nProposed: {}", Tone::Strong.paint(proposal.join(" → ")));
    loop {
        let answer = prompt::line("Press Enter to take it, or type numbers or refs in the order you want:")?;
        let pick = |word: &str| match word.parse::<usize>() {
            Ok(number) => menu.get(number.checked_sub(1)?).cloned(),
            Err(_) => word.contains('/').then(|| word.to_owned()),
        };
        match answer.split([' ', ',']).filter(|word| !word.is_empty()).map(pick).collect::<Option<Vec<_>>>() {
            Some(chain) if chain.is_empty() => return Ok(proposal),
            Some(chain) => return Ok(chain),
            None => say!("Use numbers from 1 to {}, or refs such as {}.", menu.len(), menu[0]),
        }
    }
}

/// Only what differs from the built-in table. It never holds a key.
fn provider_entry(source: &Source, listing: &Listing, chain: &[String]) -> Option<serde_json::Value> {
    let mut entry = json!({});
    if source.base_url.is_some() {
        entry["baseUrl"] = source.endpoint.base_url().into();
    }
    if let Listing::Models(models) = listing {
        let chained = models.iter().filter(|model| chain.contains(&format!("{}/{}", source.id, model.id)));
        let known: Vec<_> =
            chained.filter_map(|model| Some(json!({ "id": model.id, "contextWindow": model.window? }))).collect();
        if !known.is_empty() {
            entry["models"] = known.into();
        }
    }
    (entry != json!({})).then_some(entry)
}

fn nothing_found(home: &Home, surroundings: &Surroundings) -> Problem {
    let mut remedy = format!(
        "Export a key such as ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY (or put it in {}), start a local server such as \
         Ollama, or name a model with --model.\n`pinchhit demo` needs none of these.",
        home.env_file().display()
    );
    if Places::find(surroundings).config.exists() {
        remedy += "\n`pinchhit import openclaw` takes your models and keys from OpenClaw.";
    }
    Problem::new(Exit::Failure, "no usable API key or local model server was found").remedy(remedy)
}
