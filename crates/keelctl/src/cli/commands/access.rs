//! `kubeconfig` and `token`.

use std::path::{Path, PathBuf};

use keelctl_cluster::ClusterKind;
use keelctl_eks::{Access, EksKind};
use keelctl_kubeconfig::Entry;
use keelctl_plan::{Failure, listed};
use serde_json::json;

use crate::cli::args::{KubeconfigArgs, OneCluster};
use crate::cli::context::Context;
use crate::{Error, Manifests};

/// What the files say. They are read once, since they may be stdin.
fn load(context: &Context<'_>, which: &OneCluster) -> Result<Manifests, Error> {
    if which.paths.is_empty() { Ok(Manifests::default()) } else { context.load(&which.paths) }
}

/// The EKS cluster's name and region.
async fn locate(
    context: &Context<'_>,
    which: &OneCluster,
    manifests: &Manifests,
) -> Result<(String, String), Error> {
    if let Some(name) = &which.cluster {
        return Ok((name.clone(), context.session.default_region().await?));
    }
    match manifests.documents::<EksKind>() {
        [cluster] => Ok((cluster.name().to_owned(), cluster.region().to_owned())),
        [] => Err(Error::new("the files describe no EKS cluster")),
        several => Err(Failure::new(format!(
            "the files describe {}",
            listed(several.iter().map(|cluster| cluster.target()))
        ))
        .hint("Give one cluster's name, and --region, instead of -f.")
        .into()),
    }
}

pub async fn token(context: &Context<'_>, which: &OneCluster) -> Result<(), Error> {
    let (name, region) = locate(context, which, &load(context, which)?).await?;
    let token =
        context.session.regions.connection().region(&region).await.cluster_token(&name).await?;
    let credential = json!({
        "apiVersion": "client.authentication.k8s.io/v1",
        "kind": "ExecCredential",
        "status": {"token": token.secret, "expirationTimestamp": humantime::format_rfc3339_seconds(token.expires).to_string()},
    });
    context.output.document(&format!("{credential}\n"));
    Ok(())
}

async fn find_entry(context: &Context<'_>, which: &OneCluster) -> Result<Entry, Error> {
    let manifests = load(context, which)?;
    match (manifests.documents::<ClusterKind>(), manifests.documents::<EksKind>()) {
        ([], _) => {}
        ([cluster], []) => {
            return Ok(ClusterKind::new(&context.session.settings).kubeconfig(cluster).await?);
        }
        _ => {
            let several = Failure::new("the files describe several clusters");
            return Err(several.hint("Give the files of one.").into());
        }
    }
    let (name, region) = locate(context, which, &manifests).await?;
    let access =
        Access::find(&context.session.regions.connection().region(&region).await, &name).await?;
    Ok(entry(context, access, &region))
}

pub async fn kubeconfig(context: &Context<'_>, args: &KubeconfigArgs) -> Result<(), Error> {
    let entry = find_entry(context, &args.which).await?;
    if context.global.sandbox {
        context.output.warn("this endpoint is up only while a --sandbox command runs; for kubectl, use `keelctl sandbox serve`");
    }
    if args.kubeconfig.as_deref() == Some(Path::new("-")) {
        context.output.document(&entry.to_yaml());
        return Ok(());
    }
    let path = args.kubeconfig.clone().or_else(keelctl_kubeconfig::default_path);
    let path = path.ok_or_else(|| {
        Failure::new("there is no home folder for a kubeconfig").hint("Pass --kubeconfig.")
    })?;
    let merged = tokio::task::block_in_place(|| {
        keelctl_kubeconfig::merge(&path, &entry, !args.keep_context)
    });
    merged.map_err(|error| Error::new(error.to_string()))?;
    let state = if args.keep_context { "in" } else { "current in" };
    context.output.line(&format!("Context {} is {state} {}.", entry.name, path.display()));
    context.output.result("", json!({"context": entry.name, "file": path.display().to_string()}));
    Ok(())
}

fn entry(context: &Context<'_>, access: Access, region: &str) -> Entry {
    let mut args: Vec<String> =
        ["token", &access.name, "--region", region].map(str::to_owned).into();
    let account = if context.global.sandbox {
        args.push("--sandbox".to_owned());
        "sandbox"
    } else {
        // The SDK lets keys in the environment win over AWS_PROFILE, and then the profile is not the caller.
        let inherited = || {
            std::env::var("AWS_PROFILE")
                .ok()
                .filter(|_| std::env::var_os("AWS_ACCESS_KEY_ID").is_none())
        };
        let profile =
            context.global.profile.clone().or_else(inherited).filter(|profile| !profile.is_empty());
        args.extend(profile.map(|profile| format!("--profile={profile}")));
        access.arn.split(':').nth(4).unwrap_or_default()
    };
    Entry {
        // No other tool's entry has this name, and neither has a same-named cluster's elsewhere.
        name: format!("{}.{region}.{account}.keelctl", access.name),
        server: access.server,
        certificate_authority_data: access.authority,
        command: own_command(),
        args,
        env: Vec::new(),
        credentials: None,
    }
}

/// The bare name if it is on the PATH, since that outlives an upgrade; else this very binary.
fn own_command() -> String {
    let folders: Vec<PathBuf> =
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let is_on_path = folders.iter().any(|folder| folder.join("keelctl").is_file());
    let binary = std::env::current_exe().ok().filter(|_| !is_on_path);
    binary.map_or_else(|| "keelctl".to_owned(), |path| path.display().to_string())
}
