use rustix::process::Signal;

use super::{Live, Ran};
use crate::harness::Rig;

#[tokio::test]
async fn the_demo_fails_over_prints_commands_that_work_and_leaves_nothing_behind() {
    let mut rig = Rig::stopped().await;
    rig.variables.push(("TMPDIR".into(), rig.scratch().display().to_string()));
    let mut demo = Live::start(&rig, "demo");
    let shown = demo.until("Ctrl-C").await;
    for words in [
        "simulated providers",
        "A batter who steps in for a teammate, so that the game goes on.\n",
        "✓ sim-a/reliever",
        "✓ sim-b/closer",
        "✓ sim-a/starter",
        "/#token=",
    ] {
        assert!(shown.contains(words), "no {words:?} in:\n{shown}");
    }

    let binary = env!("CARGO_BIN_EXE_pinchhit");
    for start in ["curl ", "pinchhit --home"] {
        let line = shown[shown.find(start).unwrap()..].split("\n\n").next().unwrap();
        let script = format!("pinchhit() {{ \"$0\" \"$@\"; }}; echo Hello | {line}");
        let mut shell = tokio::process::Command::from(rig.in_scratch(std::process::Command::new("sh")));
        Ran::of(shell.args(["-c", &script, binary]).output().await.unwrap()).says(&["simulated"]);
        demo.until("sim-a/starter").await;
    }

    demo.signal(Signal::INT);
    demo.end().await.says(&["pinchhit init"]);
    assert_eq!(std::fs::read_dir(rig.scratch()).unwrap().count(), 0);
}
