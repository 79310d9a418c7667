use crate::Reason;

/// One row of the table in `rules`.
pub struct Rule {
    pub reason: Reason,
    pub statuses: Statuses,
    /// One of these is in the provider's own words or codes.
    pub says: &'static str,
    /// If there are any, one of these is somewhere in the error, its quotations and links included.
    pub with: &'static str,
    /// None of these is anywhere in it.
    pub unless: &'static str,
    pub note: Option<Note>,
}

/// A 200 belongs to both sides, since an error inside it may be anyone's fault.
#[derive(Clone, Copy)]
pub enum Statuses {
    Any,
    Only(&'static [u16]),
    AnyBut(&'static [u16]),
    CallerSide,
    ServerSide,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Note {
    /// The wording is used of limits of any length, so a short hint makes it a rate limit.
    RateIfSoon,
    /// The provider is known to give a short hint that is false.
    DistrustSoon,
}

impl Statuses {
    pub fn include(self, status: u16) -> bool {
        match self {
            Statuses::Any => true,
            Statuses::Only(these) => these.contains(&status),
            Statuses::AnyBut(others) => !others.contains(&status),
            Statuses::CallerSide => matches!(status, 200..300 | 400 | 404 | 409 | 415 | 422),
            Statuses::ServerSide => !(300..500).contains(&status),
        }
    }
}

pub const fn rule(reason: Reason, says: &'static str) -> Rule {
    Rule { reason, statuses: Statuses::Any, says, with: "", unless: "", note: None }
}

impl Rule {
    pub const fn on(self, statuses: Statuses) -> Self {
        Self { statuses, ..self }
    }

    pub const fn with(self, with: &'static str) -> Self {
        Self { with, ..self }
    }

    pub const fn unless(self, unless: &'static str) -> Self {
        Self { unless, ..self }
    }

    pub const fn note(self, note: Note) -> Self {
        Self { note: Some(note), ..self }
    }
}
