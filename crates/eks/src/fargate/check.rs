//! The checks of Fargate profiles that need no cloud.

use keelctl_manifest::FieldPath;

use crate::Checker;
use crate::iam::iam_arn;
use crate::item::check::{eks_name, idle, item_tags};
use crate::item::list::filled;

const MOST_SELECTORS: usize = 5;
const MOST_LABELS: usize = 5;

pub fn fargate_profiles(check: &mut Checker) {
    let profiles = check.cluster.config.fargate_profiles();
    let names: Vec<_> = profiles.iter().map(|profile| profile.name.clone()).collect();
    check.distinct(&FieldPath::dotted("fargateProfiles"), &names);
    for (path, profile) in profiles.with_paths() {
        eks_name(check, &path.key("name"), &profile.name);
        if profile.name.starts_with("eks-") {
            check.fault(&path.key("name"), "EKS reserves the prefix `eks-`", "Rename it.");
        }
        let selectors = profile.selectors.as_deref().unwrap_or_default();
        if !(1..=MOST_SELECTORS).contains(&selectors.len()) {
            let message = format!("a Fargate profile needs 1 to {MOST_SELECTORS} selectors");
            check.fault(&path.key("selectors"), message, "Each names a namespace.");
        }
        for (index, selector) in selectors.iter().enumerate() {
            let path = path.key("selectors").index(index).key("namespace");
            check.is_given(&path, &selector.namespace, "Give a namespace.");
            if selector.labels.len() > MOST_LABELS {
                let message = format!("this selector has {} labels", selector.labels.len());
                check.fault(&path, message, format!("EKS takes at most {MOST_LABELS}."));
            }
        }
        if let Some(arn) = filled(&profile.pod_execution_role_arn) {
            iam_arn(check, &path.key("podExecutionRoleARN"), arn, &["role"]);
        }
        item_tags(check, &path, profile.tags.as_ref(), false);
        let status = [("status", filled(&profile.status).is_some())];
        idle(check, &path, &status, "in a file: eksctl prints it");
    }
}
