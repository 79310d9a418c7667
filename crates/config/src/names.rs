//! What a caller may send as `model`, and the route that each name stands for.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::RwLock;

use crate::agents::{self, Agent, Roster};
use crate::catalogue::Catalogue;
use crate::document::{Document, KeyPath};
use crate::model::split_ref;
use crate::pattern;
use crate::problem::{Fault, choose_from, quote};
use crate::provider::Providers;
use crate::route::{Resolved, Route, RouteOptions, member_name};

/// Callers choose these names, so only so many are remembered.
const MAX_UNLISTED: usize = 1024;

pub(crate) struct Names {
    pub providers: Providers,
    /// The names worth showing, in order.
    pub listed: Vec<Arc<str>>,
    pub aliases: HashMap<String, String>,
    exact: HashMap<Arc<str>, Resolved>,
    patterns: Vec<(String, Resolved)>,
    /// Each model that the file names, with no fallbacks.
    alone: HashMap<Arc<str>, Arc<Route>>,
    unlisted: RwLock<HashMap<Arc<str>, Arc<Route>>>,
    options: RouteOptions,
}

impl Names {
    pub fn new(
        agents: &[Agent],
        routes: &BTreeMap<String, String>,
        roster: &mut Roster,
        document: &mut Document,
    ) -> Self {
        let mut names = Names {
            providers: roster.providers.clone(),
            listed: Vec::new(),
            aliases: roster.aliases.iter().cloned().collect(),
            exact: HashMap::new(),
            patterns: Vec::new(),
            alone: HashMap::new(),
            unlisted: RwLock::default(),
            options: agents[0].plan.options.clone(),
        };
        for agent in agents {
            let id = &agent.route.name;
            names.add(id, Arc::clone(&agent.route).into());
            names.exact.insert(format!("{id}:{}", crate::SUBAGENT).into(), Arc::clone(&agent.subagent).into());
            if &**id == crate::MAIN || !Arc::ptr_eq(&agent.route, &agent.subagent) {
                names.add(&agents::subagent_name(id), Arc::clone(&agent.subagent).into());
            }
        }
        let routes = names.check_routes(routes, roster, document);
        names.add_refs(agents, roster);
        for (alias, name) in &roster.aliases {
            if let Some(resolved) = names.resolve(name) {
                names.add(alias, resolved);
            }
        }
        let routes: Vec<_> = routes.into_iter().filter_map(|(name, to)| Some((name, names.resolve(to)?))).collect();
        for (name, resolved) in routes {
            match name.contains('*') {
                true => names.patterns.push((name.to_owned(), resolved)),
                false => names.add(name, resolved),
            }
        }
        names
    }

    /// A name that is written out beats a pattern, which beats a ref that the file does not mention.
    pub fn resolve(&self, name: &str) -> Option<Resolved> {
        let by_pattern = || self.patterns.iter().find(|(known, _)| pattern::matches(known, name)).map(|(_, to)| to);
        self.exact.get(name).or_else(by_pattern).cloned().or_else(|| self.alone(name).map(Resolved::from))
    }

    pub fn alone(&self, name: &str) -> Option<Arc<Route>> {
        if let Some(route) = self.alone.get(name).cloned().or_else(|| self.unlisted.read().get(name).cloned()) {
            return Some(route);
        }
        self.providers.get(split_ref(name).ok()?.0)?;
        let member = agents::member(name, &self.providers, &mut Catalogue::default()).ok()?;
        let route = Route::alone(member, &self.options);
        let mut unlisted = self.unlisted.write();
        if unlisted.len() >= MAX_UNLISTED {
            unlisted.clear();
        }
        unlisted.insert(Arc::clone(&route.name), Arc::clone(&route));
        Some(route)
    }

    fn add(&mut self, name: &str, resolved: Resolved) {
        let name: Arc<str> = name.into();
        if self.exact.insert(Arc::clone(&name), resolved).is_none() {
            self.listed.push(name);
        }
    }

    /// The routes that lead somewhere, in the file's order. Their refs join the roster.
    fn check_routes<'r>(
        &self,
        routes: &'r BTreeMap<String, String>,
        roster: &mut Roster,
        document: &mut Document,
    ) -> Vec<(&'r str, &'r str)> {
        let path = KeyPath::of(&["routes"]);
        let mut sound = Vec::new();
        for (name, to) in document.in_file_order(&path, routes) {
            let is_known = self.exact.contains_key(to.as_str()) || roster.enrol(to).is_ok();
            if self.exact.contains_key(name) {
                let message = format!("{} is already an agent's name", quote(name));
                document.report(&path.key(name), Fault::new(message, "change that agent's chain instead"));
            } else if is_known {
                sound.push((name, to.trim()));
            } else if !document.has_gap(&KeyPath::of(&["agents", "entries"])) {
                let known: Vec<&str> = self.listed.iter().map(|name| &**name).collect();
                let message = format!("{} is neither an agent nor a ref", quote(to));
                document.report(&path.key(name), Fault::new(message, choose_from(to, &known)));
            }
        }
        sound
    }

    fn add_refs(&mut self, agents: &[Agent], roster: &Roster) {
        // A model runs alone in the options of the first agent that chains it.
        let chained =
            agents.iter().flat_map(|agent| agent.plan.members.iter().map(|member| (member, &agent.plan.options)));
        for (member, options) in chained.chain(roster.members.iter().map(|member| (member, &self.options))) {
            self.alone.entry(Arc::clone(member_name(member))).or_insert_with(|| Route::alone(member.clone(), options));
        }
        let main = &agents[0];
        let mut start = 0;
        for member in &main.plan.members {
            if start < main.route.models.len() {
                self.add(member_name(member), Resolved { route: Arc::clone(&main.route), start });
            }
            start += usize::from(member.is_ok());
        }
        for name in roster.members.iter().map(member_name) {
            if !self.exact.contains_key(name) {
                self.add(name, Arc::clone(&self.alone[name]).into());
            }
        }
    }
}
