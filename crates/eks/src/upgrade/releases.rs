//! How far a cluster is behind: its version's support, and its groups' images.

use keelctl_aws::Service::{Ec2, Eks};
use keelctl_aws::{Aws, AwsError, Found};

use crate::Version;
use crate::addon::catalog::numbers;
use crate::nodegroup::image::{AmiFamily, Flavor};
use crate::nodegroup::observe::eks::EksGroup;
use crate::nodegroup::observe::machines::{Machines, images};

/// Dates are as in `2026-12-02`.
#[derive(Clone, Debug, Default)]
pub struct Lifetime {
    pub standard_ends: Option<String>,
    pub extended_ends: Option<String>,
    pub is_past_standard: bool,
    /// The newest version on offer, if that is a later one.
    pub newest: Option<Version>,
}

impl Lifetime {
    pub async fn read(aws: &Aws, version: Version) -> Result<Self, AwsError> {
        let request =
            aws.eks().describe_cluster_versions().include_all(true).into_paginator().items();
        let all = aws
            .shared_call(Eks, "DescribeClusterVersions", "all", request.send().try_collect())
            .await?;
        let versions =
            || all.iter().filter_map(|it| Some((Version::parse(it.cluster_version()?)?, it)));
        let own = versions().find(|(it, _)| *it == version).map(|(_, it)| it);
        let day = |time: Option<&aws_sdk_eks::primitives::DateTime>| {
            Some(time?.to_string().split('T').next()?.to_owned())
        };
        Ok(Self {
            standard_ends: own.and_then(|it| day(it.end_of_standard_support_date())),
            extended_ends: own.and_then(|it| day(it.end_of_extended_support_date())),
            is_past_standard: own
                .and_then(|it| it.version_status())
                .is_some_and(|it| it.as_str() != "STANDARD_SUPPORT"),
            newest: versions().map(|(it, _)| it).max().filter(|it| *it > version),
        })
    }
}

/// What a group launches.
#[derive(Clone, Debug, Default)]
pub struct Release {
    pub version: Option<Version>,
    /// EKS's name for the release, or else the image's own name.
    pub name: Option<String>,
    /// The one that AWS recommends for the same version, if it is a later one.
    pub newer: Option<String>,
}

impl Release {
    pub async fn of_managed(aws: &Aws, group: &EksGroup) -> Result<Self, AwsError> {
        let own = Self { version: group.version, name: group.release.clone(), newer: None };
        let Some((flavor, version)) =
            group.ami_type.as_deref().and_then(Flavor::of_ami_type).zip(group.version)
        else {
            let Some((id, version)) = &group.launch_template else { return Ok(own) };
            let by_image =
                Self::of_template(aws, (id, &version.to_string()), &group.instance_types).await?;
            return Ok(Self { newer: by_image.newer, ..own });
        };
        let name =
            flavor.release_parameter(version).unwrap_or_else(|| flavor.image_parameter(version));
        let machines = Machines::read_images(aws, [name].into(), [].into()).await?;
        let newer = machines
            .newest_release(flavor, version)
            .filter(|it| Some(numbers(it)) > group.release.as_deref().map(numbers));
        Ok(Self { newer: newer.map(str::to_owned), ..own })
    }

    /// `types` stand in if the launch template names no instance type.
    pub async fn of_template(
        aws: &Aws,
        (id, version): (&str, &str),
        types: &[String],
    ) -> Result<Self, AwsError> {
        let request =
            aws.ec2().describe_launch_template_versions().launch_template_id(id).versions(version);
        let reply =
            aws.call(Ec2, "DescribeLaunchTemplateVersions", request.send()).await.found()?;
        let Some(data) =
            reply.and_then(|it| it.launch_template_versions?.pop()?.launch_template_data)
        else {
            return Ok(Self::default());
        };
        let Some(id) = data.image_id() else { return Ok(Self::default()) };
        let Some(image) = images(aws, [id.to_owned()].into()).await?.remove(id) else {
            return Ok(Self { name: Some(id.to_owned()), ..Self::default() });
        };
        let types = data.instance_type().map_or(types.to_vec(), |it| vec![it.to_string()]);
        // An image does not say its family, so each family's newest is held against its name.
        let names = image.version().into_iter().flat_map(|version| {
            AmiFamily::all()
                .map(|family| Flavor::of(family, &types).image_parameter(version))
                .collect::<Vec<_>>()
        });
        let newest =
            Machines::read_images(aws, names.collect(), [].into()).await?.images.into_values();
        let newer = newest
            .map(|it| it.name)
            .find(|name| numbers(name) > numbers(&image.name) && line(name) == line(&image.name));
        Ok(Self { version: image.version(), name: Some(image.name), newer })
    }
}

/// An image's name without its release, which starts at `-v1` or the like, or else is the last word.
fn line(name: &str) -> &str {
    let is_release =
        |(at, _): &(usize, &str)| name[at + 2..].starts_with(|c: char| c.is_ascii_digit());
    let end = name.match_indices("-v").find(is_release).map(|(at, _)| at).or(name.rfind('-'));
    &name[..end.unwrap_or(name.len())]
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_images_line_is_its_name_without_the_release() {
        for (line, release) in [
            ("amazon-eks-node-al2023-x86_64-standard-1.34", "-v20261210"),
            ("bottlerocket-aws-k8s-1.34-nvidia-aarch64", "-v1.66.0-5d1c7e2a"),
            ("ubuntu-eks/k8s_1.34/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server", "-20261210"),
            ("Windows_Server-2022-English-Core-EKS_Optimized-1.34", "-2026.12.10"),
        ] {
            assert_eq!(super::line(&format!("{line}{release}")), line);
        }
    }
}
