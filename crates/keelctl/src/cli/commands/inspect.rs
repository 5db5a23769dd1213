//! `status`, `validate` and `render`, which only read.

use std::path::Path;

use futures::future::join_all;
use keelctl_session::Environment;
use serde_json::json;

use crate::cli::args::{RenderArgs, StatusArgs};
use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::source_args::{Files, Limits};
use crate::cli::view::{self, Fleet};
use crate::{Error, PlanOptions};

fn alert(args: &StatusArgs, is_well: bool) -> Exit {
    if args.detailed_exitcode && !is_well { Exit::ChangesPending } else { Exit::Done }
}

pub async fn status(context: &Context<'_>, args: &StatusArgs) -> Result<Exit, Error> {
    let (files, limits) = (&args.files, &Limits::default());
    if files.names_project() {
        return fleet(context, args).await;
    }
    let mut status = Vec::new();
    if files.paths.is_empty() {
        status.push(context.session_with(files, limits).status_of_region().await?);
    } else {
        for Environment { session, manifests, .. } in context.environments(files, limits, true)? {
            status.push(session.status(&manifests).await?);
        }
    }
    let status = status.pop().unwrap_or_default();
    if files.paths.is_empty() && status.clusters.is_empty() {
        context.output.line(&format!(
            "There is no EKS cluster in {}.",
            context.session.default_region().await?
        ));
    }
    context.output.result(&view::status(&status), json!(status));
    Ok(alert(args, status.is_healthy()))
}

/// One table of a project's environments. One that cannot be read does not hide the others.
async fn fleet(context: &Context<'_>, args: &StatusArgs) -> Result<Exit, Error> {
    let environments = context.environments(&args.files, &Limits::default(), true)?;
    let options = &PlanOptions { read_only: true, ..PlanOptions::default() };
    let reads = environments.iter().map(|Environment { session, manifests, .. }| async move {
        (
            Box::pin(session.status(manifests)).await,
            Box::pin(session.plan(manifests, options)).await,
        )
    });
    let (mut fleet, mut results) = (Fleet::default(), Vec::new());
    for (environment, (status, plan)) in environments.iter().zip(join_all(reads).await) {
        fleet.add(&environment.name, status.as_ref().ok(), plan.as_ref().ok());
        results.push((environment.name.as_str(), status.and(plan)));
    }
    context.output.result(&fleet.text(), json!(fleet));
    context.unless_any_failed(results)?;
    Ok(alert(args, fleet.is_well()))
}

pub fn validate(context: &Context<'_>, files: &Files) -> Result<(), Error> {
    for Environment { name, manifests, .. } in
        context.environments(files, &Limits::default(), true)?
    {
        let addresses = manifests.described().into_iter().map(|it| it.address());
        let addresses: Vec<_> =
            addresses.map(|it| if name.is_empty() { it } else { it.in_region(&name) }).collect();
        addresses.iter().for_each(|address| context.output.line(&format!("{address} is valid.")));
        context.output.result("", json!({"valid": addresses}));
    }
    Ok(())
}

fn write(path: &Path, text: &str) -> Result<(), Error> {
    let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    let written = folder.and_then(|()| std::fs::write(path, text));
    written.map_err(|error| Error::new(format!("cannot write {}: {error}", path.display())))
}

pub async fn render(context: &Context<'_>, args: &RenderArgs) -> Result<(), Error> {
    for Environment { name, session, manifests, .. } in
        context.environments(&args.files, &Limits::default(), false)?
    {
        let rendered = session.render(&manifests).await?;
        let mut paths = Vec::new();
        for (path, text) in rendered.files {
            let path = args.out_dir.join(&name).join(path);
            write(&path, &text)?;
            context.output.line(&path.display().to_string());
            paths.push(path.display().to_string());
        }
        for address in rendered.unknown {
            context.output.warn(&format!(
                "{address} takes a value that is not there yet, so its templates are not written"
            ));
        }
        context.output.result("", json!({"files": paths}));
    }
    Ok(())
}
