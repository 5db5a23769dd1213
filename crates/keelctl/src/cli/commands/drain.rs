//! `drain`.

use keelctl_eks::GroupVerb;

use super::change::converge;
use crate::cli::context::Context;
use crate::cli::group_args::DrainArgs;
use crate::{Error, Manifests};

pub async fn drain(context: &Context<'_>, args: &DrainArgs) -> Result<(), Error> {
    let verb = if args.undo { GroupVerb::Undrain } else { GroupVerb::Drain };
    converge(context, (&Manifests::default(), args.group.goal(verb)), &args.group.permissions)
        .await
        .map(drop)
}
