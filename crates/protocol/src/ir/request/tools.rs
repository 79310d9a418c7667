//! Tools, and portable tool names that every API accepts.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::Failure;
use crate::request::call_ids::{hash_id, is_name_byte};
use crate::request::context::{TranslationContext, build_untranslatable_error};
use crate::request::schema::Schema;
use crate::request::{CallerTool, ToolKind};
use json::Str;

const MAX_NAME_LENGTH: usize = 64;
/// The namespace of the tools that Codex's prompts reference by unqualified name.
const DEFAULT_NAMESPACE: &str = "functions";
/// Name prefixes of server-side tools that clients declare in every request, whether needed or not.
const OPTIONAL_TOOLS: [&str; 9] = [
    "web_search",
    "web_fetch",
    "tool_search",
    "image_generation",
    "advisor",
    "googleSearch",
    "google_search",
    "urlContext",
    "url_context",
];

#[derive(Default)]
pub struct Tools<'a> {
    pub list: Vec<Tool<'a>>,
    pub choice: Option<ToolChoice<'a>>,
    pub allows_parallel_calls: Option<bool>,
    /// If not empty, the model may call only these.
    pub allowed: Vec<Str<'a>>,
    /// The names of tools that the history has removed.
    pub withdrawn: BTreeSet<&'a [u8]>,
    /// Server-side tools of the client's usual provider.
    pub hosted: Vec<Str<'a>>,
}

#[derive(Clone, Copy, Default)]
pub struct Tool<'a> {
    pub name: ToolName<'a>,
    pub description: Str<'a>,
    pub parameters: Schema<'a>,
    pub is_strict: bool,
    pub kind: ToolKind,
}

#[derive(Clone, Copy, Default)]
pub struct ToolName<'a> {
    pub namespace: Str<'a>,
    pub name: Str<'a>,
}

#[derive(Clone, Copy)]
pub enum ToolChoice<'a> {
    Auto,
    None,
    Any,
    Named(ToolName<'a>),
}

impl<'a> From<Str<'a>> for ToolName<'a> {
    fn from(name: Str<'a>) -> Self {
        Self { namespace: Str::default(), name }
    }
}

impl<'a> ToolName<'a> {
    fn key(self) -> (&'a [u8], &'a [u8]) {
        (self.namespace.escaped(), self.name.escaped())
    }
}

impl<'a> Tools<'a> {
    pub fn is_forced(&self) -> bool {
        matches!(self.choice, Some(ToolChoice::Any | ToolChoice::Named(_)))
    }

    pub fn adapt_to_target(&mut self, context: &'a TranslationContext<'a>) -> Result<Names<'a>, Failure> {
        for &hosted in &self.hosted {
            // If a search tool is the only tool, an answer without it would be fabricated.
            let is_optional = OPTIONAL_TOOLS.iter().any(|start| hosted.escaped().starts_with(start.as_bytes()));
            if !is_optional || self.list.is_empty() {
                return Err(build_untranslatable_error("tool", hosted));
            }
            context.note_omission(hosted);
        }
        let allowed: HashSet<_> = self.allowed.iter().map(|name| name.escaped()).collect();
        let mut names = Names::new(context, self.list.len());
        self.list.retain_mut(|tool| {
            let name = tool.name.name.escaped();
            (allowed.is_empty() || allowed.contains(name))
                && !self.withdrawn.contains(name)
                && names.register_tool(tool)
        });
        if let Some(ToolChoice::Named(chosen)) = &mut self.choice {
            *chosen = names.get_portable_name(*chosen);
            if !self.list.iter().any(|tool| tool.name.name == chosen.name) {
                return Err(build_untranslatable_error("chosen tool", chosen.name));
            }
            if context.compat().supports_named_tool_choice == Some(false) {
                context.add_note("offered only the chosen tool, since the model refuses a choice by name");
                self.list.retain(|tool| tool.name.name == chosen.name);
                self.choice = Some(ToolChoice::Any);
            }
        }
        let has_strict_mode =
            context.target.api().spec().has_strict_tools && context.compat().supports_strict_mode != Some(false);
        for tool in self.list.iter_mut().filter(|tool| tool.is_strict) {
            tool.is_strict = has_strict_mode && tool.parameters.is_strict_compatible(false);
            if !tool.is_strict {
                context.note_omission("strict");
            }
        }
        Ok(names)
    }
}

pub struct Names<'a> {
    context: &'a TranslationContext<'a>,
    /// Maps each portable name to the tool's original namespace and name.
    owners: HashMap<&'a [u8], (&'a [u8], &'a [u8])>,
    changed: HashMap<String, CallerTool>,
}

impl<'a> Names<'a> {
    fn new(context: &'a TranslationContext<'a>, count: usize) -> Self {
        Self { context, owners: HashMap::with_capacity(count), changed: HashMap::new() }
    }

    /// Assigns the tool its portable name. Returns false for a duplicate declaration.
    fn register_tool(&mut self, tool: &mut Tool<'a>) -> bool {
        let own = tool.name;
        tool.name = self.get_portable_name(own);
        if self.owners.insert(tool.name.name.escaped(), own.key()).is_some() {
            return false;
        }
        if tool.name.key() != own.key() || tool.kind != ToolKind::Function {
            let namespace = own.namespace.filled().map(|namespace| namespace.decode().into_owned());
            let caller_tool = CallerTool { name: own.name.decode().into_owned(), namespace, kind: tool.kind };
            self.changed.insert(tool.name.name.decode().into_owned(), caller_tool);
        }
        true
    }

    /// Returns a unique name of at most 64 characters of `[A-Za-z0-9_-]`, without a namespace.
    pub fn get_portable_name(&self, own: ToolName<'a>) -> ToolName<'a> {
        let is_bare = own.namespace.is_empty() || own.namespace == DEFAULT_NAMESPACE;
        let joint = Str::from_escaped(if own.namespace.escaped().ends_with(b"__") { "" } else { "__" });
        let full = if is_bare { own.name } else { self.context.alloc_concat(&[own.namespace, joint, own.name]) };
        let bytes = full.escaped();
        let starts_well = |first: &u8| {
            first.is_ascii_alphabetic()
                || *first == b'_'
                || !self.context.target.api().spec().requires_alphabetic_tool_name_start
        };
        let is_valid = bytes.len() <= MAX_NAME_LENGTH
            && bytes.first().is_some_and(starts_well)
            && bytes.iter().all(|&byte| is_name_byte(byte));
        if is_valid && self.owners.get(bytes).is_none_or(|owner| *owner == own.key()) {
            return full.into();
        }
        let suffix = hash_id(bytes, own.namespace.escaped().len() as u64);
        let readable = bytes.iter().map(|&byte| if is_name_byte(byte) { char::from(byte) } else { '_' });
        let readable: String = readable
            .skip_while(|letter| !letter.is_ascii_alphabetic())
            .take(MAX_NAME_LENGTH - 1 - suffix.len())
            .collect();
        self.context.alloc_text(format!("{readable}_{suffix}")).into()
    }

    pub fn into_changed(self) -> HashMap<String, CallerTool> {
        self.changed
    }
}
