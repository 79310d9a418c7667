//! Tool calls: `assembler` builds them from deltas, and `finalize` repairs and validates them at the end of the
//! response.

mod arguments;
mod assembler;
mod finalize;

pub(crate) use assembler::CallDelta;

use crate::ir::event::EscapedString;
use crate::response::event_buffer::degeneration::DegenerationDetector;
use crate::{Request, ResponsePlan, ToolKind};
use arguments::ArgumentScanner;
use json::{Str, Value};

pub(crate) const MAX_TOOL_CALLS: usize = 1024;

#[derive(Clone, Debug, Default)]
pub(crate) struct Call {
    /// Identifies the call in the provider's later events. The upper 32 bits are the index of its choice.
    pub key: u64,
    pub id: EscapedString,
    pub name: EscapedString,
    pub namespace: EscapedString,
    pub kind: ToolKind,
    /// The streamed arguments: JSON inside a string, still escaped.
    pub fragments: Vec<u8>,
    pub scanner: ArgumentScanner,
    pub detector: DegenerationDetector,
    /// The arguments as JSON, or the plain text of a free-form call.
    pub arguments: Vec<u8>,
    /// The provider marked the call as complete.
    pub is_closed: bool,
    /// The escaped signature, for clients that store it on the call.
    pub signature: Vec<u8>,
}

impl Call {
    pub fn new(key: u64, id: Value<'_>, name: Value<'_>) -> Self {
        Self { key, id: EscapedString::new(id.str()), name: EscapedString::new(name.str()), ..Self::default() }
    }

    /// Sets the complete arguments, given as JSON or as a string that contains JSON.
    pub fn with_arguments(mut self, arguments: Value<'_>) -> Self {
        match arguments.as_str() {
            Some(text) => self.fragments = text.escaped().to_vec(),
            None if arguments.is_null() => {}
            None => self.arguments = arguments.raw().to_vec(),
        }
        self
    }

    fn choice_index(&self) -> u64 {
        self.key >> 32
    }
}

#[derive(Clone, Copy)]
pub(crate) struct DeclaredTools<'a> {
    pub plan: &'a ResponsePlan,
    pub request: Option<&'a Request>,
}

impl DeclaredTools<'_> {
    /// Whether the request declares a tool that the provider knows as `name`.
    pub fn contains(self, name: Str<'_>) -> bool {
        self.plan.tools.contains_key(&*name.decode())
            || self.request.is_some_and(|request| request.find_tool(name).is_some())
    }

    /// Whether text in the form of a call can only be a call that the server failed to parse.
    pub fn expects_calls(self) -> bool {
        self.request.is_some_and(|request| {
            request.has_tools() && !request.wants_structured_output() && !request.forbids_tool_calls()
        })
    }
}
