//! Every fuzz target in one binary, so that it is built once. `FUZZ_TARGET` picks one; `fuzz/run` sets it.

#![no_main]

mod assembler;
mod classify;
mod configuration;
mod json;
mod knobs;
mod mutate;
mod repair;
mod reply;
mod request;
mod signature;
mod validator;

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> =
    LazyLock::new(|| match std::env::var("FUZZ_TARGET").unwrap_or_default().as_str() {
        "assembler" => assembler::check,
        "classify" => classify::check,
        "config" => configuration::check,
        "json" => json::check,
        "repair" => repair::check,
        "reply" => reply::check,
        "request" => request::check,
        "signature" => signature::check,
        "validator" => validator::check,
        other => panic!("`{other}` is no fuzz target: use fuzz/run"),
    });

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mutate::mutate(data, size, max_size, seed)
});
