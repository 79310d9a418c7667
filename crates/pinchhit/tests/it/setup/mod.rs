//! `init`, `import`, `connect` and `disconnect`, on clients' files in a scratch home.

mod connect;
mod import;
mod init;
mod openclaw;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::Value;

use crate::harness::Rig;

const OPENCLAW: &str = ".openclaw/openclaw.json";
const CONFIG: &str = ".pinchhit/pinchhit.json";

impl Rig {
    fn path(&self, name: &str) -> PathBuf {
        self.scratch().join(name)
    }

    fn put(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn text_of(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn json_of(&self, name: &str) -> Value {
        jsonc_parser::parse_to_serde_value(&self.text_of(name), &config::JSON5).unwrap()
    }

    fn mode_of(&self, name: &str) -> u32 {
        fs::metadata(self.path(name)).unwrap().permissions().mode() & 0o777
    }

    fn set_mode(&self, name: &str, mode: u32) {
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }

    /// Everything that a command prints. It must end with this exit code.
    async fn ends_with(&self, code: i32, line: &str) -> String {
        let output = self.cli(&line.split(' ').collect::<Vec<_>>()).await;
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(code), "{line}\n{printed}");
        printed
    }
}
