//! `status`, `validate` and `render`, which only read.

use serde_json::json;

use crate::Error;
use crate::cli::args::{Files, RenderArgs, StatusArgs};
use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::view;

pub async fn status(context: &Context<'_>, args: &StatusArgs) -> Result<Exit, Error> {
    let status = match args.paths.as_slice() {
        [] => context.session.status_of_region().await?,
        paths => context.session.status(&context.load(paths)?).await?,
    };
    if args.paths.is_empty() && status.clusters.is_empty() {
        context.output.line(&format!(
            "There is no EKS cluster in {}.",
            context.session.default_region().await?
        ));
    }
    context.output.result(&view::status(&status), json!(status));
    Ok(if args.detailed_exitcode && !status.is_healthy() {
        Exit::ChangesPending
    } else {
        Exit::Done
    })
}

pub fn validate(context: &Context<'_>, files: &Files) -> Result<(), Error> {
    let manifests = context.load(&files.paths)?;
    let addresses: Vec<_> = manifests.described().iter().map(|it| it.address()).collect();
    addresses.iter().for_each(|address| context.output.line(&format!("{address} is valid.")));
    context.output.result("", json!({"valid": addresses}));
    Ok(())
}

pub async fn render(context: &Context<'_>, args: &RenderArgs) -> Result<(), Error> {
    let files = context.session.render(&context.load(&args.files.paths)?).await?;
    let mut paths = Vec::new();
    for (path, text) in files {
        let path = args.out_dir.join(path);
        let written = path
            .parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .and_then(|()| std::fs::write(&path, text));
        written.map_err(|error| Error::new(format!("cannot write {}: {error}", path.display())))?;
        context.output.line(&path.display().to_string());
        paths.push(path.display().to_string());
    }
    context.output.result("", json!({"files": paths}));
    Ok(())
}
