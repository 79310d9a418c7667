//! Runs a simulator for tests in other languages. It prints its base URLs as one line of JSON, then answers each
//! line on its standard input with one more, and stops when that input ends.

use std::collections::HashMap;

use protocol::ClientProtocol;
use serde::Deserialize;
use serde_json::{Value, json};
use sim::{Behaviour, Call};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Command {
    Set { model: String, behaviour: Behaviour },
    Script { model: String, steps: Vec<Behaviour> },
    CallsAfter(u64),
    Cue,
}

fn main() -> std::io::Result<()> {
    let sim = sim::spawn()?;
    println!("{}", json!(HashMap::from(ClientProtocol::ALL.map(|api| (api.name(), sim.base_url(api))))));
    for line in std::io::stdin().lines() {
        let reply = match serde_json::from_str(&line?)? {
            Command::Set { model, behaviour } => json!(sim.set(&model, behaviour)),
            Command::Script { model, steps } => json!(sim.script(&model, steps)),
            Command::Cue => json!(sim.cue()),
            Command::CallsAfter(serial) => {
                sim.calls().iter().filter(|call| call.serial > serial).map(summary).collect()
            }
        };
        println!("{reply}");
    }
    Ok(())
}

fn summary(call: &Call) -> Value {
    json!({"serial": call.serial, "model": call.model, "refused": call.refused, "body": call.json()})
}
