//! Turns the `agents` section into routes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::catalogue::Catalogue;
use crate::document::{Document, KeyPath};
use crate::model::{Model, split_ref};
use crate::price::Rates;
use crate::problem::{Fault, quote};
use crate::provider::Providers;
use crate::route::{Member, Route, RouteOptions, Skipped, member_name};
use crate::settings::{self, RefOrChain};
use crate::{MAIN, SUBAGENT};

/// The models that the file names, each built once, in the order of their first mention.
pub(crate) struct Roster {
    pub providers: Providers,
    pub members: Vec<Member>,
    /// Each alias with its ref.
    pub aliases: Vec<(String, String)>,
    positions: HashMap<String, usize>,
    catalogue: Catalogue,
}

/// Builds the model behind a ref. The error is for text that is no ref.
pub(crate) fn member(name: &str, providers: &Providers, catalogue: &mut Catalogue) -> Result<Member, Fault> {
    let (provider, id) = split_ref(name)?;
    let offer = providers.get(provider).cloned().unwrap_or_else(|| Err(providers.unknown(provider)));
    let model = offer.and_then(|offer| Model::new(name, id, &offer, catalogue));
    Ok(model.map(Arc::new).map_err(|fault| Skipped { model: name.into(), why: fault.message, remedy: fault.remedy }))
}

impl Roster {
    pub fn new(providers: Providers) -> Roster {
        let (members, aliases, positions, catalogue) = Default::default();
        Roster { providers, members, aliases, positions, catalogue }
    }

    /// Takes a ref or an alias.
    pub fn enrol(&mut self, name: &str) -> Result<Member, Fault> {
        let name = name.trim();
        let name = self.aliases.iter().find(|(alias, _)| alias == name).map_or(name, |(_, name)| name);
        if let Some(&position) = self.positions.get(name) {
            return Ok(self.members[position].clone());
        }
        let member = member(name, &self.providers, &mut self.catalogue)?;
        self.positions.insert(name.to_owned(), self.members.len());
        self.members.push(member.clone());
        Ok(member)
    }
}

/// A chain with what it inherits filled in.
#[derive(Clone, Default)]
pub(crate) struct Plan {
    pub members: Vec<Member>,
    pub options: RouteOptions,
    /// Even one that was refused, which is then not missing as well.
    has_primary: bool,
    /// Where its budget is written.
    budget_path: KeyPath,
}

pub(crate) struct Agent {
    pub plan: Plan,
    pub route: Arc<Route>,
    /// The agent's own route again, if it has no subagent settings.
    pub subagent: Arc<Route>,
}

pub(crate) fn subagent_name(agent: &str) -> String {
    if agent == MAIN { SUBAGENT.to_owned() } else { format!("{agent}:{SUBAGENT}") }
}

/// Every agent, `main` first.
pub(crate) fn agents(written: &settings::Agents, roster: &mut Roster, document: &mut Document) -> Vec<Agent> {
    let (defaults_path, entries_path) = (KeyPath::of(&["agents", "defaults"]), KeyPath::of(&["agents", "entries"]));
    let bare = settings::Agent::default();
    let mut entries = vec![(MAIN, written.entries.get(MAIN).unwrap_or(&bare))];
    entries.extend(document.in_file_order(&entries_path, &written.entries).into_iter().filter(|(id, _)| *id != MAIN));
    let mut planner = Planner { roster, document };
    planner.read_aliases(&written.defaults, &defaults_path, written);
    for (id, entry) in &entries {
        planner.read_aliases(entry, &entries_path.key(id), written);
    }
    let defaults = planner.agent_plan(&Plan::default(), &written.defaults, &defaults_path);
    let agents = entries.into_iter().map(|(id, entry)| {
        let path = entries_path.key(id);
        if !is_plain_name(id) || id == SUBAGENT {
            let message = format!("{} cannot be an agent's id", quote(id));
            planner.document.report(&path, Fault::new(message, "use letters, digits and -_. and not `subagent`"));
        }
        let plan = planner.agent_plan(&defaults, entry, &path);
        if !plan.has_primary && id == MAIN && !planner.document.has_gap(&KeyPath::default()) {
            let remedy = "add agents: { defaults: { model: { primary: \"provider/model\", fallbacks: [] } } }";
            planner.document.report(&defaults_path, Fault::new("no model is chained", remedy));
        }
        let route = planner.route(id, id, &plan, id);
        let layers =
            [(&written.defaults.subagents, defaults_path.key("subagents")), (&entry.subagents, path.key("subagents"))];
        let subagent = planner.subagent(id, &plan, layers).unwrap_or_else(|| Arc::clone(&route));
        Agent { plan, route, subagent }
    });
    agents.collect()
}

pub(crate) fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && plain_name(name) == name
}

/// The nearest text that can be an agent's id.
pub fn plain_name(name: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || "-_.".contains(c) { c } else { '-' };
    name.trim_start_matches('.').chars().map(plain).take(64).collect()
}

struct Planner<'a, 'd> {
    roster: &'a mut Roster,
    document: &'a mut Document<'d>,
}

impl Planner<'_, '_> {
    fn read_aliases(&mut self, agent: &settings::Agent, path: &KeyPath, all: &settings::Agents) {
        for (name, entry) in &agent.models {
            let path = path.key("models").key(name);
            let (Some(_), Some(alias)) = (self.document.accept(&path, split_ref(name)), &entry.alias) else { continue };
            let is_taken = [MAIN, SUBAGENT].contains(&alias.as_str())
                || all.entries.contains_key(alias)
                || self.roster.aliases.iter().any(|(known, target)| known == alias && target != name);
            if is_taken || alias.trim().is_empty() || alias.contains(|c: char| c == '/' || c.is_control()) {
                let remedy = "choose a name with no slash that no agent or other model has";
                self.document
                    .report(&path.key("alias"), Fault::new(format!("{} cannot be an alias", quote(alias)), remedy));
            } else if !self.roster.aliases.iter().any(|(known, _)| known == alias) {
                self.roster.aliases.push((alias.clone(), name.clone()));
            }
        }
    }

    fn agent_plan(&mut self, wider: &Plan, agent: &settings::Agent, path: &KeyPath) -> Plan {
        let mut plan = self.narrow(wider, agent.model.as_ref(), agent.timeouts, path);
        plan.options.system_prompt = agent.system_prompt.as_deref().map(Arc::from).or(plan.options.system_prompt);
        plan
    }

    fn subagent(&mut self, id: &str, agent: &Plan, layers: [(&settings::Subagents, KeyPath); 2]) -> Option<Arc<Route>> {
        let mut plan = None;
        for (written, path) in layers {
            if written.model.is_some() || written.timeouts != settings::Timeouts::default() {
                plan =
                    Some(self.narrow(plan.as_ref().unwrap_or(agent), written.model.as_ref(), written.timeouts, &path));
            }
        }
        let (plan, name) = (plan?, subagent_name(id));
        Some(self.route(&name, id, &plan, if plan.budget_path == agent.budget_path { id } else { &name }))
    }

    /// Everything is inherited unless it is written, but a new primary never inherits fallbacks.
    fn narrow(
        &mut self,
        wider: &Plan,
        model: Option<&RefOrChain>,
        timeouts: settings::Timeouts,
        owner: &KeyPath,
    ) -> Plan {
        let path = owner.key("model");
        let own = model.map(RefOrChain::to_chain).unwrap_or_default();
        let mut plan = wider.clone();
        plan.options.timeouts = timeouts.or(wider.options.timeouts);
        if let Some(primary) = &own.primary {
            plan.has_primary = true;
            plan.members = self.document.accept(&path.key("primary"), self.roster.enrol(primary)).into_iter().collect();
        }
        if let Some(fallbacks) = &own.fallbacks {
            if !plan.has_primary {
                self.document.report(&path, Fault::new("this chain has no `primary`", "add the model to ask first"));
            }
            plan.members.truncate(1);
            self.add_fallbacks(&mut plan.members, fallbacks, &path.key("fallbacks"));
        }
        if own.fallback_budget.is_some() {
            plan.budget_path = path.key("fallbackBudget");
        }
        let inherited = plan.options.chain;
        plan.options.chain = settings::Chain {
            cooldown_scope: own.cooldown_scope.or(inherited.cooldown_scope),
            mid_answer: own.mid_answer.or(inherited.mid_answer),
            retry_delays_seconds: own.retry_delays_seconds.or(inherited.retry_delays_seconds),
            fallback_on: own.fallback_on.or(inherited.fallback_on),
            fallback_budget: own.fallback_budget.or(inherited.fallback_budget),
            canary: own.canary.or(inherited.canary),
            ..settings::Chain::default()
        };
        plan
    }

    fn add_fallbacks(&mut self, members: &mut Vec<Member>, fallbacks: &[String], path: &KeyPath) {
        let mut seen: HashSet<Arc<str>> = members.iter().map(member_name).cloned().collect();
        for (index, name) in fallbacks.iter().enumerate() {
            let Some(member) = self.document.accept(&path.item(index), self.roster.enrol(name)) else { continue };
            if seen.insert(Arc::clone(member_name(&member))) {
                members.push(member);
            } else {
                let message = format!("{} is in this chain twice, and is asked once", quote(name));
                self.document.warn(&path.item(index), Fault::new(message, "remove it here"));
            }
        }
    }

    fn route(&mut self, name: &str, agent: &str, plan: &Plan, account: &str) -> Arc<Route> {
        let fallback_budget = plan.options.chain.fallback_budget.as_ref().map(|budget| budget.daily_usd);
        if fallback_budget.is_some() {
            warn_of_assumed_prices(plan.members.iter().skip(1).flatten(), &plan.budget_path, self.document);
        }
        let route = Route::new(name, &plan.members, &plan.options);
        Arc::new(Route { agent: Some(agent.into()), fallback_budget, budget_account: account.into(), ..route })
    }
}

/// A budget counts a model without a price at its provider's highest rates, and so is exhausted early.
pub(crate) fn warn_of_assumed_prices<'m>(
    models: impl Iterator<Item = &'m Arc<Model>>,
    budget: &KeyPath,
    document: &mut Document,
) {
    for model in models.filter(|model| model.get_price().is_none()) {
        let (provider, id) = (&model.provider.id, model.id());
        let remedy = format!(
            "add {{ id: {id:?}, cost: {{ input: …, output: … }} }} to `models.providers.{provider}.models`, \
             in dollars per million tokens (0 if it is free)"
        );
        let Rates { input, output, .. } = model.budget_price.base;
        let message = format!(
            "the price of {} is unknown, so this budget counts ${input} per million input tokens and ${output} per \
             million output tokens",
            quote(&model.name)
        );
        document.warn(budget, Fault::new(message, remedy));
    }
}
