//! Which item a stack holds. eksctl's names and tags tell, so both tools know each other's stacks.

use data_encoding::BASE32_NOPAD;
use keelctl_plan::Address;
use keelctl_stack::{LiveStack, Tags};
use sha1::{Digest, Sha1};

use crate::kube_objects::ServiceAccountId;
use crate::names;

const SERVICE_ACCOUNT: &str = "alpha.eksctl.io/iamserviceaccount-name";
const POD_IDENTITY: &str = "alpha.eksctl.io/podidentityassociation-name";
const ADDON: &str = "alpha.eksctl.io/addon-name";
const ADDON_IDENTITY: &str = "alpha.eksctl.io/addon-podidentityassociation-name";
const CAPABILITY: &str = "alpha.eksctl.io/capability-name";
const CAPABILITY_ROLE: &str = "alpha.eksctl.io/iam-role-for-capability";
const KARPENTER: &str = "alpha.eksctl.io/karpenter-name";

/// What an item's stack holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ItemStack {
    ServiceAccountRole(ServiceAccountId),
    PodIdentityRole(ServiceAccountId),
    AddonRole(String),
    AddonIdentityRole {
        addon: String,
        account: String,
    },
    /// No tag names the principal, so this is its hash.
    AccessEntry(String),
    Capability(String),
    CapabilityRole(String),
    Karpenter,
    /// eksctl makes this and the next for a cluster that lacks the role.
    FargateRole,
    AutoModeRole,
}

fn hash(text: &str) -> String {
    BASE32_NOPAD.encode(&Sha1::digest(text))
}

impl ItemStack {
    pub fn access_entry(principal: &str) -> Self {
        Self::AccessEntry(hash(principal))
    }

    /// What a stack of the cluster holds, by its tags or else its name.
    pub fn of(stack: &LiveStack, cluster: &str) -> Option<Self> {
        let tag = |key| stack.tag(key).map(str::to_owned);
        let account = |key| stack.tag(key).and_then(ServiceAccountId::parse);
        let of_addon = || {
            let (addon, holder) = (tag(ADDON)?, stack.tag(ADDON_IDENTITY));
            Some(match holder.and_then(|holder| holder.rsplit('/').next()) {
                Some(account) => Self::AddonIdentityRole { addon, account: account.to_owned() },
                None => Self::AddonRole(addon),
            })
        };
        let by_name = || match stack.name.strip_prefix(&names::stack_prefix(cluster))? {
            "karpenter" => Some(Self::Karpenter),
            "fargate" => Some(Self::FargateRole),
            "auto-mode-role" => Some(Self::AutoModeRole),
            rest => Some(Self::AccessEntry(rest.strip_prefix("accessentry-")?.to_owned())),
        };
        (account(SERVICE_ACCOUNT).map(Self::ServiceAccountRole))
            .or_else(of_addon)
            .or_else(|| account(POD_IDENTITY).map(Self::PodIdentityRole))
            .or_else(|| tag(CAPABILITY).map(Self::Capability))
            .or_else(|| tag(CAPABILITY_ROLE).map(Self::CapabilityRole))
            .or_else(by_name)
    }

    /// Those of `stacks` that hold an item of the cluster, each with that item.
    pub fn among<'a>(
        stacks: &'a [LiveStack],
        cluster: &'a str,
    ) -> impl Iterator<Item = (Self, &'a LiveStack)> {
        stacks.iter().filter_map(move |stack| Some((Self::of(stack, cluster)?, stack)))
    }

    /// Whether a stack of the cluster holds it. A role that eksctl moved to pod identity keeps its
    /// stack, which then counts as both kinds.
    pub fn is_in(&self, stack: &LiveStack, cluster: &str) -> bool {
        let was_moved = matches!(self, Self::PodIdentityRole(account)
            if stack.tag(POD_IDENTITY).and_then(ServiceAccountId::parse).as_ref() == Some(account));
        was_moved || Self::of(stack, cluster).as_ref() == Some(self)
    }

    pub fn stack_name(&self, cluster: &str) -> String {
        let rest = match self {
            Self::ServiceAccountRole(account) => format!("addon-iamserviceaccount-{account}"),
            Self::PodIdentityRole(account) => format!("podidentityrole-{account}"),
            Self::AddonRole(addon) => format!("addon-{addon}"),
            Self::AddonIdentityRole { addon, account } => {
                format!("addon-{addon}-podidentityrole-{account}")
            }
            Self::AccessEntry(hash) => format!("accessentry-{hash}"),
            Self::Capability(name) => format!("capability-{}", hash(name)),
            Self::CapabilityRole(name) => format!("capability-role-{}", hash(name)),
            Self::Karpenter => "karpenter".to_owned(),
            Self::FargateRole => "fargate".to_owned(),
            Self::AutoModeRole => "auto-mode-role".to_owned(),
        };
        names::stack_prefix(cluster) + &rest.replace(|c: char| !c.is_ascii_alphanumeric(), "-")
    }

    /// The tags that make its stack ours, and tell what it holds.
    pub fn stack_tags(&self, cluster: &str) -> Tags {
        let own = match self {
            Self::ServiceAccountRole(account) => vec![(SERVICE_ACCOUNT, account.to_string())],
            Self::PodIdentityRole(account) => vec![(POD_IDENTITY, account.to_string())],
            Self::AddonRole(addon) => vec![(ADDON, addon.clone())],
            Self::AddonIdentityRole { addon, account } => {
                vec![(ADDON, addon.clone()), (ADDON_IDENTITY, account.clone())]
            }
            Self::Capability(name) => vec![(CAPABILITY, name.clone())],
            Self::CapabilityRole(name) => vec![(CAPABILITY_ROLE, name.clone())],
            Self::Karpenter => vec![
                (KARPENTER, self.stack_name(cluster)),
                (names::tag::INSTALLS, names::tag::MARK.to_owned()),
            ],
            Self::AccessEntry(_) | Self::FargateRole | Self::AutoModeRole => Vec::new(),
        };
        let mut tags = names::ownership_tags(cluster, []);
        tags.extend(own.into_iter().map(|(key, value)| (key.to_owned(), value)));
        tags
    }

    /// Whether it is a role and nothing more.
    pub fn is_role(&self) -> bool {
        !matches!(self, Self::AccessEntry(_) | Self::Capability(_) | Self::Karpenter)
    }

    /// The address of the object that it is, or serves.
    pub fn owner_address(&self, cluster: &str) -> Address {
        let at = |kind: &str, name: &str| names::cluster_address(cluster).join(kind).join(name);
        match self {
            Self::ServiceAccountRole(account) => at("serviceaccount", &account.to_string()),
            Self::PodIdentityRole(account) => at("podidentity", &account.to_string()),
            Self::AddonRole(addon) | Self::AddonIdentityRole { addon, .. } => at("addon", addon),
            Self::AccessEntry(hash) => at("accessentry", hash),
            Self::Capability(name) | Self::CapabilityRole(name) => at("capability", name),
            Self::Karpenter => names::cluster_address(cluster).join("karpenter"),
            Self::FargateRole => names::cluster_address(cluster).join("fargate"),
            Self::AutoModeRole => names::cluster_address(cluster).join("automode"),
        }
    }

    pub fn address(&self, cluster: &str) -> Address {
        let owner = self.owner_address(cluster);
        match self {
            Self::AddonIdentityRole { account, .. } => owner.join(account).join("role"),
            _ if self.is_role() => owner.join("role"),
            _ => owner,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_item_is_known_again_by_its_stack() {
        let account = || ServiceAccountId::new("a-b", "c.d");
        for item in [
            ItemStack::ServiceAccountRole(account()),
            ItemStack::PodIdentityRole(account()),
            ItemStack::AddonRole("vendor_agent".into()),
            ItemStack::AddonIdentityRole { addon: "vpc-cni".into(), account: "aws-node".into() },
            ItemStack::access_entry("arn:aws:iam::111122223333:role/a"),
            ItemStack::Capability("x".into()),
            ItemStack::CapabilityRole("x".into()),
            ItemStack::Karpenter,
        ] {
            let (name, tags) = (item.stack_name("shop"), item.stack_tags("shop"));
            assert!(name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-'), "{name}");
            let stack = LiveStack { name, tags, ..LiveStack::default() };
            assert_eq!(ItemStack::of(&stack, "shop"), Some(item));
        }
    }

    #[test]
    fn a_hash_is_the_unpadded_base32_of_the_sha1() {
        assert_eq!(hash("abc"), "VGMT4NSHA2AWVOR6EVYXQUGCNSONBWE5");
    }
}
