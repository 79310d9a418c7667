//! Replies from scripted providers, as strict callers hear them.

mod caller;
mod provider;
mod turn;

mod assembler;
mod constraints;
mod cuts;
mod degeneration;
mod errors;
mod failures;
mod fast_path;
mod healthy;
mod heartbeats;
mod hidden_reasoning;
mod keys;
mod limits;
mod normalization;
mod pricing;
mod recovery;
mod responses;
mod signatures;
mod validator;

use protocol::ClientProtocol;

/// Every caller with every provider.
fn pairs() -> impl Iterator<Item = (ClientProtocol, ClientProtocol)> {
    ClientProtocol::ALL.into_iter().flat_map(|caller| ClientProtocol::ALL.map(|provider| (caller, provider)))
}
