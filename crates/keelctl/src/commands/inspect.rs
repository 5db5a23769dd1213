//! `status`, `validate` and `render`, which only read.

use futures::future::try_join_all;
use keelctl_plan::Failure;
use serde_json::json;

use crate::cli::{Files, Reach, RenderArgs, StatusArgs};
use crate::context::Context;
use crate::converge::check_refusals;
use crate::engines::{self, Listings, Plan};
use crate::error::Error;
use crate::view;

pub async fn status(context: &Context<'_>, args: &StatusArgs) -> Result<(), Error> {
    let (listings, wanted): (_, Vec<(String, String)>) = if args.paths.is_empty() {
        let region = context.default_region().await?;
        let listings = Listings::read(&context.regions, [region.as_str()]).await?;
        let names = listings.eks(&region)?.cluster_names().await?;
        if names.is_empty() {
            context.output.line(&format!("There is no EKS cluster in {region}."));
        }
        (listings, names.into_iter().map(|name| (region.clone(), name)).collect())
    } else {
        let manifests = context.load(&args.paths)?;
        let named = manifests
            .clusters
            .iter()
            .map(|cluster| (cluster.region().to_owned(), cluster.name().to_owned()));
        (Listings::of(&context.regions, &manifests).await?, named.collect())
    };
    let listings = &listings;
    let statuses = wanted.iter().map(|(region, name)| async move {
        Ok::<_, Error>(listings.eks(region)?.status(name).await?)
    });
    let statuses = try_join_all(statuses).await?;
    context.output.result(&view::cluster_statuses(&statuses), json!({"clusters": statuses}));
    Ok(())
}

pub fn validate(context: &Context<'_>, files: &Files) -> Result<(), Error> {
    let manifests = context.load(&files.paths)?;
    let targets: Vec<_> = manifests.clusters.iter().map(|cluster| cluster.target()).collect();
    targets.iter().for_each(|target| context.output.line(&format!("{target} is valid.")));
    context.output.result("", json!({"valid": targets}));
    Ok(())
}

pub async fn render(context: &Context<'_>, args: &RenderArgs) -> Result<(), Error> {
    let manifests = context.load(&args.files.paths)?;
    let listings = Listings::of(&context.regions, &manifests).await?;
    let options = engines::eks_options(context, Reach::default());
    let mut plan = Plan::default();
    let mut files = Vec::new();
    for cluster in &manifests.clusters {
        let (templates, part) = listings.eks(cluster.region())?.render(cluster, &options).await?;
        plan.absorb(part);
        let folder = args.out_dir.join(cluster.region());
        files.extend(templates.into_iter().map(|(stack, template)| {
            (folder.join(format!("{stack}.json")), format!("{template:#}\n"))
        }));
    }
    check_refusals(&plan)?;
    if plan.is_partial() {
        return Err(Failure::new("a stack is not at rest, so its template is not known")
            .hint("`keelctl plan` says which.")
            .into());
    }
    for (path, text) in &files {
        let written = path
            .parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .and_then(|()| std::fs::write(path, text));
        written.map_err(|error| Error::new(format!("cannot write {}: {error}", path.display())))?;
        context.output.line(&path.display().to_string());
    }
    let paths: Vec<_> = files.iter().map(|(path, _)| path.display().to_string()).collect();
    context.output.result("", json!({"files": paths}));
    Ok(())
}
