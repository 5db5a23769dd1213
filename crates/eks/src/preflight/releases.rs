//! Whether the images that new nodes are to run are still published. AWS withdraws those of Windows
//! after four months.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use keelctl_aws::Service::Ec2;
use keelctl_aws::{Aws, AwsError};
use keelctl_manifest::closest;

use super::findings::{Checked, Findings};
use super::growth::Growth;
use super::subject::Subject;
use crate::Version;
use crate::lookups::can_look_up;
use crate::nodegroup::image::AmiFamily;
use crate::sdk::filter;

const UPDATE: &str = "Add --update-ami, which moves its nodes to the newest.";

/// A release of one line of images, as their names spell it.
struct Wanted<'a> {
    release: &'a str,
    /// The names of all releases of the line.
    pattern: String,
    /// What comes before the release in a name.
    mark: &'static str,
    /// The part of the release that a name has.
    end: &'a str,
}

impl<'a> Wanted<'a> {
    /// The release that EKS is told to launch, if it is told one.
    fn of(subject: &Subject, group: &Growth<'a>) -> Option<Self> {
        let (managed, eks) = (group.model.managed()?, group.live.and_then(|it| it.eks()));
        let release = match (group.by_eks, eks) {
            (Some(roll), Some(eks)) if roll.version.is_none() => {
                roll.release.as_ref().or(eks.release.as_ref())
            }
            (Some(roll), _) => roll.release.as_ref(),
            (None, None) => managed.pins.release.as_ref(),
            (None, Some(_)) => None,
        };
        let release = release.filter(|it| can_look_up(it))?.as_str();
        let of_cluster = subject.cx.live.control_plane.as_ref().map(|it| it.version);
        let of_group = group.by_eks.and_then(|it| it.version).or(eks.and_then(|it| it.version));
        let (pattern, mark, end) = match managed.flavor()?.family {
            AmiFamily::AmazonLinux2023 | AmiFamily::AmazonLinux2 => {
                let version = Version::in_release(release)?;
                (format!("amazon-eks-*node*-{version}-v*"), "-v", release.rsplit('-').next()?)
            }
            AmiFamily::Bottlerocket { .. } => {
                let version = of_group.or(of_cluster).map_or("*".to_owned(), String::from);
                (format!("bottlerocket-aws-k8s-{version}-*"), "-v", release)
            }
            AmiFamily::Windows { year, .. } => {
                let version = release.split('-').next()?;
                (
                    format!("Windows_Server-{year}-*-EKS_Optimized-{version}-*"),
                    "Optimized-",
                    release,
                )
            }
            AmiFamily::Ubuntu { .. } => return None,
        };
        Some(Self { release, pattern, mark, end })
    }

    async fn published(&self, aws: &Aws) -> Result<BTreeSet<String>, AwsError> {
        let request = aws.ec2().describe_images().include_deprecated(true);
        let request =
            request.filters(filter("name", [&self.pattern])).filters(filter("is-public", ["true"]));
        let images = aws.call(Ec2, "DescribeImages", request.send()).await?.images;
        let names = images.into_iter().flatten().filter_map(|image| image.name);
        Ok(names.filter_map(|name| Some(name.rsplit_once(self.mark)?.1.to_owned())).collect())
    }
}

pub async fn check(subject: &Subject<'_>) -> Checked {
    let (mut findings, mut lines) = (Findings::default(), BTreeMap::new());
    for group in &subject.growth {
        let is_gone =
            |id: &&str| can_look_up(id) && !subject.seen.groups.machines.images.contains_key(*id);
        if let Some(id) = group.model.image().filter(is_gone).filter(|_| group.launches()) {
            let hint = if group.spec.image().is_some() { "Give it another `ami`." } else { UPDATE };
            let reason = format!("it would launch nodes from {id}, which has been withdrawn");
            findings.refuse(&group.address, reason, hint);
        }
        let Some(wanted) = Wanted::of(subject, group) else { continue };
        let published: &BTreeSet<String> = match lines.entry(wanted.pattern.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(wanted.published(subject.aws).await?),
        };
        // With none at all, this partition names its images in another way.
        if published.is_empty() || published.contains(wanted.end) {
            continue;
        }
        let Wanted { release, end, .. } = wanted;
        if group.spec.release_version.as_deref() == Some(release) {
            let near = closest(end, published.iter().rev().map(String::as_str));
            let help = match near {
                Some(near) => format!(
                    "The nearest ends in `{near}`. Without this field, --update-ami takes the newest."
                ),
                None => {
                    "Remove it. With --update-ami, a live group then takes the newest.".to_owned()
                }
            };
            let message = format!("AWS has no AMI of the release {release}, or has withdrawn it");
            findings.problems.push(subject.cx.problem(
                &group.path.key("releaseVersion"),
                message,
                help,
            ));
        } else {
            let reason = format!(
                "its new nodes would keep the AMI release {release}, which AWS has withdrawn"
            );
            findings.refuse(&group.address, reason, UPDATE);
        }
    }
    Ok(findings)
}
