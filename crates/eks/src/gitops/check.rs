//! The checks of the `gitops` section that need no cloud.

use keelctl_manifest::{FieldPath, closest};

use super::bootstrap::CLUSTER_FLAGS;
use crate::Checker;

const PROVIDERS: [&str; 5] = ["bitbucket-server", "git", "gitea", "github", "gitlab"];

pub fn gitops(check: &mut Checker) {
    let Some(flux) = check.cluster.config.gitops.as_ref().and_then(|it| it.flux.as_ref()) else {
        return;
    };
    let path = FieldPath::dotted("gitops.flux");
    if !PROVIDERS.contains(&flux.git_provider.as_str()) {
        let help = match closest(&flux.git_provider, PROVIDERS) {
            Some(meant) => format!("Did you mean `{meant}`?"),
            None => format!("Its providers are {}.", PROVIDERS.join(", ")),
        };
        let message = format!("`flux bootstrap` has no provider `{}`", flux.git_provider);
        check.fault(&path.key("gitProvider"), message, &help);
    }
    for flag in flux.flags.iter().flatten().map(|(flag, _)| flag) {
        let path = path.key("flags").key(flag);
        if flag.starts_with('-') || !flag.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            check.fault(&path, "this is not the name of a flag", "Write it without `--`.");
        } else if CLUSTER_FLAGS.contains(&flag.as_str()) {
            let message = format!("`{flag}` has no effect: Flux always goes into this cluster");
            check.warn(&path, message, "Remove it.");
        }
    }
}
