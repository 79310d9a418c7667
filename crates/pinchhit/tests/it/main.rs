//! End-to-end tests: the real binary, real sockets on loopback, a scratch home and simulated providers.

mod admin;
mod cli;
mod docs;
mod failover;
mod fleet;
mod harness;
mod http2;
mod last_valid_config;
mod limits;
mod memory;
mod money;
mod ollama;
mod repairs;
mod reporting;
mod running;
mod security;
mod setup;
mod startup;
mod transport;
mod upgrade;
