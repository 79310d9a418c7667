//! Hosting platforms, and how each deviates from the conventions of the API that it serves.

use http::Uri;
use protocol::{ProviderCall, ProviderProtocol, Target};

use crate::auth::KeyHeader;

const AZURE_SUFFIXES: [&str; 6] =
    [".azure.com", ".azure.us", ".azure.cn", ".azure-api.net", ".azure-api.us", ".azure-api.cn"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Platform {
    /// The API as its vendor specifies it.
    Direct,
    Azure,
    Vertex,
}

impl Platform {
    pub(super) fn from_host(url: &Uri) -> Self {
        let host = url.host().unwrap_or_default().to_ascii_lowercase();
        // `cloudapp` names a virtual machine, which can run any server.
        if AZURE_SUFFIXES.iter().any(|suffix| host.ends_with(suffix)) && !host.contains(".cloudapp.") {
            Self::Azure
        } else if host.ends_with(".googleapis.com") && host.contains("aiplatform.") {
            Self::Vertex
        } else {
            Self::Direct
        }
    }

    /// The base path for a base URL that has none.
    pub(super) fn get_default_base_path(self, api: ProviderProtocol) -> Option<&'static str> {
        api.default_base_path(self == Self::Azure)
    }

    /// The path and query to append to the base URL.
    pub(super) fn get_operation_path(self, target: &Target, operation: ProviderCall) -> String {
        match self {
            Self::Direct | Self::Azure | Self::Vertex => target.path(operation),
        }
    }

    /// Azure and Vertex take a short-lived token as Bearer, and a static key in a header of its own.
    pub(super) fn get_default_key_header(self, api: ProviderProtocol, is_short_lived: bool) -> KeyHeader {
        match self {
            Self::Azure | Self::Vertex if is_short_lived => KeyHeader::Bearer,
            _ => api.key_header(self == Self::Azure).map_or(KeyHeader::Bearer, KeyHeader::Named),
        }
    }
}
