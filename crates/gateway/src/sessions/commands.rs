//! Slash commands. They act at once, without queueing, and never reach a model.

use config::Config;
use store::{Message, Role};

use super::Desk;
use super::settings::{DEFAULT_MODEL, chain_of, choose_model};
use crate::admin::health;
use crate::admin::refusal::{Refusal, Result};
use crate::api::{Accepted, Command, Time, duration};

const MOST_COOLDOWNS_SHOWN: usize = 20;

const COMMANDS: [(&str, &str, &str); 7] = [
    ("/model", "[REF]", "Show the model, or choose one and give it a real attempt; `default` undoes the choice"),
    ("/reset-cooldown", "[PROVIDER…]", "Lift the cooldowns of these providers or models, or all"),
    ("/new", "", "Start afresh on the primary; earlier messages stay here, but no model sees them"),
    ("/retry", "", "Send the last message again"),
    ("/stop", "", "Stop the running turn"),
    ("/status", "", "Show who serves this session, and every cooldown"),
    ("/help", "", "List the commands"),
];

pub(crate) fn commands(config: &Config) -> Vec<Command> {
    let describe = |(name, arguments, description): (&str, &str, &str)| Command {
        name: name.to_owned(),
        arguments: arguments.to_owned(),
        description: description.to_owned(),
        values: match name {
            "/model" => {
                config.models().iter().map(|model| model.name.to_string()).chain([DEFAULT_MODEL.into()]).collect()
            }
            "/reset-cooldown" => health::reset_targets(config).into_iter().collect(),
            _ => Vec::new(),
        },
    };
    COMMANDS.map(describe).into()
}

pub(super) struct Invocation {
    name: String,
    arguments: Vec<String>,
}

impl Invocation {
    /// A path such as `/etc/hosts`, or a `// comment`, is a message.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut words = text.split_whitespace();
        let name = words.next()?;
        let letters = name.strip_prefix('/').filter(|letters| !letters.is_empty())?;
        let is_command = letters.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-');
        is_command.then(|| Self { name: name.to_ascii_lowercase(), arguments: words.map(str::to_owned).collect() })
    }

    /// Turns `//word` into `/word`.
    pub(super) fn unescape(text: &str) -> &str {
        text.strip_prefix('/').filter(|rest| rest.starts_with('/') && Self::parse(rest).is_some()).unwrap_or(text)
    }
}

/// What a command has done, and what it leaves to be stored together with its notice.
#[derive(Default)]
struct Effect {
    reply: String,
    /// The session with the user's new choice of agent and model.
    choice: Option<store::Session>,
    starts_afresh: bool,
    turn: Option<i64>,
}

impl From<String> for Effect {
    fn from(reply: String) -> Self {
        Self { reply, ..Self::default() }
    }
}

impl Desk<'_> {
    pub(super) fn obey(&self, id: &str, invocation: &Invocation, notice: Message) -> Result<Accepted> {
        let (effect, failed) = match self.act(id, invocation) {
            Ok(effect) => (effect, false),
            Err(refusal) => (refusal.message.into(), true),
        };
        let mut notice = Message { role: Role::Notice, text: effect.reply, ..notice };
        let must_be_stored = effect.choice.is_some();
        let stored = self.append(id, &mut notice, |session, notice| {
            if let Some(choice) = effect.choice {
                (session.agent, session.model, session.insist) = (choice.agent, choice.model, true);
            }
            if effect.starts_afresh {
                session.history_from = notice.id;
            }
        });
        match stored {
            Ok(()) => self.announce(id, &[notice.id])?,
            Err(refusal) if must_be_stored => return Err(refusal),
            // The command has acted, and a full disk must not hide that.
            Err(_) => notice.id = self.store.next_id(id)?,
        }
        Ok(Accepted { failed, ..self.acknowledge(id, notice, effect.turn, false)? })
    }

    fn act(&self, id: &str, invocation: &Invocation) -> Result<Effect> {
        let (mut session, config) = (self.session(id)?, self.gateway.config());
        Ok(match (invocation.name.as_str(), &invocation.arguments[..]) {
            ("/model", []) => format!("{}\nChoose another with /model REF.", self.describe_chain(&session)?).into(),
            ("/model", [name]) => {
                choose_model(name, &mut session, &config)?;
                Effect { reply: next_attempt(&session, &config)?, choice: Some(session), ..Effect::default() }
            }
            ("/reset-cooldown", targets) => health::lift(self.gateway, targets)?.summary.into(),
            ("/new", []) => {
                session.model = None;
                let reply = format!("Starting afresh. {}", next_attempt(&session, &config)?);
                self.active(id)?.iter().rev().try_for_each(|(message, _)| self.stop_message(id, *message))?;
                Effect { reply, choice: Some(session), starts_afresh: true, turn: None }
            }
            ("/retry", []) => match self.retry(id)? {
                retry if retry.duplicate => {
                    "The last message is still being answered. /stop ends that.".to_owned().into()
                }
                retry => {
                    let reply = "Sending the last message again.".to_owned();
                    Effect { reply, turn: retry.turn.map(u64::cast_signed), ..Effect::default() }
                }
            },
            ("/stop", []) => if self.stop(id)? { "Stopped." } else { "No turn is running." }.to_owned().into(),
            ("/status", []) => format!("{}\n{}", self.describe_chain(&session)?, self.describe_cooldowns()).into(),
            ("/help", _) => help().into(),
            (name, _) => {
                return Err(Refusal::invalid(match COMMANDS.iter().find(|command| command.0 == name) {
                    Some((_, "", _)) => format!("{name} takes nothing after it."),
                    Some((_, arguments, _)) => format!("Use it as {name} {arguments}."),
                    None => format!(
                        "There is no command {name:.40}, so nothing was sent. /help lists the commands; \
                         start with // to send this as a message."
                    ),
                }));
            }
        })
    }

    fn describe_chain(&self, session: &store::Session) -> Result<String> {
        let resolved = chain_of(session, &self.gateway.config())?;
        let chain = &resolved.route.chain.candidates[resolved.start..];
        let ready = crate::operations::serving(&self.gateway.relay, &resolved.route, resolved.start);
        let next = if session.insist { chain.first() } else { ready.map(|place| &chain[place - resolved.start]) };
        let serving = match next {
            Some(candidate) => format!("The next message goes to {}.", candidate.model),
            None if chain.is_empty() => "None of its models can be used; `pinchhit status` says why.".to_owned(),
            None => "Every model is cooling or over budget. Those that are cooling still get a try.".to_owned(),
        };
        let names: Vec<_> = chain.iter().map(|candidate| &*candidate.model).collect();
        Ok(format!("Agent {}: {}\n{serving}", session.agent, names.join(" → ")))
    }

    fn describe_cooldowns(&self) -> String {
        let cooldowns = health::cooldowns(self.gateway);
        if cooldowns.is_empty() {
            return "There are no cooldowns.".to_owned();
        }
        let lines = cooldowns.iter().take(MOST_COOLDOWNS_SHOWN).map(|cooldown| {
            let left = (cooldown.cooldown_until.millis() - Time::now().millis()).try_into().unwrap_or(0_u64);
            let words = cooldown.last_error.as_deref().unwrap_or_default();
            format!("{}: {} left ({}: {words:.200})\n", cooldown.summary, duration(left), cooldown.reason)
        });
        format!("Cooldowns:\n{}/reset-cooldown lifts them.", lines.collect::<String>())
    }
}

fn next_attempt(session: &store::Session, config: &Config) -> Result<String> {
    let resolved = chain_of(session, config)?;
    match (&resolved.route.models[resolved.start..], resolved.route.skipped.first()) {
        ([], Some(skipped)) => {
            Err(Refusal::conflict(format!("{} cannot be used: {}; {}.", skipped.model, skipped.why, skipped.remedy)))
        }
        ([], None) => Err(Refusal::conflict(format!("`{}` has no model.", resolved.route.name))),
        ([only], _) => Ok(format!("The next message goes to {}, with no fallback.", only.name)),
        ([first, ..], _) => Ok(format!("The next message goes to {}, cooling or not.", first.name)),
    }
}

fn help() -> String {
    let line = |(name, arguments, description)| format!("{}: {description}", [name, arguments].join(" ").trim_end());
    COMMANDS.map(line).join("\n")
}
