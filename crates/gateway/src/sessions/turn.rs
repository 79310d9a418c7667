//! The task that answers one message.

use std::sync::Arc;
use std::time::Duration;

use policy::{Reason, RequestRecord};
use protocol::{ApiError, ErrorKind, PlainText, StreamRecoveryMode};
use relay::{ExecutionEvent, ExecutionParams};
use store::{Ending, Message, Role, Standing};

use super::lease::{Lease, Ticket};
use super::progress::Progress;
use super::{Desk, at_desk, history, settings, view};
use crate::admin::account;
use crate::admin::refusal::{Refusal, Result};
use crate::api::Time;

/// How soon a change made by the other process of a restart is noticed.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// Far beyond any model's output limit, so only a runaway server gets here.
const MOST_ANSWER_BYTES: usize = 8 << 20;

struct Finish {
    record: RequestRecord,
    /// `None` if the answer is whole.
    error: Option<ApiError>,
    hit_output_limit: bool,
}

pub(super) async fn run(lease: Lease) {
    let Some(Some(finish)) = lease.ticket.over.run_until_cancelled(attend(&lease)).await else { return };
    let ticket = Arc::clone(&lease.ticket);
    if let Err(refusal) = at_desk(&lease.gateway, move |desk| desk.settle(&ticket, finish)).await {
        tracing::error!("a turn of session {} did not end cleanly. {}", lease.ticket.session, refusal.message);
    }
}

/// `None` if another process stopped the turn, or deleted its session.
async fn attend(lease: &Lease) -> Option<Result<Finish>> {
    let place = async || {
        let ticket = Arc::clone(&lease.ticket);
        // If the disk cannot be read, going on gives the user the error.
        at_desk(&lease.gateway, move |desk| desk.place_of(&ticket)).await.unwrap_or(Some(0))
    };
    while place().await? > 0 {
        tokio::time::sleep(LOOK_INTERVAL).await;
    }
    let taken_away = async {
        loop {
            tokio::time::sleep(LOOK_INTERVAL).await;
            if place().await.is_none() {
                break;
            }
        }
    };
    tokio::select! {
        finish = ask(lease) => Some(finish),
        () = taken_away => None,
    }
}

async fn ask(lease: &Lease) -> Result<Finish> {
    let ticket = Arc::clone(&lease.ticket);
    let job = at_desk(&lease.gateway, move |desk| desk.prepare(&ticket)).await?;
    let mut progress = Progress::begin(lease, job.id);
    let mut turn = lease.gateway.relay.start(job);
    let mut reader = PlainText::default();
    let mut error = None;
    while let Some(event) = turn.next().await {
        match event {
            ExecutionEvent::Head(_) => {}
            ExecutionEvent::Data(data) => {
                if progress.append(reader.read(&data)) > MOST_ANSWER_BYTES {
                    let limit = MOST_ANSWER_BYTES >> 20;
                    return Err(Refusal::conflict(format!("The model was hung up on after {limit} MiB of text.")));
                }
            }
            ExecutionEvent::Status(status) => progress.report(*status),
            ExecutionEvent::Discard => {
                reader = PlainText::default();
                progress.discard();
            }
            ExecutionEvent::Failed(failure) => error = Some(*failure),
        }
    }
    progress.append(reader.finish());
    Ok(Finish { record: turn.record().clone(), error, hit_output_limit: reader.hit_output_limit() })
}

impl Desk<'_> {
    fn prepare(&self, ticket: &Ticket) -> Result<ExecutionParams> {
        let (id, config) = (ticket.session.as_str(), self.gateway.config());
        let session = self.session(id)?;
        let resolved = settings::chain_of(&session, &config)?;
        let agent_prompt = config.resolve(&session.agent).and_then(|agent| agent.route.system_prompt.clone());
        let history = self.store.messages(id, session.history_from..ticket.message + 1, i64::MAX)?;
        let prompt = session.system_prompt.as_deref().or(agent_prompt.as_deref());
        let request = history::request(&resolved.route.name, prompt, &history);
        let request = request.map_err(|error| Refusal::invalid(error.message))?;
        if session.insist {
            // On a full disk the next turn insists too, which does no harm.
            let _ = self.edit(id, |session| Ok(std::mem::take(&mut session.insist)));
        }
        self.announce(id, &[ticket.message])?;
        let mut params = ExecutionParams {
            recovery_mode: StreamRecoveryMode::Replace,
            session: Some(id.into()),
            emits_status: true,
            ..ExecutionParams::new(self.gateway.relay.next_id(), config, resolved, request)
        };
        params.plan.bypass_cooldown = ticket.insist || session.insist;
        Ok(params)
    }

    fn settle(&self, ticket: &Ticket, finish: Result<Finish>) -> Result<()> {
        let id = ticket.session.as_str();
        if self.place_of(ticket)?.is_none() {
            return Ok(());
        }
        let turn = self.release(id, ticket.message);
        let Some(mut question) = self.store.message(id, ticket.message)? else { return Ok(()) };
        question.request = turn.as_ref().map(|turn| turn.request.clone());
        let (ending, message, attempts) = match (finish, turn) {
            (Ok(Finish { record, error: Some(error), .. }), _) => {
                let (ending, message) = explain(error);
                (ending, message, record.attempts.iter().map(account::attempt).collect())
            }
            (Ok(finish), turn) => {
                let (text, reasoning) = turn.map(|turn| (turn.text, turn.reasoning)).unwrap_or_default();
                let answer = answer(&finish, question.id + 1, text, reasoning);
                question.standing = Some(Standing::Ended(Ending::Answered));
                return self.conclude(id, question, Some(answer));
            }
            (Err(refusal), _) => (Ending::Failed, refusal.message, Vec::new()),
        };
        question.standing = Some(Standing::Ended(ending));
        question.error = view::encode_error(message, question.request.clone(), attempts);
        self.conclude(id, question, None)
    }
}

fn answer(finish: &Finish, id: i64, text: String, reasoning: String) -> Message {
    let request = account::request(&finish.record);
    let was_filtered = request
        .attempts
        .iter()
        .any(|attempt| attempt.reason == Some(Reason::ContentFilter) && Some(&attempt.model) == request.model.as_ref());
    let notes = [
        (request.attempts.len() > 1).then_some(request.summary.as_str()),
        finish.hit_output_limit.then_some("The model reached its output limit, so the answer is not whole."),
        was_filtered.then_some("The provider's content filter ended the answer."),
    ];
    let note = notes.into_iter().flatten().collect::<Vec<_>>().join(" ");
    Message {
        id,
        role: Role::Assistant,
        created_at: Time::now().millis(),
        note: Some(note).filter(|note| !note.is_empty()),
        model: request.model,
        fallback: request.fallback,
        request: Some(request.id),
        text,
        reasoning: Some(reasoning).filter(|reasoning| !reasoning.is_empty()),
        ..Message::default()
    }
}

fn explain(error: ApiError) -> (Ending, String) {
    match error.kind {
        ErrorKind::ContextOverflow => (
            Ending::Rejected,
            "With this message the conversation is too long for the models of its chain. Nothing was deleted, and \
             later turns leave the message out. Start afresh with /new, or choose a larger model with /model and Retry."
                .to_owned(),
        ),
        ErrorKind::ContentFilter => (
            Ending::Rejected,
            "The provider refused this message on grounds of content, so later turns leave it out.".to_owned(),
        ),
        ErrorKind::InvalidRequest => (Ending::Failed, "No model would take the request.".to_owned()),
        _ => (Ending::Failed, error.message),
    }
}
