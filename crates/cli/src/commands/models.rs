//! `models list` and `models reset-cooldown`.

use anyhow::Result;
use clap::Subcommand;
use config::Home;
use gateway::api::{Model, ModelState, Models, Reset, ResetDone};

use super::status::{scope_words, state_words};
use crate::cli::Report;
use crate::client::Admin;
use crate::exit::Exit;
use crate::output::words::time_left;
use crate::output::{Table, Tone, say, shorten};

#[derive(Subcommand)]
pub enum Command {
    /// Show each model's state, time left and last error
    List {
        /// Only models that are cooling or being probed
        #[arg(long)]
        cooldown: bool,
    },
    /// Lift cooldowns, so that the next request tries those models again
    ResetCooldown {
        /// Providers or refs (provider/model); none means all
        #[arg(value_name = "PROVIDER_OR_REF")]
        targets: Vec<String>,
    },
}

pub async fn run(home: &Home, command: Option<Command>, report: Report) -> Result<Exit> {
    let admin = Admin::find(home)?;
    match command.unwrap_or(Command::List { cooldown: false }) {
        Command::List { cooldown } => {
            let mut list: Models = admin.get("/api/models").await?;
            list.models.retain(|model| !cooldown || model.state != ModelState::Ready);
            report.print(&list, |list| match list.models.as_slice() {
                [] if cooldown => say!("No model is cooling."),
                [] => say!("No model is usable. `pinchhit status` says why."),
                models => print(models),
            })
        }
        Command::ResetCooldown { targets } => {
            let done: ResetDone = admin.post("/api/cooldowns/reset", &Reset { targets }).await?;
            report.print(&done, |done| say!("{}", done.summary))
        }
    }
}

fn print(models: &[Model]) {
    let mut table = Table::new(&["MODEL", "STATE", "LEFT", "REASON", "SCOPE", "LAST ERROR"]);
    for model in models {
        let (tone, state) = state_words(model.state);
        let until = model.cooldown_until.filter(|_| model.state == ModelState::Cooling);
        table.row([
            (Tone::Plain, model.name.clone()),
            (tone, state.to_owned()),
            (Tone::Plain, until.map(|until| time_left(until.0)).unwrap_or_default()),
            (Tone::Plain, model.reason.map(|reason| reason.to_string()).unwrap_or_default()),
            (Tone::Plain, model.scope.map(scope_words).unwrap_or_default().to_owned()),
            (Tone::Faint, shorten(model.silence.as_deref().or(model.last_error.as_deref()).unwrap_or_default(), 200)),
        ]);
    }
    table.print();
}
