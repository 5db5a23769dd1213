//! Whether keelctl may install what a section names. Before it could, `karpenter` and `gitops`
//! installed nothing, and a newer keelctl never changes a live cluster by itself.

use keelctl_stack::{DeployPath, LiveStack};

use crate::names::tag;

/// Whether the stack that goes with the section is yet to be made, or was made with that intent.
pub fn may_install(stack: Option<&LiveStack>) -> bool {
    stack.is_none_or(|it| {
        it.tag(tag::INSTALLS).is_some()
            || matches!(DeployPath::of(stack), DeployPath::Create | DeployPath::Recreate)
    })
}
