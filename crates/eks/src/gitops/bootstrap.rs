//! The `flux bootstrap` that a cluster's files ask for.

use std::collections::BTreeMap;

use keelctl_plan::Failure;
use keelctl_stack::Stacks;

use crate::Cluster;
use crate::installs::may_install;
use crate::names;

/// The flags that would point `flux` at another cluster.
pub const CLUSTER_FLAGS: [&str; 2] = ["context", "kubeconfig"];
/// The flags of `flux bootstrap` whose values are never secret. Any other's may be.
const PLAIN_FLAGS: [&str; 21] = [
    "author-email",
    "author-name",
    "branch",
    "cluster-domain",
    "components",
    "components-extra",
    "group",
    "hostname",
    "interval",
    "namespace",
    "network-policy",
    "owner",
    "path",
    "personal",
    "private",
    "private-key-file",
    "read-write-key",
    "repository",
    "team",
    "token-auth",
    "version",
];

/// One cluster's `gitops.flux`. It has no `Debug`, since a flag may be secret.
#[derive(Clone)]
pub struct FluxBootstrap {
    /// The word after `flux bootstrap`.
    pub provider: String,
    /// Its flags, without their dashes.
    pub flags: BTreeMap<String, String>,
    /// Whether the cluster was made by a keelctl that bootstraps Flux. In an older one, the section
    /// may have been there all along and done nothing.
    pub is_intended: bool,
}

impl FluxBootstrap {
    /// `None` if the files have no such section.
    pub async fn read(stacks: &Stacks, cluster: &Cluster) -> Result<Option<Self>, Failure> {
        let Some(flux) = cluster.config.gitops.as_ref().and_then(|it| it.flux.as_ref()) else {
            return Ok(None);
        };
        let mut flags = flux.flags.clone().unwrap_or_default();
        flags.retain(|flag, _| !CLUSTER_FLAGS.contains(&flag.as_str()));
        let stack = stacks.describe(&names::cluster_stack(cluster.name())).await?;
        Ok(Some(Self {
            provider: flux.git_provider.clone(),
            flags,
            is_intended: may_install(stack.as_ref()),
        }))
    }

    /// Whether the value of this flag may be shown.
    pub fn is_plain(flag: &str) -> bool {
        PLAIN_FLAGS.contains(&flag)
    }

    /// The values that may be secret.
    pub fn secrets(&self) -> Vec<String> {
        let hidden = self
            .flags
            .iter()
            .filter(|(flag, it)| !Self::is_plain(flag) && it.parse::<bool>().is_err());
        hidden.map(|(_, value)| value.clone()).collect()
    }

    /// The variable in which `flux` looks for the provider's token, if that is not set.
    pub fn missing_token(&self) -> Option<&'static str> {
        let variable = match self.provider.as_str() {
            "bitbucket-server" => "BITBUCKET_TOKEN",
            "gitea" => "GITEA_TOKEN",
            "github" => "GITHUB_TOKEN",
            "gitlab" => "GITLAB_TOKEN",
            _ => return None,
        };
        std::env::var_os(variable).is_none_or(|it| it.is_empty()).then_some(variable)
    }
}
