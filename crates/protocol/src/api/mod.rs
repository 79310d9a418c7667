//! The supported APIs, one directory each, and the two seams through which shared code reaches them.

mod chat;
mod client;
mod gemini;
mod messages;
mod openai;
mod provider;
mod responses;

pub use client::{ClientProtocol, model_entry, model_list, token_count_reply};
use provider::ProviderAdapter;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! register_provider_protocols {
    ($($variant:ident $name:literal $adapter:path,)*) => {
        /// A wire format that a provider accepts.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
        pub enum ProviderProtocol {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl ProviderProtocol {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$variant),*];

            /// The value of `api` in the configuration. Signature tags contain a hash of it, so it must not change.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub(crate) fn adapter(self) -> &'static dyn ProviderAdapter {
                match self {
                    $(Self::$variant => &$adapter,)*
                }
            }
        }
    };
}

register_provider_protocols! {
    Chat "openai-completions" chat::Chat,
    Responses "openai-responses" responses::Responses,
    Messages "anthropic-messages" messages::Messages,
    Gemini "google-generative-ai" gemini::Gemini,
}
