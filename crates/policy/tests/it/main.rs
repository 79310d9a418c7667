mod audiences;
mod cooldowns;
mod failures;
mod keys;
mod promises;
mod simulation;
mod timeouts;
mod world;
