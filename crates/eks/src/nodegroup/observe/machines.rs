//! What the groups' machines are made from: instance types, images and users' launch templates.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::types::{self as ec2, Filter};
use futures::future::try_join_all;
use keelctl_aws::Service::{Ec2, Ssm};
use keelctl_aws::{Aws, AwsError, Found};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::nodegroup::image::{AmiFamily, Flavor};
use crate::nodegroup::instance::TypeFacts;
use crate::nodegroup::spec::{InstanceSelector, LaunchTemplateChoice, NodeGroup};
use crate::nodegroup::template::launch::LaunchData;
use crate::sdk::{filter, read_if};
use crate::{Cluster, Version};

const PARAMETERS_A_CALL: usize = 10;

/// Each part holds only what the files make matter.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Machines {
    pub types: BTreeMap<String, TypeFacts>,
    /// By ID and the version that the file names.
    #[serde(with = "crate::serde_pairs")]
    pub launch_templates: BTreeMap<(String, Option<u64>), UsersTemplate>,
    /// AWS's public parameters, by name.
    pub parameters: BTreeMap<String, String>,
    pub images: BTreeMap<String, Image>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct UsersTemplate {
    pub image: Option<String>,
    pub instance_type: Option<String>,
    pub has_user_data: bool,
    pub has_profile: bool,
    #[serde(default, skip_serializing_if = "crate::values::is_default")]
    pub security_groups: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Image {
    pub name: String,
    /// As EC2 spells it.
    pub architecture: String,
    /// Unset unless it boots from EBS.
    pub root_device: Option<String>,
    pub is_encrypted: bool,
    pub is_public: bool,
}

impl Image {
    /// The Kubernetes version, which every family has in its images' names.
    pub fn version(&self) -> Option<Version> {
        let words = self.name.split(|c: char| !c.is_ascii_digit() && c != '.');
        words.filter(|word| word.len() == "1.34".len()).find_map(Version::parse)
    }
}

fn number<T: TryFrom<i64> + Default>(value: Option<impl Into<i64>>) -> T {
    value.and_then(|value| value.into().try_into().ok()).unwrap_or_default()
}

impl Machines {
    /// `versions` are the Kubernetes versions that nodes may be put on. With `wants_newest`, the
    /// newest images of managed groups are read too.
    pub async fn read(
        aws: &Aws,
        cluster: &Cluster,
        templates: &BTreeMap<String, Value>,
        versions: &BTreeSet<Version>,
        wants_newest: bool,
    ) -> Result<Self, AwsError> {
        let groups: Vec<&NodeGroup> = cluster.groups().map(|(_, group)| group).collect();
        let with_efa = groups.iter().filter(|group| group.efa_enabled == Some(true));
        let named: BTreeSet<String> = with_efa.flat_map(|group| group.instance_types()).collect();
        let by_name = (!named.is_empty()).then(|| vec![filter("instance-type", named)]);
        let searches =
            groups.iter().filter_map(|group| group.selector()).map(selector_filters).chain(by_name);
        let choices = groups.iter().filter_map(|group| group.launch_template.as_ref());
        let (types, launch_templates) = tokio::try_join!(
            try_join_all(searches.map(|filters| instance_types(aws, filters))),
            try_join_all(choices.map(|choice| users_template(aws, choice))),
        )?;
        let machines = Self {
            types: types.into_iter().flatten().collect(),
            launch_templates: launch_templates.into_iter().flatten().collect(),
            ..Self::default()
        };

        let mut names = BTreeSet::new();
        for group in
            groups.iter().filter(|it| it.image().is_none() && (it.brings_image() || wants_newest))
        {
            for (flavor, version) in machines.flavors(group, versions) {
                let release = flavor.release_parameter(version).filter(|_| !group.brings_image());
                names.insert(release.unwrap_or_else(|| flavor.image_parameter(version)));
            }
        }
        // A template that cannot be read is the planner's to refuse.
        let deployed = templates.values().filter_map(|it| LaunchData::read(it).ok()??.image_id);
        let named = groups.iter().filter_map(|group| group.image()).map(str::to_owned);
        let Self { parameters, images, .. } =
            Self::read_images(aws, names, named.chain(deployed).collect()).await?;
        Ok(Self { parameters, images, ..machines })
    }

    /// Reads only these public parameters, the images that they name, and the images `ids`.
    pub async fn read_images(
        aws: &Aws,
        names: BTreeSet<String>,
        mut ids: BTreeSet<String>,
    ) -> Result<Self, AwsError> {
        let names = Vec::from_iter(names);
        let reads = names.chunks(PARAMETERS_A_CALL).map(|names| parameters(aws, names));
        let parameters: BTreeMap<_, _> = try_join_all(reads).await?.into_iter().flatten().collect();
        ids.extend(parameters.values().filter(|value| value.starts_with("ami-")).cloned());
        let images = read_if(!ids.is_empty(), images(aws, ids)).await?;
        Ok(Self { parameters, images, ..Self::default() })
    }

    /// Every line of images that a group may turn out to need.
    fn flavors(
        &self,
        group: &NodeGroup,
        versions: &BTreeSet<Version>,
    ) -> BTreeSet<(Flavor, Version)> {
        // It was eksctl's default once, and a live group keeps it.
        let families = group
            .ami_family()
            .map_or(vec![AmiFamily::default(), AmiFamily::AmazonLinux2], |it| vec![it]);
        let types = self.candidate_types(group);
        let flavors = families
            .into_iter()
            .flat_map(|family| types.chunks(1).map(move |one| Flavor::of(family, one)));
        let pairs =
            flavors.flat_map(|flavor| versions.iter().map(move |version| (flavor, *version)));
        pairs.filter(|(flavor, version)| !flavor.family.has_ended_before(*version)).collect()
    }

    /// Every instance type that a group may turn out to have.
    pub fn candidate_types(&self, group: &NodeGroup) -> Vec<String> {
        let selected =
            group.selector().map(|selector| selector.pick(&self.types, false)).unwrap_or_default();
        [group.instance_types(), selected, Vec::from_iter(self.type_in_template(group))].concat()
    }

    /// The instance type that the user's launch template names.
    pub fn type_in_template(&self, group: &NodeGroup) -> Option<String> {
        self.template_of(group)?.instance_type.clone()
    }

    pub fn template_of(&self, group: &NodeGroup) -> Option<&UsersTemplate> {
        let choice = group.launch_template.as_ref()?;
        self.launch_templates.get(&(choice.id.clone(), choice.version_number()))
    }

    pub fn newest_image(&self, flavor: Flavor, version: Version) -> Option<&String> {
        self.parameters.get(&flavor.image_parameter(version))
    }

    /// As EKS names it.
    pub fn newest_release(&self, flavor: Flavor, version: Version) -> Option<&str> {
        if let Some(name) = flavor.release_parameter(version) {
            return self.parameters.get(&name).map(String::as_str);
        }
        // Windows has no such parameter, but its images' names end in the release.
        let image = self.images.get(self.newest_image(flavor, version)?)?;
        Some(image.name.split_once("Optimized-")?.1)
    }
}

fn selector_filters(selector: &InstanceSelector) -> Vec<Filter> {
    let cpus = selector
        .cpus
        .filter(|cpus| *cpus > 0)
        .map(|cpus| filter("vcpu-info.default-vcpus", [cpus.to_string()]));
    let memory =
        selector.memory_mib().map(|mib| filter("memory-info.size-in-mib", [mib.to_string()]));
    let architecture =
        filter("processor-info.supported-architecture", [selector.architecture().in_ec2()]);
    [architecture].into_iter().chain(cpus).chain(memory).collect()
}

/// What EC2 says of these instance types. One that it lacks is left out.
pub async fn facts_of(
    aws: &Aws,
    names: BTreeSet<String>,
) -> Result<BTreeMap<String, TypeFacts>, AwsError> {
    Ok(instance_types(aws, vec![filter("instance-type", names)]).await?.into_iter().collect())
}

async fn instance_types(
    aws: &Aws,
    filters: Vec<Filter>,
) -> Result<Vec<(String, TypeFacts)>, AwsError> {
    let request = aws.ec2().describe_instance_types().set_filters(Some(filters));
    let types = aws
        .call(Ec2, "DescribeInstanceTypes", request.into_paginator().items().send().try_collect())
        .await?;
    let facts = |it: &ec2::InstanceTypeInfo| {
        let network = it.network_info().filter(|network| network.efa_supported == Some(true));
        let neurons = it.neuron_info().into_iter().flat_map(|info| info.neuron_devices());
        TypeFacts {
            cpus: number(it.v_cpu_info().and_then(|info| info.default_v_cpus)),
            memory_mib: number(it.memory_info().and_then(|info| info.size_in_mib)),
            gpus: it
                .gpu_info()
                .into_iter()
                .flat_map(|info| info.gpus())
                .map(|gpu| number::<u32>(gpu.count))
                .sum(),
            neuron_devices: neurons.map(|device| number::<u32>(device.count)).sum(),
            efa_cards: number(network.and_then(|network| network.maximum_network_cards)),
        }
    };
    Ok(types.iter().filter_map(|it| Some((it.instance_type()?.to_string(), facts(it)))).collect())
}

async fn users_template(
    aws: &Aws,
    choice: &LaunchTemplateChoice,
) -> Result<Option<((String, Option<u64>), UsersTemplate)>, AwsError> {
    let version = choice.version_number();
    let request = aws.ec2().describe_launch_template_versions().launch_template_id(&choice.id);
    let request =
        request.versions(version.map_or("$Default".to_owned(), |number| number.to_string()));
    let reply = aws.call(Ec2, "DescribeLaunchTemplateVersions", request.send()).await.found()?;
    let data = reply.and_then(|reply| reply.launch_template_versions?.pop()?.launch_template_data);
    Ok(data.map(|data| {
        let of_interfaces = data.network_interfaces().iter().flat_map(|it| it.groups());
        let template = UsersTemplate {
            security_groups: data
                .security_group_ids()
                .iter()
                .chain(of_interfaces)
                .cloned()
                .collect(),
            instance_type: data.instance_type.map(|name| name.to_string()),
            has_user_data: data.user_data.is_some(),
            has_profile: data.iam_instance_profile.is_some(),
            image: data.image_id,
        };
        ((choice.id.clone(), version), template)
    }))
}

async fn parameters(aws: &Aws, names: &[String]) -> Result<Vec<(String, String)>, AwsError> {
    let request = aws.ssm().get_parameters().set_names(Some(names.to_vec()));
    let found = aws.call(Ssm, "GetParameters", request.send()).await?.parameters;
    Ok(found.into_iter().flatten().filter_map(|it| it.name.zip(it.value)).collect())
}

pub async fn images(aws: &Aws, ids: BTreeSet<String>) -> Result<BTreeMap<String, Image>, AwsError> {
    // By a filter, one that has been withdrawn is left out and is no error.
    let request =
        aws.ec2().describe_images().include_deprecated(true).filters(filter("image-id", ids));
    let found = aws.call(Ec2, "DescribeImages", request.send()).await?.images;
    let read = |image: ec2::Image| {
        let mut mappings = image.block_device_mappings().iter();
        let root =
            mappings.find(|it| it.device_name == image.root_device_name).and_then(|it| it.ebs());
        let facts = Image {
            name: image.name.clone().unwrap_or_default(),
            architecture: image.architecture().map(ToString::to_string).unwrap_or_default(),
            root_device: root.and(image.root_device_name.clone()),
            is_encrypted: root.is_some_and(|ebs| ebs.encrypted == Some(true)),
            is_public: image.public == Some(true),
        };
        Some((image.image_id?, facts))
    };
    Ok(found.into_iter().flatten().filter_map(read).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_images_name_tells_its_kubernetes_version() {
        let version = |name: &str| Image { name: name.to_owned(), ..Image::default() }.version();
        for name in [
            "amazon-eks-node-al2023-x86_64-standard-1.34-v20261210",
            "bottlerocket-aws-k8s-1.34-nvidia-aarch64-v1.66.0-5d1c7e2a",
            "ubuntu-eks/k8s_1.34/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-20261210",
            "Windows_Server-2022-English-Core-EKS_Optimized-1.34-2026.12.10",
        ] {
            assert_eq!(version(name), Version::parse("1.34"), "{name}");
        }
        assert_eq!(version("golden-v1.2.3"), None);
    }
}
