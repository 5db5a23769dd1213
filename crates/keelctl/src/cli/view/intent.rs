//! Whether a plan is told as an apply or as a destroy.

use keelctl_session::Goal;
use keelctl_stack::{NamedStack, StackVerb};

/// Which words a plan is told in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Apply,
    Destroy,
}

impl Intent {
    pub fn of(goal: &Goal) -> Self {
        match goal {
            Goal::Destroy | Goal::Named(NamedStack { verb: StackVerb::Delete { .. }, .. }) => {
                Intent::Destroy
            }
            _ => Intent::Apply,
        }
    }
}
