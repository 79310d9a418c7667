use config::MAIN;
use config::builtin::Builtin;
use serde_json::{Map, Value, json};

use super::{Importer, seconds};
use crate::setup::clients::PROVIDER;
use crate::setup::draft::is_own_address;
use crate::setup::edit::items;
use crate::setup::openclaw::chains::same_provider;
use crate::setup::openclaw::keys::{Access, Secret};
use crate::setup::openclaw::members;
use crate::setup::rewrite;

/// Settings of a provider that have no counterpart, and what to do instead.
const UNMATCHED: [(&str, &str); 6] = [
    ("/params", "pinchhit sends what the client asks for, so set them on OpenClaw's pinchhit models"),
    ("/request/proxy", "set HTTPS_PROXY for the gateway"),
    ("/request/tls", "add the authority to the system's roots; client certificates are not supported"),
    ("/request/auth", "set `apiKey` and `authHeader` for the provider"),
    ("/localService", "pinchhit starts no servers, so keep this one running"),
    ("/injectNumCtxForOpenAICompat", "set OLLAMA_CONTEXT_LENGTH for the Ollama server"),
];

impl Importer<'_> {
    /// Those can then be named in a ref, and chained later.
    pub(super) fn import_unchained_providers(&mut self) {
        for (id, _) in members(&self.installation.config["models"]["providers"]) {
            self.import_provider(&id.to_lowercase());
        }
    }

    /// Returns whether its models can be chained.
    pub(super) fn import_provider(&mut self, id: &str) -> bool {
        if let Some((_, &verdict)) = self.verdicts.iter().find(|(known, _)| same_provider(known, id)) {
            return verdict;
        }
        let verdict = self.try_provider(id).map_err(|(what, fix)| self.leave(what, fix)).is_ok();
        self.verdicts.insert(id.to_owned(), verdict);
        verdict
    }

    fn try_provider(&mut self, id: &str) -> Result<(), (String, &'static str)> {
        let written = &self.with_generated(id);
        let base_url = self.installation.text(&written["baseUrl"]);
        if id == PROVIDER || base_url.as_deref().is_some_and(|url| is_own_address(self.home, url)) {
            return Err((format!("the provider `{id}` is pinchhit itself"), "there is nothing to do"));
        }
        let keys = match self.keyring.access(id) {
            Access::Keys(keys) => keys,
            Access::Direct(why) => {
                return Err((
                    format!("`{id}` {why}"),
                    "its models stay direct, and keep their place in OpenClaw's own chain",
                ));
            }
        };
        let mut entry = self.address(id, written);
        let keys: Vec<_> = keys.iter().map(|key| self.reference(id, &usual_variable(id), key)).collect();
        let mut references = Vec::new();
        keys.into_iter().for_each(|key| references.extend((!references.contains(&key)).then_some(key)));
        let is_implied =
            |reference: &str| Builtin::find(id).is_some() && reference == format!("${{{}}}", usual_variable(id));
        match references.as_slice() {
            [] => {}
            [only] if is_implied(only) => {}
            [only] => entry["apiKey"] = only.as_str().into(),
            several => entry["apiKey"] = several.into(),
        }
        if written["authHeader"] == true {
            entry["authHeader"] = true.into();
        }
        if let Some(seconds) = seconds(&written["timeoutSeconds"]) {
            entry["timeouts"]["idleSeconds"] = seconds;
        }
        let mut models: Vec<Value> = Vec::new();
        for model in
            items(written.get("models")).iter().filter_map(|model| self.model(id, written, model)).collect::<Vec<_>>()
        {
            models.extend(models.iter().all(|known| known["id"] != model["id"]).then_some(model));
        }
        if !models.is_empty() {
            entry["models"] = models.into();
        }
        for (pointer, fix) in UNMATCHED.into_iter().filter(|(pointer, _)| written.pointer(pointer).is_some()) {
            self.leave(format!("`{}` of the provider `{id}`", pointer[1..].replace('/', ".")), fix);
        }
        // With no address there is nothing to write. The models are skipped, and the message says what to add.
        let has_address = base_url.is_some() || Builtin::find(id).is_some_and(|builtin| !builtin.endpoints.is_empty());
        if has_address && members(&entry).next().is_some() {
            self.draft.providers.insert(id.to_owned(), entry);
        }
        Ok(())
    }

    /// The provider's entry, with the address that OpenClaw generated for it where the entry has none.
    fn with_generated(&self, id: &str) -> Value {
        let mut entry = Value::from(
            members(self.installation.provider_entry(id))
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect::<Map<_, _>>(),
        );
        let generated =
            rewrite::read_value(&self.installation.agent_folder(MAIN).join("models.json")).unwrap_or_default();
        let generated = &generated["providers"][id];
        if self.installation.text(&entry["baseUrl"]).is_none() && generated["baseUrl"].is_string() {
            (entry["baseUrl"], entry["api"]) = (generated["baseUrl"].clone(), generated["api"].clone());
        }
        entry
    }

    /// `baseUrl`, `api` and `headers`, which providers and models both have.
    fn address(&mut self, id: &str, written: &Value) -> Value {
        let mut entry = json!({});
        let api = written["api"].as_str();
        if let Some(mut url) = self.installation.text(&written["baseUrl"]) {
            if api == Some("ollama") && !url.trim_end_matches('/').ends_with("/v1") {
                url = format!("{}/v1", url.trim_end_matches('/'));
            }
            entry["baseUrl"] = match url.contains('?') {
                true => {
                    self.reference(id, &variable_name(id, "BASE_URL"), &Secret::Known { value: url, variable: None })
                }
                false => url,
            }
            .into();
        }
        match api {
            Some("ollama") => entry["api"] = "openai-completions".into(),
            Some("azure-openai-responses") => entry["api"] = "openai-responses".into(),
            Some(api) => entry["api"] = api.into(),
            None => {}
        }
        for (name, value) in members(&written["headers"]).chain(members(&written["request"]["headers"])) {
            entry["headers"][name] = match self.keyring.secret(value) {
                Some(Secret::Known { value: text, .. }) if *value == text && !config::names_a_secret(name) => text,
                Some(secret) => self.reference(id, &variable_name(id, name), &secret),
                None => continue,
            }
            .into();
        }
        entry
    }

    fn model(&mut self, provider: &str, shared: &Value, written: &Value) -> Option<Value> {
        let id = self.installation.text(&written["id"])?;
        let mut entry = json!({ "id": id });
        let mut address = self.address(provider, written);
        if address
            .get("api")
            .is_some_and(|api| serde_json::from_value::<protocol::ProviderProtocol>(api.clone()).is_err())
        {
            self.leave(
                format!("{provider}/{id} speaks a protocol that pinchhit does not"),
                "take it out of pinchhit's chains",
            );
            return None;
        }
        if let (Some(entry), Some(address)) = (entry.as_object_mut(), address.as_object_mut()) {
            entry.append(address);
        }
        let count = |value: &Value| value.as_f64().filter(|&count| count >= 1.0).map(|count| count as u64);
        if let Some(window) = count(&written["contextTokens"]).or(count(&written["contextWindow"])) {
            entry["contextWindow"] = window.into();
        }
        if let Some(cap) = count(&written["maxTokens"]).or(count(&shared["maxTokens"])) {
            entry["maxTokens"] = cap.into();
        }
        // OpenClaw's wizard writes `false` and zero prices for what it does not know. Believing them would give a
        // thinking model a short timer, and let a budget overspend.
        if written["reasoning"] == true {
            entry["reasoning"] = true.into();
        }
        let cost = &written["cost"];
        if cost["input"].as_f64().zip(cost["output"].as_f64()).is_some_and(|(input, output)| input + output > 0.0) {
            let is_rate = |(key, rate): &(&String, &Value)| {
                ["input", "output"].contains(&key.as_str()) || key.starts_with("cache") && rate.as_f64() > Some(0.0)
            };
            entry["cost"] = members(cost).filter(is_rate).map(|(key, rate)| (key, rate.clone())).collect();
        }
        if written["input"].is_array() {
            entry["input"] = written["input"].clone();
        }
        for (key, value) in members(&written["compat"]) {
            match serde_json::from_value::<protocol::Compat>(json!({ key: value })) {
                Ok(_) => entry["compat"][key] = value.clone(),
                Err(_) => self.leave(
                    format!("`compat.{key}` at `{provider}` has no counterpart"),
                    "`pinchhit doctor` shows whether its models work without it",
                ),
            }
        }
        (members(&entry).count() > 1).then_some(entry)
    }

    /// `${NAME}` for a secret, which is drafted for `.env` under a name that holds nothing else.
    fn reference(&mut self, provider: &str, wanted: &str, secret: &Secret) -> String {
        let name = match secret {
            Secret::Known { value, variable } => {
                let stem = variable.as_deref().unwrap_or(wanted);
                let mut names =
                    (1..).map(|number| if number == 1 { stem.to_owned() } else { format!("{stem}_{number}") });
                let is_usable = |name: &String| {
                    let taken = [
                        self.draft.secrets.get(name).map(String::as_str),
                        self.environment.get(name),
                        self.environment.saved(name),
                    ];
                    taken.into_iter().flatten().all(|taken| taken == value)
                };
                let name = names.find(is_usable).unwrap_or_default();
                self.draft.secrets.insert(name.clone(), value.clone());
                name
            }
            Secret::Unset(name) => name.clone(),
            Secret::OutOfReach(place) => {
                self.leave(
                    format!("a secret of `{provider}` is {place}"),
                    format!("add {wanted}=… to {}", self.home.env_file().display()),
                );
                wanted.to_owned()
            }
        };
        format!("${{{name}}}")
    }
}

fn usual_variable(id: &str) -> String {
    let usual = Builtin::find(id).and_then(|builtin| builtin.key_variables.first());
    usual.map_or_else(|| variable_name(id, "API_KEY"), |&name| name.to_owned())
}

fn variable_name(provider: &str, what: &str) -> String {
    let name = format!("{provider}_{what}").to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| c.is_ascii_digit()) { format!("_{name}") } else { name }
}
