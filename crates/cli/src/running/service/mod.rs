//! `gateway install` and `uninstall`: the gateway as a service of this user's.

mod definition;
mod manager;

use anyhow::{Context, Result, bail};
use clap::Args;
use config::{Config, Environment, Home, Variables};

use self::definition::Manager;
pub use self::manager::Service;
use super::background;
use super::launch::{Launch, certificate_variables};
use crate::client::Admin;
use crate::exit::{Exit, Problem};
use crate::output::{self, Tone, prompt, say};

/// What the gateway and an `apiKeyCommand` read from the process alone, so that `.env` cannot carry it.
const PROCESS_VARIABLES: [&str; 11] = [
    "PATH",
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "ALL_PROXY",
    "all_proxy",
    "NO_PROXY",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

#[derive(Args, Default)]
pub struct Options {
    #[command(flatten)]
    launch: Launch,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// Only print the file for this service manager
    #[arg(long, value_name = "MANAGER")]
    print: Option<Manager>,
}

pub async fn install(home: &Home, options: &Options) -> Result<Exit> {
    let mut variables = config::process_variables();
    variables.extend(certificate_variables());
    if let Some(manager) = options.print {
        output::to_stdout(format_args!("{}", definition(manager, home, &options.launch, &variables)?));
        return Ok(Exit::Success);
    }
    let running = Admin::probe(home).await?;
    let (home, launch) = &options.launch.clone().or_as_running(home);
    let config = launch.load(home).map_err(Problem::from)?;
    if let Some((admin, status)) = &running {
        background::check_successor(home, launch, admin, status)?;
    }
    let definition = definition(Manager::NATIVE, home, launch, &variables)?;
    let service = Service::locate()?;
    if service.file.exists() && Service::installed(home).is_none() {
        let cause = format!("{} exists, and is not for {}", service.file.display(), home.folder().display());
        let remedy = "Run `pinchhit gateway uninstall` with the --home that it names, or remove the file.";
        bail!(Problem::new(Exit::Failure, cause).remedy(remedy));
    }
    Service::require_manager()?;
    let unsaved = shell_only_variables(home, &config, &variables);

    say!("This will:");
    if !unsaved.is_empty() {
        let names = unsaved.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ");
        say!("  copy {names} from this shell to {}, which only you can read", home.env_file().display());
    }
    say!("  write {}", service.file.display());
    say!("  start the gateway now, at every login, and after a crash");
    if !options.yes && !prompt::confirm("Go ahead?", true)? {
        say!("Nothing was changed.");
        return Ok(Exit::Failure);
    }
    config::save_variables(&home.env_file(), &unsaved)?;
    service.write_and_enable(&definition)?;
    if running.is_some() {
        background::stop(home, false).await?;
    }
    background::launch_and_report(home, &Launch::default()).await?;
    if Manager::NATIVE == Manager::Systemd {
        say!("To keep it running while you are logged out: {}", Tone::Command.paint("loginctl enable-linger"));
    }
    Ok(Exit::Success)
}

pub fn uninstall(home: &Home) -> Result<()> {
    let Some(service) = Service::installed(home) else {
        say!("No service is installed for {}.", home.folder().display());
        return Ok(());
    };
    service.remove()?;
    say!("Stopped the service and removed {}. Your configuration and sessions are kept.", service.file.display());
    Ok(())
}

/// What the configuration takes from this shell, and a service would go without.
fn shell_only_variables(home: &Home, config: &Config, variables: &Variables) -> Vec<(String, String)> {
    let (environment, _) = Environment::read(variables, &home.env_file());
    let unsaved = config.variables.iter().filter(|name| environment.saved(name) != environment.get(name));
    unsaved.filter_map(|name| Some((name.clone(), environment.get(name)?.to_owned()))).collect()
}

fn definition(manager: Manager, home: &Home, launch: &Launch, variables: &Variables) -> Result<String> {
    let words = [std::env::current_exe()?.into_os_string()].into_iter().chain(launch.arguments(home));
    let command: Vec<String> = words
        .map(|word| word.into_string().ok().context("a service cannot be given a path that is not UTF-8"))
        .collect::<Result<_>>()?;
    let kept = PROCESS_VARIABLES.iter().filter_map(|&name| Some((name.to_owned(), variables.get(name)?.clone())));
    let kept: Vec<_> = kept.collect();
    if let Some(text) =
        command.iter().chain(kept.iter().map(|(_, value)| value)).find(|it| it.contains(char::is_control))
    {
        bail!(Problem::new(
            Exit::BadInput,
            format!("a service cannot be given {text:?}, which has a control character")
        ));
    }
    Ok(manager.definition(&command, &kept))
}
