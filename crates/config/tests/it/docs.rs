use config::builtin;
use serde_json::Value;

use crate::Scratch;

const PAGE: &str = include_str!("../../../../docs/configuration.md");
const COMPAT_PAGE: &str = include_str!("../../../../docs/translation.md");
const OPERATIONS_PAGE: &str = include_str!("../../../../docs/operations.md");
const COMPOSE_CONFIG: &str = include_str!("../../../../deploy/config/pinchhit.json");

#[test]
fn every_example_loads_with_nothing_skipped() {
    let fenced = [PAGE, OPERATIONS_PAGE].into_iter().flat_map(|page| page.split("```json5\n").skip(1));
    let examples: Vec<_> = fenced.map(|rest| rest.split_once("```").unwrap().0).chain([COMPOSE_CONFIG]).collect();
    assert!(examples.len() > 1);
    examples.into_iter().for_each(assert_loads_completely);
}

#[test]
fn every_example_in_the_released_manual_loads() {
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/release-0.1.0/manual");
    let entries: Vec<_> = std::fs::read_dir(directory).unwrap().map(Result::unwrap).collect();
    assert_eq!(entries.len(), 10);
    for entry in entries {
        match std::fs::read_to_string(entry.path()).unwrap() {
            fragment if fragment.starts_with("models:") => {
                assert_loads_completely(&format!("{{ {fragment}, agents: {{ defaults: {{ model: 'lab/any' }} }} }}"));
            }
            example => assert_loads_completely(&example),
        }
    }
}

fn assert_loads_completely(example: &str) {
    let referenced = example.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    let names = builtin::ALL.iter().flat_map(|builtin| builtin.key_variables).copied().chain(referenced);
    let prefix = |name: &str| if name.ends_with("_WEBHOOK") { "https://example.test/" } else { "some-secret-" };
    let values: Vec<_> = names.map(|name| (name, format!("{}{name}", prefix(name)))).collect();
    let scratch = Scratch::new(&values.iter().map(|(name, value)| (*name, value.as_str())).collect::<Vec<_>>());
    let config = scratch.load(example).unwrap_or_else(|error| panic!("{example}\n{error}"));
    assert_eq!((config.skipped, config.warnings), (vec![], vec![]), "{example}");
}

#[test]
fn the_docs_name_every_setting_and_built_in_provider() {
    let schema = config::json_schema();
    let sections = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    let keys = sections.filter_map(|section| section["properties"].as_object()).flat_map(|keys| keys.keys());
    let providers = builtin::ALL.iter().flat_map(|builtin| builtin.ids.iter().chain(builtin.key_variables));
    let missing: Vec<_> = keys
        .map(String::as_str)
        .chain(providers.copied())
        .filter(|name| !PAGE.contains(name) && !COMPAT_PAGE.contains(name))
        .collect();
    assert_eq!(missing, [""; 0]);
}

#[test]
fn the_published_schema_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/pinchhit.schema.json");
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(path, format!("{:#}\n", config::json_schema())).unwrap();
    }
    let published: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert!(published == config::json_schema(), "run this test again with UPDATE_SCHEMA=1");
}
