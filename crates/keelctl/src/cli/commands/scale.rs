//! `scale`.

use keelctl_eks::GroupVerb;

use super::change::converge;
use crate::cli::context::Context;
use crate::cli::group_args::ScaleArgs;
use crate::{Error, Manifests};

pub async fn scale(context: &Context<'_>, args: &ScaleArgs) -> Result<(), Error> {
    let verb = GroupVerb::Scale(args.nodes);
    converge(context, (&Manifests::default(), args.group.goal(verb)), &args.group.permissions)
        .await
        .map(drop)
}
