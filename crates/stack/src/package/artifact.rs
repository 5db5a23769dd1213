//! What a deployment puts in S3 before CloudFormation reads it.

use std::fmt;
use std::sync::Arc;

use super::local::Local;

/// One object. Its key tells its content.
#[derive(Clone)]
pub struct Artifact {
    pub(crate) key: String,
    pub(crate) body: Body,
}

#[derive(Clone)]
pub(crate) enum Body {
    /// A nested template, packaged itself, or an included part. A change set reads it.
    Text(Arc<str>),
    /// Code or the like, which is read only when a change set is executed.
    Local(Arc<Local>),
}

impl PartialEq for Artifact {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl fmt::Debug for Artifact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.key)
    }
}
