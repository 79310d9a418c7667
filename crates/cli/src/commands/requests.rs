//! `explain` and `requests`: what happened to one request, and the latest ones.

use anyhow::Result;
use clap::Args;
use config::Home;
use gateway::api::{Attempt, Outcome, Request, RequestQuery, Requests, StepKind};
use reqwest::Method;

use crate::cli::Report;
use crate::client::{Admin, percent_encode};
use crate::exit::{Exit, Problem};
use crate::output::words::{ago, dollars};
use crate::output::{Table, Tone, one_line, say};

#[derive(Args)]
pub struct Search {
    /// Words that must all occur: a model, agent, client, reason, `failed` or `fallback`
    words: Vec<String>,
    /// How many to show
    #[arg(short = 'n', long, default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..=500))]
    limit: u16,
}

pub async fn list(home: &Home, search: Search, report: Report) -> Result<Exit> {
    let found = find(&Admin::find(home)?, &search).await?;
    report.print(&found, |found| {
        if found.requests.is_empty() {
            return say!("{}", if search.words.is_empty() { "No requests yet." } else { "No request matches." });
        }
        let mut table = Table::new(&["REQUEST", "WHEN", "AGENT", "CLIENT", "WHAT HAPPENED"]);
        for request in &found.requests {
            table.row([
                (Tone::Plain, request.id.clone()),
                (Tone::Faint, ago(request.started_at.0)),
                (Tone::Plain, request.agent.clone()),
                (Tone::Plain, request.client.clone().unwrap_or_default()),
                (tone(request), request.summary.clone()),
            ]);
        }
        table.print();
    })
}

async fn find(admin: &Admin, search: &Search) -> Result<Requests> {
    let q = Some(search.words.join(" ")).filter(|words| !words.is_empty());
    let mut found = Requests { requests: Vec::new(), next: None };
    // A page can be short, or even empty, and still not be the last.
    loop {
        let limit = Some(usize::from(search.limit) - found.requests.len());
        let query = RequestQuery { q: q.clone(), limit, before: found.next, outcome: None };
        let page: Requests = admin.call(admin.request(Method::GET, "/api/requests").query(&query)).await?;
        found.requests.extend(page.requests);
        found.next = page.next;
        if found.next.is_none() || found.requests.len() >= search.limit.into() {
            return Ok(found);
        }
    }
}

pub async fn fetch(admin: &Admin, id: &str) -> Result<Request> {
    admin.get(&format!("/api/requests/{}", percent_encode(id))).await
}

pub async fn explain(home: &Home, id: Option<String>, report: Report) -> Result<Exit> {
    let admin = Admin::find(home)?;
    let request = match id {
        Some(id) => fetch(&admin, &id).await?,
        None => find(&admin, &Search { words: Vec::new(), limit: 1 }).await?.requests.pop().ok_or_else(|| {
            Problem::new(Exit::Failure, "there is no request to explain yet")
                .remedy("Make one with `pinchhit chat hello`.")
        })?,
    };
    report.print(&request, |request| {
        say!("{}", tone(request).paint(one_line(&request.summary)));
        say!("{}\n", Tone::Faint.paint(facts(request)));
        print_timeline(request, true);
    })
}

pub fn tone(request: &Request) -> Tone {
    match request.outcome {
        Outcome::Answered if request.fallback => Tone::Warning,
        Outcome::Answered => Tone::Good,
        Outcome::Failed => Tone::Bad,
        Outcome::Cancelled => Tone::Plain,
    }
}

fn facts(request: &Request) -> String {
    let facts = [
        Some(request.id.clone()),
        Some(request.started_at.to_string()),
        Some(format!("agent {}", request.agent)),
        request.client.as_ref().map(|client| format!("client {client}")),
        Some(request.session.as_ref().map_or(request.api.to_string(), |session| format!("session {session}"))),
        request.cost_usd.map(|cost| format!("about {}", dollars(cost))),
    ];
    facts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

pub fn print_timeline(request: &Request, with_details: bool) {
    for step in &request.timeline {
        let (mark, tone) = match step.kind {
            StepKind::Answered => (Tone::Good.paint('✓'), Tone::Plain),
            StepKind::Failed => (Tone::Bad.paint('✗'), Tone::Plain),
            StepKind::Skipped | StepKind::Cancelled => (Tone::Warning.paint('-'), Tone::Plain),
            StepKind::Wait => (Tone::Faint.paint('·'), Tone::Faint),
        };
        let start = Tone::Faint.paint(format!("{:7.2} s", f64::from(step.start_ms) / 1000.0));
        say!("{start} {mark} {}", tone.paint(one_line(&step.text)));
        let attempt = step.attempt.and_then(|index| request.attempts.get(index)).filter(|_| with_details);
        for detail in attempt.map(details).unwrap_or_default() {
            say!("{:12}{}", "", Tone::Faint.paint(one_line(&detail)));
        }
    }
}

fn details(attempt: &Attempt) -> Vec<String> {
    let about = if attempt.tokens_estimated { "about " } else { "" };
    let measures = [
        attempt.reason.map(|reason| format!("reason {reason}")),
        (attempt.key > 1).then(|| format!("key {}", attempt.key)),
        (attempt.input_tokens + attempt.output_tokens > 0)
            .then(|| format!("{about}{} tokens in, {} out", attempt.input_tokens, attempt.output_tokens)),
        attempt.cost_usd.filter(|cost| *cost > 0.0).map(dollars),
    ];
    let measures = measures.into_iter().flatten().collect::<Vec<_>>().join(" · ");
    let lines = attempt.message.iter().map(|message| format!("“{message}”")).chain([measures]);
    lines.chain(attempt.notes.iter().cloned()).filter(|line| !line.is_empty()).collect()
}
