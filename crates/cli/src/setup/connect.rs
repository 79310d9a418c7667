//! `connect` and `disconnect`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use config::Home;
use platform::fs::PRIVATE_FILE_MODE;
use reqwest::Method;

use super::clients::{Client, Context, Offering, Plan};
use super::openclaw::plugin;
use super::receipt::{Receipt, Receipts, Touched, Unconnected};
use super::report::unrecorded_ties;
use super::rewrite::{self, Rewrite};
use super::surroundings::Surroundings;
use super::{Finding, agreed, print_findings};
use crate::client::Admin;
use crate::exit::{Exit, Problem};
use crate::output::{Tone, progress, prompt, say};
use crate::running::service::{self, Service};
use crate::running::{Launch, background};

#[derive(clap::Args)]
pub struct ConnectArgs {
    client: Client,
    /// Go ahead without asking; this never installs a service
    #[arg(long, short)]
    pub(super) yes: bool,
    /// Codex and Gemini CLI: leave the model picker as it is
    #[arg(long)]
    pub(super) no_picker: bool,
    /// OpenClaw: do not keep the old primary as its own fallback for when pinchhit is stopped
    #[arg(long)]
    pub(super) no_direct_fallback: bool,
    /// OpenClaw: send no answer until it is whole, which suits messaging apps
    #[arg(long)]
    pub(super) hold: bool,
    /// OpenClaw: do not install the plugin with /pinchhit, /reset-cooldown and /retry
    #[arg(long)]
    pub(super) no_plugin: bool,
    /// OpenClaw: its version, if `openclaw` is not on the PATH
    #[arg(long, value_name = "VERSION")]
    pub(super) openclaw_version: Option<super::openclaw::Version>,
}

impl ConnectArgs {
    fn refuse_other_clients_flags(&self) -> Result<()> {
        let flags: [(_, _, &[Client]); _] = [
            ("--no-picker", self.no_picker, &[Client::Codex, Client::Gemini]),
            ("--no-direct-fallback", self.no_direct_fallback, &[Client::Openclaw]),
            ("--hold", self.hold, &[Client::Openclaw]),
            ("--no-plugin", self.no_plugin, &[Client::Openclaw]),
            ("--openclaw-version", self.openclaw_version.is_some(), &[Client::Openclaw]),
        ];
        let stray = flags.iter().find(|(_, is_given, clients)| *is_given && !clients.contains(&self.client));
        if let Some((flag, ..)) = stray {
            bail!(
                Problem::new(Exit::BadInput, format!("{flag} is not for {}", self.client.title()))
                    .remedy("Leave it out.")
            );
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct DisconnectArgs {
    client: Client,
    /// Go ahead without asking
    #[arg(long, short)]
    yes: bool,
}

pub async fn connect(home: &Home, args: ConnectArgs) -> Result<Exit> {
    args.refuse_other_clients_flags()?;
    let (client, surroundings) = (args.client, Surroundings::of_process()?);
    let admin = running_gateway(home, args.yes).await?;
    // Routes must go into the file that this gateway reads.
    let (home, _) = &Launch::default().or_as_running(home);
    let offering = Offering::of(&admin).await?;
    let settings = client.settings_file(&surroundings);
    let mut receipts = Receipts::read(home)?;
    let earlier = receipts.take(|receipt| receipt.client == client && receipt.settings == settings)?;
    let files = Unconnected(earlier.as_ref());
    let plan = client
        .plan(&Context {
            home,
            surroundings: &surroundings,
            offering: &offering,
            settings: &settings,
            files,
            args: &args,
        })
        .await?;
    let (mut touched, rewrites) = stage(&plan, files, &offering.token)?;
    if let Some(touched) = touched.iter_mut().find(|touched| touched.path == settings) {
        touched.offered = offering.offers.iter().map(|offer| offer.name.clone()).collect();
    }
    prove(&admin, client).await?;

    if rewrites.iter().any(Rewrite::changes_something) {
        show(&rewrites)?;
        if !agreed(args.yes, &format!("Connect {}?", client.title()))? {
            return Ok(Exit::Failure);
        }
    }
    let Offering { url, token, .. } = offering;
    let plugin = plugin::rewrites(&settings, plan.choices.plugin)?;
    let mut folders = rewrite::missing_folders(plugin.iter().chain(&rewrites));
    folders.extend(earlier.iter().flat_map(|earlier| earlier.folders.clone()));
    receipts.all.push(Receipt {
        client,
        settings: settings.clone(),
        url,
        token,
        choices: plan.choices,
        files: touched,
        folders: folders.clone(),
    });
    let backups = rewrite::backups(home, &rewrites);
    // The receipt goes first: after a crash, there must be no edit that it does not know of.
    rewrite::commit(backups.iter().chain(&[receipts.rewrite()?]).chain(&plugin).chain(&rewrites))?;
    rewrite::remove_if_empty(&folders);

    if rewrites.iter().chain(&plugin).any(Rewrite::changes_something) {
        say!(
            "{} {} now goes through pinchhit. {}",
            Tone::Good.paint("Connected."),
            client.title(),
            client.how_to_apply()
        );
        rewrite::mention_backups(&backups);
        say!("To undo it: {}", Tone::Command.paint(format!("pinchhit disconnect {}", client.name())));
    } else {
        say!("{} is already connected; nothing changed.", client.title());
    }
    print_findings(&plan.remarks);
    print_findings(&rewrites.iter().filter_map(shared_token).collect::<Vec<_>>());
    print_findings(&client.bypasses(&settings, &surroundings)?);
    offer_service(home, args.yes).await?;
    Ok(Exit::Success)
}

pub fn disconnect(home: &Home, args: &DisconnectArgs) -> Result<Exit> {
    let client = args.client;
    let settings = client.settings_file(&Surroundings::of_process()?);
    let mut receipts = Receipts::read(home)?;
    let is_here = receipts.all.iter().any(|receipt| receipt.client == client && receipt.settings == settings);
    let Some(mut receipt) = receipts.take(|it| it.client == client && (it.settings == settings || !is_here))? else {
        let leftovers = unrecorded_ties(home, &settings);
        let standing = if leftovers.is_empty() { "is not connected to" } else { "has no record with" };
        say!("{} {standing} the pinchhit in {}; nothing changed.", client.title(), home.folder().display());
        print_findings(&leftovers);
        return Ok(Exit::Success);
    };
    receipts.pass_on(&mut receipt, &Launch::default().or_as_running(home).0.config_file());
    let (mut rewrites, mut kept) = (Vec::new(), Vec::new());
    for touched in &receipt.files {
        let (rewrite, changed) = restoration(touched)?;
        rewrites.push(rewrite);
        kept.extend(changed);
    }
    show(&rewrites)?;
    if !agreed(args.yes, &format!("Disconnect {}?", client.title()))? {
        return Ok(Exit::Failure);
    }
    let (backups, plugin) = (rewrite::backups(home, &rewrites), plugin::rewrites(&receipt.settings, false)?);
    rewrite::commit(backups.iter().chain(&rewrites).chain(&plugin).chain(&[receipts.rewrite()?]))?;
    rewrite::remove_if_empty(&receipt.folders);
    let leftovers = unrecorded_ties(home, &receipt.settings);
    if leftovers.is_empty() {
        let (done, how) = (Tone::Good.paint("Disconnected."), client.how_to_apply());
        say!("{done} {} no longer goes through pinchhit. {how}", client.title());
    } else {
        say!("The recorded edits are undone, but {} may still go through pinchhit.", client.title());
        print_findings(&leftovers);
    }
    if !kept.is_empty() {
        say!("Left as you have changed them since: {}.", kept.join(", "));
    }
    Ok(Exit::Success)
}

async fn running_gateway(home: &Home, yes: bool) -> Result<Admin> {
    if Admin::probe(home).await?.is_none()
        && !yes
        && prompt::is_interactive()
        && prompt::confirm("No gateway is running. Start one?", true)?
    {
        background::start(home, &Launch::default()).await?;
    }
    Admin::find(home)
}

/// Works out each file's new text. Files that only an earlier `connect` touched are restored.
fn stage(plan: &Plan, files: Unconnected, token: &str) -> Result<(Vec<Touched>, Vec<Rewrite>)> {
    let mut paths: Vec<&PathBuf> = Vec::new();
    plan.edits.iter().for_each(|edit| paths.extend((!paths.contains(&&edit.file)).then_some(&edit.file)));
    let (mut all, mut rewrites) = (Vec::new(), Vec::new());
    for path in paths {
        let before = rewrite::read(path)?;
        let edits: Vec<_> = plan.edits.iter().filter(|edit| edit.file == *path).collect();
        let mut touched = Touched::new(path, files.text(path)?, before.as_deref(), &edits)?;
        touched.original_mode = files.touched(path).map_or(touched.original_mode, |earlier| earlier.original_mode);
        let mode = touched.written().contains(token).then_some(PRIVATE_FILE_MODE);
        rewrites.push(Rewrite { path: path.clone(), before, after: Some(touched.written().to_owned()), mode });
        all.push(touched);
    }
    let is_planned = |path: &Path| all.iter().any(|touched| touched.path == path);
    for touched in files.0.iter().flat_map(|receipt| &receipt.files).filter(|touched| !is_planned(&touched.path)) {
        rewrites.push(restoration(touched)?.0);
    }
    Ok((all, rewrites))
}

/// A settings file that is a link usually lives in a repository.
fn shared_token(rewrite: &Rewrite) -> Option<Finding> {
    (rewrite.mode == Some(PRIVATE_FILE_MODE) && rewrite.changes_something() && rewrite.path.is_symlink()).then(|| {
        let real = config::files::follow_links(&rewrite.path);
        Finding::warning(format!("{} now holds the gateway's token", real.display()), "do not publish that file")
    })
}

fn restoration(touched: &Touched) -> Result<(Rewrite, Vec<String>)> {
    let (text, kept) = touched.undone()?;
    let rewrite = Rewrite::to(&touched.path, text)?;
    // A file that was edited while it was private may have been trusted with more.
    let mode = touched.original_mode.filter(|_| rewrite.before.as_deref() == Some(touched.written()));
    Ok((Rewrite { mode, ..rewrite }, kept))
}

fn show(rewrites: &[Rewrite]) -> Result<()> {
    rewrites.iter().filter(|rewrite| rewrite.changes_something()).try_for_each(Rewrite::show)?;
    say!();
    Ok(())
}

/// One real answer, in the API that the client will use.
async fn prove(admin: &Admin, client: Client) -> Result<()> {
    let (path, body) = client.trial("Reply with the one word: ready");
    let asking = admin.send(admin.request(Method::POST, path).json(&body));
    match progress::during("Asking a model through pinchhit", asking).await {
        Ok(response) => {
            let model = response.headers().get("x-pinchhit-model").and_then(|model| model.to_str().ok());
            say!("{} answered through pinchhit.\n", model.unwrap_or("A model"));
            Ok(())
        }
        Err(error) => bail!(
            Problem::new(
                Exit::Failure,
                format!("no model answered through pinchhit, so nothing was changed: {error:#}")
            )
            .remedy("`pinchhit doctor` tries each model and says how to mend it.")
        ),
    }
}

async fn offer_service(home: &Home, yes: bool) -> Result<()> {
    if Service::installed(home).is_some() {
        return Ok(());
    }
    let question = "After a reboot pinchhit would not be running. Install it as a service that starts by itself?";
    if !yes && prompt::is_interactive() && prompt::confirm(question, false)? {
        service::install(home, &service::Options::default()).await?;
    } else {
        say!("So that pinchhit is back after a reboot: {}", Tone::Command.paint("pinchhit gateway install"));
    }
    Ok(())
}
