//! The text of a systemd user unit, and of a launchd agent.

/// The default `totalSeconds`: by then every running answer has ended.
const STOP_SECONDS: u32 = 3600;
pub const LABEL: &str = "pinchhit.gateway";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Manager {
    Systemd,
    Launchd,
}

impl Manager {
    pub const NATIVE: Self = if platform::desktop::USES_LAUNCHD { Self::Launchd } else { Self::Systemd };

    /// `command` is the program and its arguments. Nothing may hold a control character.
    pub fn definition(self, command: &[String], variables: &[(String, String)]) -> String {
        match self {
            Self::Systemd => unit(command, variables),
            Self::Launchd => plist(command, variables),
        }
    }

    /// How these arguments read inside a definition.
    pub fn arguments(self, words: &[String]) -> String {
        match self {
            Self::Systemd => words.iter().map(|word| unit_word(word)).collect::<Vec<_>>().join(" "),
            Self::Launchd => words.iter().map(|word| format!("    <string>{}</string>\n", xml(word))).collect(),
        }
    }
}

fn unit(command: &[String], variables: &[(String, String)]) -> String {
    // The colon turns off the expansion of `$NAME`.
    let start = Manager::Systemd.arguments(command).replacen('"', "\":", 1);
    let environment: String = variables
        .iter()
        .map(|(name, value)| format!("Environment={}\n", unit_word(&format!("{name}={value}"))))
        .collect();
    format!(
        "\
# Written by `pinchhit gateway install`; `pinchhit gateway uninstall` removes it.
[Unit]
Description=pinchhit, a failover gateway for AI agents
StartLimitIntervalSec=0

[Service]
Type=exec
ExecStart={start}
{environment}Restart=on-failure
RestartSec=3
SuccessExitStatus=130
KillMode=mixed
TimeoutStopSec={STOP_SECONDS}

[Install]
WantedBy=default.target
"
    )
}

fn unit_word(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
}

fn plist(command: &[String], variables: &[(String, String)]) -> String {
    let arguments = Manager::Launchd.arguments(command);
    let environment: String = variables
        .iter()
        .map(|(name, value)| format!("    <key>{name}</key><string>{}</string>\n", xml(value)))
        .collect();
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<!-- Written by `pinchhit gateway install`; `pinchhit gateway uninstall` removes it. -->
<plist version="1.0">
<dict>
  <key>Label</key><string>{LABEL}</string>
  <key>ProgramArguments</key>
  <array>
{arguments}  </array>
  <key>EnvironmentVariables</key>
  <dict>
{environment}  </dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ExitTimeOut</key><integer>{STOP_SECONDS}</integer>
  <key>ProcessType</key><string>Interactive</string>
</dict>
</plist>
"#
    )
}

fn xml(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn awkward(manager: Manager) -> String {
        let command = ["/my bin/pinchhit", "--home", r#"/R&D/<100%>/"$HOME"\"#].map(str::to_owned);
        manager.definition(&command, &[("PATH".to_owned(), "/a b:/5%&".to_owned())])
    }

    #[test]
    fn a_unit_takes_paths_literally() {
        let unit = awkward(Manager::Systemd);
        assert!(unit.contains(r#"ExecStart=":/my bin/pinchhit" "--home" "/R&D/<100%%>/\"$HOME\"\\""#), "{unit}");
        assert!(unit.contains("\nEnvironment=\"PATH=/a b:/5%%&\"\n"), "{unit}");
    }

    #[test]
    fn a_plist_takes_paths_literally() {
        let plist = awkward(Manager::Launchd);
        assert!(plist.contains(r#"<string>/R&amp;D/&lt;100%&gt;/"$HOME"\</string>"#), "{plist}");
        assert!(plist.contains("<key>PATH</key><string>/a b:/5%&amp;</string>"), "{plist}");
    }
}
