//! `status`: who serves each chain, and everything that needs attention.

use anyhow::Result;
use config::Home;
use gateway::api::{Agent, ClientUsage, Cluster, Cooldown, ModelState, Scope, Spend, Status};

use crate::cli::Report;
use crate::client::Admin;
use crate::exit::Exit;
use crate::output::words::{count, dollars, duration, time_left};
use crate::output::{Table, Tone, say, shorten};

pub async fn run(home: &Home, report: Report) -> Result<Exit> {
    let admin = Admin::find(home)?;
    report.print(&admin.status().await?, |status| print(&admin.url, status))
}

fn print(url: &str, status: &Status) {
    let uptime = duration(status.uptime_seconds.max(1) * 1000);
    let name = Tone::Strong.paint(format!("pinchhit {}", status.version));
    say!("{name} is running at {url} (pid {}, up {uptime})", status.pid);
    if status.demo {
        say!("This is the demo: its providers and prices are simulated.");
    }
    if let Some(cluster) = &status.cluster {
        say!("{}", cluster_line(cluster));
    }
    print_config_error(status);
    print_storage_error(status);
    say!();
    print_chains(status);
    print_cooldowns(&status.cooldowns);
    print_spend(status);
    print_clients(&status.clients);
}

pub fn print_config_error(status: &Status) {
    if let Some(error) = &status.config_error {
        let heading = Tone::Bad.paint("The configuration is broken.");
        say!("\n{heading} The last valid one is in use until you fix it.\n{}", error.trim_end());
    }
}

pub fn print_storage_error(status: &Status) {
    if let Some(error) = &status.storage_error {
        say!("\n{} Requests are still served.\n{error}", Tone::Bad.paint("The gateway cannot use all of its files."));
    }
}

fn cluster_line(cluster: &Cluster) -> String {
    if cluster.connected {
        return format!("Cluster: {} to {}", Tone::Good.paint("connected"), cluster.address);
    }
    let cause = cluster.error.as_ref().map(|error| format!(" ({})", shorten(error, 200))).unwrap_or_default();
    let state = Tone::Warning.paint("not connected");
    format!("Cluster: {state} to {}{cause}. This replica carries on alone.", cluster.address)
}

pub fn print_chains(status: &Status) {
    for agent in &status.agents {
        say!("{}", chain_lines(agent));
    }
    for model in &status.skipped {
        say!("{} {}: {}\n  fix: {}", Tone::Warning.paint("Skipped"), model.name, model.why, model.remedy);
    }
}

fn chain_lines(agent: &Agent) -> String {
    let is_spent = agent.fallback_budget_usd.is_some_and(|cap| agent.fallback_budget_spent_usd >= cap);
    let verdict = match &agent.serving {
        None if is_spent => {
            format!("{}: only free fallbacks answer until 00:00 UTC", Tone::Bad.paint("has spent its fallback budget"))
        }
        None if agent.chain.is_empty() => Tone::Bad.paint("has no usable model"),
        None => format!("{}; a request still tries each", Tone::Bad.paint("has every model cooling")),
        Some(model) if agent.on_fallback => format!("is served by the fallback {}", Tone::Warning.paint(model)),
        Some(model) => format!("is served by {}", Tone::Good.paint(model)),
    };
    let mut lines = format!("{} {verdict}", Tone::Strong.paint(&agent.name));
    if agent.chain.len() == 1 && agent.chain[0].state == ModelState::Ready && agent.chain[0].silence.is_none() {
        return lines
            + &Tone::Faint.paint(if agent.on_fallback { ", its only usable model" } else { ", with no fallback" });
    }
    let links = agent.chain.iter().map(|link| match state_words(link.state) {
        (Tone::Good, _) => link.name.clone(),
        (tone, state) => format!("{} {}", link.name, tone.paint(format!("({state})"))),
    });
    if !agent.chain.is_empty() {
        lines += &format!("\n  {}", links.collect::<Vec<_>>().join(" → "));
    }
    for link in &agent.chain {
        lines.extend(link.silence.iter().map(|it| format!("\n  {}: {it}", Tone::Warning.paint(&link.name))));
    }
    lines
}

pub fn state_words(state: ModelState) -> (Tone, &'static str) {
    match state {
        ModelState::Ready => (Tone::Good, "ready"),
        ModelState::Cooling => (Tone::Bad, "cooling"),
        ModelState::Probing => (Tone::Warning, "probing"),
    }
}

pub fn scope_words(scope: Scope) -> &'static str {
    match scope {
        Scope::Model => "model",
        Scope::KeyOnModel => "key on model",
        Scope::Key => "key",
        Scope::Provider => "provider",
    }
}

fn print_cooldowns(cooldowns: &[Cooldown]) {
    if cooldowns.is_empty() {
        return say!("\nNo cooldowns.");
    }
    say!("\n{}", Tone::Strong.paint("Cooldowns"));
    for cooldown in cooldowns {
        let left = match cooldown.state {
            ModelState::Cooling => format!("{} left", time_left(cooldown.cooldown_until.0)),
            _ => "over; waiting for a canary or a request to show that it is back".to_owned(),
        };
        let key = cooldown.key.map(|key| format!(" (key {key})")).unwrap_or_default();
        let audience = match &cooldown.client {
            Some(client) => format!(", for the client {client} only"),
            None if cooldown.session_only => ", for one session only".to_owned(),
            None => String::new(),
        };
        let (target, scope) = (Tone::Warning.paint(&cooldown.target), scope_words(cooldown.scope));
        say!("  {target} cooldownUntil {} ({left})", cooldown.cooldown_until);
        say!("    {}; scope: {scope}{key}{audience}; {}", cooldown.reason, cooldown.rule);
        if let Some(error) = &cooldown.last_error {
            say!("    {}", Tone::Faint.paint(shorten(error, 300)));
        }
    }
    say!("  Lift them with {}", Tone::Command.paint("pinchhit models reset-cooldown"));
}

fn print_spend(status: &Status) {
    let has_news = |agent: &&Agent| agent.fallback_budget_usd.is_some() || total(&agent.spend) > 0.0;
    let agents: Vec<_> = status.agents.iter().filter(has_news).collect();
    let spend = &status.spend;
    if agents.is_empty() && total(spend) == 0.0 && spend.unpriced_attempts == 0 {
        return;
    }
    let unpriced = format!("{} to models with no known price", count(spend.unpriced_attempts, "call"));
    if agents.is_empty() && total(spend) == 0.0 {
        return say!("\n{} is unknown: {unpriced}.", Tone::Strong.paint("Spend today"));
    }
    let (primary, fallback) = (dollars(spend.primary_usd), dollars(spend.fallback_usd));
    say!("\n{} (UTC, estimated): {primary} on primaries, {fallback} on fallbacks", Tone::Strong.paint("Spend today"));
    for agent in agents.iter().filter(|agent| agents.len() > 1 || agent.fallback_budget_usd.is_some()) {
        let (primary, fallback) = (dollars(agent.spend.primary_usd), dollars(agent.spend.fallback_usd));
        let budget = agent.fallback_budget_usd.map(|budget| against(agent.fallback_budget_spent_usd, Some(budget)));
        let budget = budget.map(|used| format!("; fallback budget: {used}")).unwrap_or_default();
        say!("  {}: {primary} on the primary, {fallback} on fallbacks{budget}", agent.name);
    }
    if spend.unpriced_attempts > 0 {
        say!("  Not counted: {unpriced}.");
    }
}

fn print_clients(clients: &[ClientUsage]) {
    if clients.is_empty() {
        return;
    }
    say!("\n{} (UTC)", Tone::Strong.paint("Clients today"));
    let mut table = Table::new(&["CLIENT", "REQUESTS", "REFUSED", "TOKENS IN", "OUT", "SPEND", "RATE"]);
    for client in clients {
        let spent = client.daily_usd.is_some_and(|budget| client.usd >= budget);
        let unpriced = if client.unpriced_attempts > 0 && client.daily_usd.is_none() { " + unpriced" } else { "" };
        table.row([
            (Tone::Plain, client.id.clone()),
            (Tone::Plain, client.requests.to_string()),
            (if client.refused > 0 { Tone::Warning } else { Tone::Plain }, client.refused.to_string()),
            (Tone::Plain, client.input_tokens.to_string()),
            (Tone::Plain, client.output_tokens.to_string()),
            (if spent { Tone::Bad } else { Tone::Plain }, against(client.usd, client.daily_usd) + unpriced),
            (Tone::Plain, client.requests_per_minute.map(|rate| format!("{rate}/min")).unwrap_or_default()),
        ]);
    }
    table.print();
}

fn total(spend: &Spend) -> f64 {
    spend.primary_usd + spend.fallback_usd
}

fn against(spent: f64, budget: Option<f64>) -> String {
    match budget {
        Some(budget) => format!("{} of {}", dollars(spent), dollars(budget)),
        None => dollars(spent),
    }
}
