//! The checks of the `karpenter` section that need no cloud.

use keelctl_manifest::FieldPath;

use super::template::KarpenterStack;
use crate::Checker;
use crate::iam::IAM_NAME;
use crate::item::check::aws_name;
use crate::item::list::filled;

const OLDEST_KARPENTER: (u32, u32) = (0, 20);

pub fn karpenter(check: &mut Checker) {
    let Some(karpenter) = &check.cluster.config.karpenter else { return };
    let path = FieldPath::dotted("karpenter");
    if karpenter.release().is_none_or(|release| release < OLDEST_KARPENTER) {
        let message = format!("`{}` is not a usable Karpenter version", karpenter.version);
        check.fault(&path.key("version"), message, "Give one from 0.20.0 on, in full.");
    }
    if let Some(name) = filled(&karpenter.default_instance_profile) {
        aws_name(check, &path.key("defaultInstanceProfile"), name, IAM_NAME, 128);
    }
    if KarpenterStack::node_role(check.cluster.name()).len() > 64 {
        let message = "Karpenter's roles are named after the cluster, whose name is too long";
        check.fault(&path, message, "It may have 39 characters.");
    }
}
