//! The two halves of a cluster's subnets: public and private.

/// Which half of a cluster's subnets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topology {
    Public,
    Private,
}

impl Topology {
    /// What the oldest stacks call their list of public subnets.
    pub const OLD_PUBLIC_OUTPUT: &str = "Subnets";
    pub const BOTH: [Self; 2] = [Self::Public, Self::Private];

    /// As it appears in logical IDs and output names.
    pub fn word(self) -> &'static str {
        match self {
            Topology::Public => "Public",
            Topology::Private => "Private",
        }
    }

    /// As it appears in files.
    pub fn key(self) -> &'static str {
        match self {
            Topology::Public => "public",
            Topology::Private => "private",
        }
    }

    /// The cluster stack's output that lists these subnets.
    pub fn output(self) -> String {
        format!("Subnets{}", self.word())
    }

    /// The output that lists those in local zones.
    pub fn local_output(self) -> String {
        format!("SubnetsLocalZone{}", self.word())
    }
}
