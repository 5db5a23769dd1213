//! Lists the `flux bootstrap` command in the plan, without the values that may be secret.

use keelctl_plan::{FieldChange, shell_word};

use crate::{Context, Draft};

/// The flags of `flux bootstrap` whose values are never secret. Any other's may be.
const PLAIN_FLUX_FLAGS: [&str; 22] = [
    "author-email",
    "author-name",
    "branch",
    "cluster-domain",
    "components",
    "components-extra",
    "context",
    "group",
    "hostname",
    "interval",
    "kubeconfig",
    "namespace",
    "network-policy",
    "owner",
    "path",
    "personal",
    "private",
    "private-key-file",
    "read-write-key",
    "repository",
    "token-auth",
    "version",
];

pub fn plan(cx: Context, draft: &mut Draft) {
    let Some(flux) = cx.cluster.config.gitops.as_ref().and_then(|it| it.flux.as_ref()) else {
        return;
    };
    let flags = flux.flags.iter().flatten().map(|(flag, value)| {
        let is_plain = PLAIN_FLUX_FLAGS.contains(&flag.as_str());
        format!("--{flag}={}", if is_plain { value.as_str() } else { FieldChange::HIDDEN })
    });
    let words = std::iter::once(flux.git_provider.clone()).chain(flags);
    let words = words.map(|word| shell_word(&word)).collect::<Vec<_>>().join(" ");
    draft.notice(&cx.address().join("gitops"), format!("not managed; run: flux bootstrap {words}"));
}
