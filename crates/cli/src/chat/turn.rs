//! Sends one message and follows its turn to the end, across Ctrl-C and a restart of the gateway.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use config::Home;
use gateway::api::{Accepted, Event, Message, NewMessage, Role, Turn, TurnState};
use platform::signal::InterruptSignal;

use super::screen::Screen;
use crate::client::{Admin, Stream};
use crate::commands::sessions;
use crate::exit::{Exit, Problem};
use crate::output::{progress, say};

const RESTART_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Ending {
    /// The user's message in its final state, or the reply to a slash command.
    pub question: Message,
    pub answer: Option<Message>,
}

pub async fn take(home: &Home, session: &str, text: &str, screen: &mut Screen) -> Result<Ending> {
    // Found afresh for each turn, since a restarted gateway may have another port or token.
    let admin = Admin::find(home)?;
    let events = admin.events(Some(session)).await?;
    let mut interrupts = InterruptSignal::register()?;
    let message = NewMessage { text: text.to_owned() };
    let accepted: Accepted = admin.post(&format!("{}/messages", sessions::path(session)), &message).await?;
    if accepted.failed {
        bail!(Problem::new(Exit::BadInput, accepted.message.text));
    }
    let Some(question) = accepted.turn else { return Ok(Ending { question: accepted.message, answer: None }) };

    let follower = Follower { home, session, question, seq: None, answer: None, screen };
    let following = follower.follow(admin, events);
    tokio::pin!(following);
    tokio::select! {
        ending = &mut following => return ending,
        _ = interrupts.recv() => {}
    }
    let stopping = async {
        sessions::stop(&Admin::find(home)?, session).await?;
        following.await
    };
    tokio::select! {
        ending = stopping => ending,
        _ = interrupts.recv() => {
            say!();
            bail!(Problem::new(Exit::Interrupted, "left without waiting for the turn to stop"))
        }
    }
}

struct Follower<'a> {
    home: &'a Home,
    session: &'a str,
    question: u64,
    /// Set while the session's running turn is ours, and not one that we are queued behind.
    seq: Option<u64>,
    answer: Option<Message>,
    screen: &'a mut Screen,
}

impl Follower<'_> {
    async fn follow(mut self, mut admin: Admin, mut events: Stream) -> Result<Ending> {
        let mut frames = tokio::time::interval(progress::FRAME);
        frames.reset();
        loop {
            let event = {
                let next = events.next::<Event>();
                tokio::pin!(next);
                loop {
                    tokio::select! {
                        event = &mut next => break event,
                        _ = frames.tick() => self.screen.tick(),
                    }
                }
            };
            let ending = match event {
                Some(Event::Resync) => self.resync(&admin).await?,
                Some(event) => self.apply(event)?,
                None => {
                    (admin, events) = self.reconnect().await?;
                    self.resync(&admin).await?
                }
            };
            if let Some(ending) = ending {
                return Ok(ending);
            }
        }
    }

    fn apply(&mut self, event: Event) -> Result<Option<Ending>> {
        match event {
            Event::Turn { turn, .. } => self.see_turn(&turn),
            Event::Text { seq, text, reasoning, .. } if self.seq.is_some_and(|held| seq > held) => {
                self.seq = Some(seq);
                self.screen.append(&text, &reasoning);
            }
            Event::Message { message, .. } => return Ok(self.see_message(*message)),
            Event::SessionDeleted { .. } => {
                self.screen.end_line();
                bail!("this session has been deleted");
            }
            _ => {}
        }
        Ok(None)
    }

    fn see_turn(&mut self, turn: &Turn) {
        if turn.message == self.question && self.seq.is_none_or(|held| turn.seq > held) {
            self.seq = Some(turn.seq);
            self.screen.update(turn);
        }
    }

    fn see_message(&mut self, message: Message) -> Option<Ending> {
        let has_ended = matches!(message.state, Some(TurnState::Answered | TurnState::Failed | TurnState::Stopped));
        if message.role == Role::Assistant && message.id == self.question + 1 {
            self.answer = Some(message);
        } else if message.id == self.question && has_ended {
            // After a retry that failed, the answer under that id is the old one.
            let answer = self.answer.take().filter(|_| message.state == Some(TurnState::Answered));
            return Some(Ending { question: message, answer });
        }
        None
    }

    async fn resync(&mut self, admin: &Admin) -> Result<Option<Ending>> {
        let view = sessions::view(admin, self.session, None).await?;
        if let Some(turn) = &view.turn {
            self.see_turn(turn);
        }
        // Backwards, to meet the answer before the question that ends the turn.
        Ok(view.messages.into_iter().rev().find_map(|message| self.see_message(message)))
    }

    async fn reconnect(&mut self) -> Result<(Admin, Stream)> {
        self.seq = None;
        self.screen.wait_for("the gateway went away; waiting for it to come back");
        let began = Instant::now();
        while began.elapsed() < RESTART_TIMEOUT {
            tokio::time::sleep(progress::FRAME).await;
            self.screen.tick();
            if let Ok(admin) = Admin::find(self.home)
                && let Ok(events) = admin.events(Some(self.session)).await
            {
                return Ok((admin, events));
            }
        }
        self.screen.end_line();
        let remedy = format!(
            "Your message is saved. Run `pinchhit gateway start`, then `pinchhit chat --session {}`.",
            self.session
        );
        bail!(Problem::new(Exit::NoGateway, "the gateway went away during the turn").remedy(remedy))
    }
}
