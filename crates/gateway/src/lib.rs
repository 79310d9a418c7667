//! The HTTP server: model APIs, sessions, admin API and the embedded UI.

mod admin;
pub mod api;
mod events;
mod guard;
mod models;
mod observer;
mod operations;
mod routes;
mod server;
mod sessions;
mod state;
mod storage;
mod ui;

pub use server::{Handover, Options, Server, StartError, start, succeed};
