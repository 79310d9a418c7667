//! Providers: the file's entries over the built-in table, with their keys.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use http::HeaderMap;
use policy::KeyId;
use upstream::{ApiKey, CredentialProvider, Endpoint, KeyCommand, KeyHeader};

use crate::builtin::{self, Builtin, Kind};
use crate::document::{Document, KeyPath};
use crate::endpoint;
use crate::environment::refuse_unexpanded;
use crate::model::Model;
use crate::problem::{Fault, nearest, quote};
use crate::settings::{self, AuthHeader, OneOrMany};

#[derive(Debug)]
pub struct Provider {
    pub id: Arc<str>,
    /// One for each key. Never empty.
    pub credentials: Vec<CredentialProvider>,
    /// Where its first key was found, if in one of its usual variables.
    pub key_variable: Option<&'static str>,
    pub endpoint: Endpoint,
    pub builtin: Option<&'static Builtin>,
}

impl Provider {
    /// In the order of `credentials`. A changed key or base URL changes the id.
    pub fn key_ids(&self) -> Vec<KeyId> {
        self.credentials.iter().map(|source| KeyId(source.compute_id(&self.id, &self.endpoint))).collect()
    }

    /// 0 if the provider needs no credentials.
    pub fn count_keys(&self) -> usize {
        self.credentials.iter().filter(|source| !matches!(source, CredentialProvider::None)).count()
    }
}

/// A provider that can be used, and all that its models are made from.
pub(crate) struct ResolvedProvider {
    pub provider: Arc<Provider>,
    pub auth: Option<KeyHeader>,
    pub headers: HeaderMap,
    pub compat: protocol::Compat,
    pub timeouts: settings::Timeouts,
    pub listed: HashMap<String, Listed>,
}

/// A model with an entry of its own.
pub(crate) struct Listed {
    pub settings: settings::Model,
    pub endpoint: Endpoint,
    pub headers: HeaderMap,
}

/// Every provider that a ref may name, or why it cannot be used.
#[derive(Clone)]
pub(crate) struct Providers(BTreeMap<String, Result<Arc<ResolvedProvider>, Fault>>);

impl Providers {
    pub fn new(
        entries: &BTreeMap<String, settings::Provider>,
        listener: SocketAddr,
        folder: &Path,
        document: &mut Document,
    ) -> Self {
        let mut providers = BTreeMap::new();
        for (id, entry) in entries {
            let path = KeyPath::of(&["models", "providers", id]);
            if id.is_empty() || id.contains(|c: char| c == '/' || !c.is_ascii_graphic()) {
                let message = format!("{} cannot be a provider's id", quote(id));
                document.report(&path, Fault::new(message, "use ASCII with no slash or space"));
            }
            providers.insert(id.clone(), Entry { id, entry, path, listener, folder, document }.offer());
        }
        for builtin in builtin::ALL {
            let written = entries.keys().find(|id| Builtin::find(id).is_some_and(|found| found.id() == builtin.id()));
            for &id in builtin.ids.iter().filter(|&&id| !entries.contains_key(id)) {
                let (entry, path) = (&settings::Provider::default(), KeyPath::default());
                let offer = match written {
                    Some(written) => providers[written].clone(),
                    None => Entry { id, entry, path, listener, folder, document }.offer(),
                };
                providers.insert(id.to_owned(), offer);
            }
        }
        Providers(providers)
    }

    /// `None` for a provider that is neither written nor built in.
    pub fn get(&self, id: &str) -> Option<&Result<Arc<ResolvedProvider>, Fault>> {
        self.0.get(id).or_else(|| self.0.get(&id.to_ascii_lowercase()))
    }

    pub fn unknown(&self, id: &str) -> Fault {
        let add = "add it under `models.providers` with its `baseUrl`";
        let remedy = match nearest(id, self.0.keys().map(String::as_str)) {
            Some(known) => format!("did you mean `{known}`? If not, {add}"),
            None => add.to_owned(),
        };
        Fault::new(format!("there is no provider {}", quote(id)), remedy)
    }

    /// An entry in `models` whose `id` is the whole ref describes another model, and so does nothing for this one.
    pub fn warn_if_listed_by_ref(&self, model: &Model, document: &mut Document) {
        let Some(Ok(offer)) = self.get(&model.provider.id) else { return };
        if offer.listed.contains_key(&*model.name) && !offer.listed.contains_key(model.id()) {
            let message = format!("the entry with the id {} does not apply to that ref", quote(&model.name));
            let remedy = format!("leave the provider out of the id: {}", quote(model.id()));
            let path = KeyPath::of(&["models", "providers", &model.provider.id, "models"]);
            document.warn(&path, Fault::new(message, remedy));
        }
    }

    pub fn offers(&self) -> impl Iterator<Item = &ResolvedProvider> {
        self.0.values().flatten().map(|offer| &**offer)
    }
}

/// One provider being resolved. A built-in one that is not in the file has an empty entry and path.
struct Entry<'a, 'd> {
    id: &'a str,
    entry: &'a settings::Provider,
    path: KeyPath,
    listener: SocketAddr,
    folder: &'a Path,
    document: &'a mut Document<'d>,
}

impl Entry<'_, '_> {
    fn offer(mut self) -> Result<Arc<ResolvedProvider>, Fault> {
        let entry = self.entry;
        if let Some(name) = self.unset(|at| !at.is_within(&self.path.key("apiKey"))) {
            return Err(self.document.environment.unset(&name));
        }
        let builtin = Builtin::find(self.id);
        let endpoint = self.endpoint(&self.path.clone(), entry.base_url.as_deref(), entry.api);
        let headers = self.document.accept(&self.path.key("headers"), endpoint::header_map(&entry.headers));
        let auth = match &entry.auth_header {
            Some(AuthHeader::Bearer(true)) => Some(KeyHeader::Bearer),
            Some(AuthHeader::Named(name)) => {
                self.document.accept(&self.path.key("authHeader"), endpoint::header_name(name).map(KeyHeader::Named))
            }
            Some(AuthHeader::Bearer(false)) | None => None,
        };
        let key_command = self.key_command();
        let written_keys = self.written_keys();
        let endpoint = endpoint?;
        let listed = self.listed(&endpoint);
        let (mut keys, mut key_variable) = (written_keys?, None);
        if let (None, None, Some(builtin)) = (&entry.api_key, &key_command, builtin) {
            let found = self.find_environment_key(builtin, &endpoint)?;
            (key_variable, keys) =
                (found.as_ref().map(|(name, _)| *name), found.into_iter().map(|(_, key)| key).collect());
        }
        if !keys.is_empty() && !endpoint.is_encrypted() && !endpoint.is_local() {
            let message = format!("the key of `{}` travels unencrypted", self.id);
            self.document.warn(&self.path.key("baseUrl"), Fault::new(message, "use https://"));
        }
        let credentials = match key_command {
            Some(command) => vec![CredentialProvider::Command(command)],
            None if keys.is_empty() => vec![CredentialProvider::None],
            None => keys.into_iter().map(CredentialProvider::StaticKey).collect(),
        };
        Ok(Arc::new(ResolvedProvider {
            provider: Arc::new(Provider { id: self.id.into(), credentials, key_variable, endpoint, builtin }),
            auth,
            headers: headers.unwrap_or_default(),
            compat: entry.compat.clone().unwrap_or_default(),
            timeouts: entry.timeouts,
            listed,
        }))
    }

    fn is_written(&self) -> bool {
        self.path != KeyPath::default()
    }

    /// An unset variable in this entry, among the places that `wanted` picks.
    fn unset(&self, wanted: impl Fn(&KeyPath) -> bool) -> Option<String> {
        let mut unset = self.document.unset_within(&self.path).take_while(|_| self.is_written());
        unset.find(|(at, _)| wanted(at)).map(|(_, name)| name.clone())
    }

    fn endpoint(
        &mut self,
        owner: &KeyPath,
        url: Option<&str>,
        api: Option<protocol::ProviderProtocol>,
    ) -> Result<Endpoint, Fault> {
        let result = endpoint::build_endpoint(url, api, Builtin::find(self.id)).and_then(|endpoint| {
            if !endpoint::reaches_listener(&endpoint, self.listener) {
                return Ok(endpoint);
            }
            let message = format!("the provider `{}` points at this gateway itself ({})", self.id, self.listener);
            Err(Fault::new(message, "set its `baseUrl` to the model server's address, or change `gateway.port`"))
        });
        match &result {
            Err(fault) if self.is_written() && url.is_some() => {
                self.document.report(&owner.key("baseUrl"), fault.clone())
            }
            Err(fault) if self.is_written() => self.document.report(owner, fault.clone()),
            _ => {}
        }
        result
    }

    fn listed(&mut self, shared: &Endpoint) -> HashMap<String, Listed> {
        let mut listed = HashMap::new();
        for (index, model) in self.entry.models.iter().enumerate() {
            let path = self.path.key("models").item(index);
            let endpoint = match (&model.base_url, model.api) {
                (None, None) => Ok(shared.clone()),
                (url, api) => {
                    let url = url.as_deref().or(self.entry.base_url.as_deref());
                    self.endpoint(&path, url, api.or(self.entry.api))
                }
            };
            let headers = self.document.accept(&path.key("headers"), endpoint::header_map(&model.headers));
            if let (Ok(endpoint), Some(headers)) = (endpoint, headers)
                && listed.insert(model.id.clone(), Listed { settings: model.clone(), endpoint, headers }).is_some()
            {
                let message = format!("the model {} is listed twice", quote(&model.id));
                self.document.report(&path.key("id"), Fault::new(message, "merge the two entries"));
            }
        }
        listed
    }

    fn key_command(&mut self) -> Option<KeyCommand> {
        let path = self.path.key("apiKeyCommand");
        let argv = match self.entry.api_key_command.as_ref()? {
            OneOrMany::One(line) if !line.trim().is_empty() => vec!["sh".to_owned(), "-c".to_owned(), line.clone()],
            OneOrMany::Many(argv) if !argv.is_empty() => argv.clone(),
            _ => {
                return self
                    .document
                    .accept(&path, Err(Fault::new("the command is empty", "fill it in, or remove it")));
            }
        };
        if self.entry.api_key.is_some() {
            self.document.report(&path, Fault::new("`apiKey` and `apiKeyCommand` are both set", "keep one"));
        }
        Some(KeyCommand { argv, working_directory: self.folder.to_owned() })
    }

    fn written_keys(&mut self) -> Result<Vec<ApiKey>, Fault> {
        let path = self.path.key("apiKey");
        let written = match &self.entry.api_key {
            Some(OneOrMany::One(key)) => std::slice::from_ref(key),
            Some(OneOrMany::Many(keys)) => keys,
            None => &[],
        };
        let mut keys = Vec::new();
        let mut seen = HashSet::new();
        for key in written.iter().map(|key| key.trim()).filter(|key| !key.is_empty()) {
            if let Err(fault) = refuse_unexpanded(key) {
                self.document.report(&path, fault);
            } else if let Some(parsed) = ApiKey::parse(key) {
                keys.extend(seen.insert(key).then_some(parsed));
            } else {
                self.document.report(&path, malformed_key("this key"));
            }
        }
        match self.unset(|_| true).map(|name| self.document.environment.unset(&name)) {
            Some(fault) if keys.is_empty() => return Err(fault),
            Some(fault) => self.document.warn(&path, fault),
            None => {}
        }
        Ok(keys)
    }

    /// The first of the built-in provider's key variables that is set, with its key.
    fn find_environment_key(
        &self,
        builtin: &Builtin,
        endpoint: &Endpoint,
    ) -> Result<Option<(&'static str, ApiKey)>, Fault> {
        let environment = &self.document.environment;
        match builtin.key_variables.iter().find_map(|&name| Some((name, environment.get(name)?))) {
            Some((name, key)) => Ok(Some((name, ApiKey::parse(key).ok_or_else(|| malformed_key(name))?))),
            None if builtin.kind != Kind::Hosted || endpoint.is_local() => Ok(None),
            None => Err(environment.unset(builtin.key_variables[0])),
        }
    }
}

fn malformed_key(what: &str) -> Fault {
    let message = format!("{what} holds a space, a line break or a character that is not ASCII");
    Fault::new(message, "copy the key again, alone; several keys go in a list under `apiKey`")
}
