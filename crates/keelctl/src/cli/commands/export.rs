//! `export`.

use keelctl_eks::EksKind;
use keelctl_plan::Failure;

use crate::Error;
use crate::cli::context::Context;

pub async fn export(context: &Context<'_>, cluster: &str) -> Result<(), Error> {
    let (session, output) = (&context.session, context.output);
    let region = session.default_region().await?;
    let exported =
        EksKind::new(session.regions.clone(), &session.settings).export(&region, cluster).await?;
    exported.omissions.iter().for_each(|omission| output.warn(omission));
    match output.is_json() {
        true => output.document(&format!("{:#}\n", exported.document)),
        false => output.document(&exported.yaml),
    }
    if exported.differences.is_empty() {
        return Ok(());
    }
    let reason = format!("the plan of this file is not empty: {}", exported.differences.join("; "));
    Err(Failure::new(reason).hint("Read `keelctl plan` of it before you apply it.").into())
}
