//! The machines behind a group's nodes, as their cloud has them.

use std::fmt;

use keelctl_plan::Failure;

/// One machine.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    /// The last part of its Node's `providerID`.
    pub id: String,
    /// Its availability zone.
    pub zone: String,
    /// Whether it was made from earlier settings.
    pub is_outdated: bool,
    /// Whether the cloud has finished launching it.
    pub is_in_service: bool,
}

/// What a roll added to a group, kept in a tag so that any later run can take it back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Surge {
    /// The group's own size.
    pub size: u32,
    /// The most that was added to that.
    pub extra: u32,
    /// The group's own maximum.
    pub max: u32,
}

impl Surge {
    /// Reads what `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        let mut words = text.strip_prefix("v1 ")?.split(' ');
        let mut number = |name: &str| words.next()?.strip_prefix(name)?.parse().ok();
        Some(Self { size: number("size=")?, extra: number("extra=")?, max: number("max=")? })
    }

    /// The size that a group now at `size` has of its own. The autoscaler may have moved it too.
    pub fn own_size(self, size: u32) -> u32 {
        (size - size.saturating_sub(self.size).min(self.extra)).min(self.max)
    }
}

impl fmt::Display for Surge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v1 size={} extra={} max={}", self.size, self.extra, self.max)
    }
}

/// A group at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FleetSnapshot {
    /// How many machines it is meant to have, a surge included.
    pub size: u32,
    /// The most that it may have, a surge included.
    pub max: u32,
    /// Set while a roll is unfinished.
    pub surge: Option<Surge>,
    /// Its machines, less those that are being terminated.
    pub members: Vec<Member>,
}

impl FleetSnapshot {
    /// Its members' IDs.
    pub fn ids(&self) -> Vec<String> {
        self.members.iter().map(|member| member.id.clone()).collect()
    }
}

/// A group of machines that keeps itself at its size.
pub trait Fleet: Sync {
    /// Reads the group as it is now.
    fn snapshot(&self) -> impl Future<Output = Result<FleetSnapshot, Failure>> + Send;

    /// Stores a roll's progress, or with `None` forgets it.
    fn record(&self, surge: Option<Surge>) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Sets its maximum, and its size if one is given.
    fn resize(
        &self,
        size: Option<u32>,
        max: u32,
    ) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Terminates a machine. Unless the group `shrinks`, another is launched.
    fn terminate(
        &self,
        id: &str,
        shrinks: bool,
    ) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Why it cannot launch machines, if its last attempt failed.
    fn launch_failure(&self) -> impl Future<Output = Result<Option<String>, Failure>> + Send;
}
