//! Adding to a plan what was changed outside CloudFormation.

use futures::future::try_join_all;
use keelctl_plan::{NoticeKind, PremiseKind};
use keelctl_stack::{Detection, Drift, Phase, Regions, stack_address};

use crate::Error;
use crate::op::Graph;

/// What keelctl and autoscalers set around a cluster's templates, which therefore fall behind. The
/// plan itself compares each of these with the files.
const SET_AROUND_TEMPLATES: [(&str, &[&str]); 3] = [
    ("AWS::AutoScaling::AutoScalingGroup", &["DesiredCapacity", "MaxSize", "MinSize"]),
    ("AWS::EKS::Cluster", &["EncryptionConfig", "ResourcesVpcConfig.Endpoint", "Version"]),
    (
        "AWS::EKS::Nodegroup",
        &["LaunchTemplate.Version", "ReleaseVersion", "ScalingConfig", "Version"],
    ),
];

fn describe(drift: &Drift, is_of_cluster: bool) -> Vec<String> {
    if drift.deleted {
        return vec!["drifted: it was deleted outside CloudFormation".to_owned()];
    }
    let expected = SET_AROUND_TEMPLATES.iter().find(|(kind, _)| *kind == drift.resource_type);
    let expected = expected.filter(|_| is_of_cluster).map_or(&[][..], |(_, paths)| paths);
    let text = |value: &serde_json::Value| value.as_str().unwrap_or("(none)").to_owned();
    drift
        .fields
        .iter()
        .filter(|it| !expected.iter().any(|path| it.path.starts_with(path)))
        .map(|it| format!("drifted: {} is {}, not {}", it.path, text(&it.after), text(&it.before)))
        .collect()
}

/// Drift is reported, not planned: CloudFormation applies only what a template edit changes.
pub(crate) async fn add_notices(regions: &Regions, plan: &mut Graph) -> Result<(), Error> {
    let mut checks = Vec::new();
    for (at, section) in plan.sections.iter().enumerate() {
        let stacks = plan.premises.iter().filter(|it| {
            it.target == section.target && it.revision.is_some() && it.kind == PremiseKind::Stack
        });
        for premise in stacks.cloned() {
            checks.push(async move {
                let stacks = regions.get(&premise.target.region).await;
                let live = stacks.describe(&premise.name).await?;
                let detection = match live.filter(|it| it.status.phase() == Phase::Stable) {
                    Some(live) => stacks.drift(&live).await?,
                    None => Detection::default(),
                };
                Ok::<_, Error>((at, stack_address(&premise.name), detection))
            });
        }
    }
    for (at, stack, Detection { drifts, failures }) in try_join_all(checks).await? {
        let section = &mut plan.sections[at];
        for drift in &drifts {
            for message in describe(drift, section.target.address != stack) {
                section.notice_of(NoticeKind::Drift, &stack.join(&drift.logical_id), message);
            }
        }
        failures.into_iter().for_each(|failure| section.not_checked(&stack, failure));
    }
    Ok(())
}
