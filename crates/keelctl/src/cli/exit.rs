//! The exit codes. Scripts rely on them.

use keelctl_plan::Stop;

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Error = 1,
    ChangesPending = 2,
    Refused = 3,
    TimedOut = 4,
    Unverified = 5,
    Interrupted = 130,
}

impl Exit {
    /// Of two ways in which environments ended, the one that a script most needs to know of.
    pub fn worse(self, other: Self) -> Self {
        const WORST_FIRST: [Exit; 5] =
            [Exit::Interrupted, Exit::Error, Exit::TimedOut, Exit::Refused, Exit::Unverified];
        WORST_FIRST.into_iter().find(|it| [self, other].contains(it)).unwrap_or(self)
    }

    pub fn of(error: &Error) -> Self {
        match error {
            Error::Stopped { why: Stop::TimedOut, .. } => Exit::TimedOut,
            Error::Stopped { why: Stop::Interrupted, .. } => Exit::Interrupted,
            Error::Unverified { .. } => Exit::Unverified,
            _ if error.is_refusal() => Exit::Refused,
            _ => Exit::Error,
        }
    }
}

/// The exit of a command that has only one way to succeed.
pub fn done<T>(result: Result<T, Error>) -> Result<Exit, Error> {
    result.map(|_| Exit::Done)
}
