//! The families of node images, their names in EKS, and where AWS publishes the newest of each.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::instance::{Accelerator, Architecture, InstanceType};
use crate::Version;

/// An operating system, by eksctl's `amiFamily`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum AmiFamily {
    #[default]
    AmazonLinux2023,
    AmazonLinux2,
    Bottlerocket {
        is_fips: bool,
    },
    /// The April release of 20`year`.
    Ubuntu {
        year: u8,
        is_pro: bool,
    },
    Windows {
        year: u16,
        is_full: bool,
    },
}

impl AmiFamily {
    pub fn all() -> impl Iterator<Item = Self> {
        let variants = [false, true].into_iter().flat_map(|flag| {
            let ubuntu = [26, 24, 22, 20].map(|year| Self::Ubuntu { year, is_pro: flag });
            let windows = [2025, 2022, 2019].map(|year| Self::Windows { year, is_full: flag });
            [Self::Bottlerocket { is_fips: flag }].into_iter().chain(ubuntu).chain(windows)
        });
        [Self::AmazonLinux2023, Self::AmazonLinux2].into_iter().chain(variants)
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::all().find(|family| family.to_string().eq_ignore_ascii_case(text))
    }

    pub fn is_bottlerocket(self) -> bool {
        matches!(self, Self::Bottlerocket { .. })
    }

    pub fn is_windows(self) -> bool {
        matches!(self, Self::Windows { .. })
    }

    /// The last Kubernetes version with an image, for a family that has been retired.
    pub fn last_version(self) -> Option<Version> {
        match self {
            Self::AmazonLinux2 => Some(Version::LAST_WITH_AL2),
            Self::Ubuntu { year: 20, .. } => Version::parse("1.29"),
            _ => None,
        }
    }

    /// Whether its last image is for an older Kubernetes than `version`.
    pub fn has_ended_before(self, version: Version) -> bool {
        self.last_version().is_some_and(|last| last < version)
    }

    /// The device of the volume that holds images and pods, unless the image says otherwise.
    pub fn main_device(self) -> &'static str {
        match self {
            Self::Bottlerocket { .. } => "/dev/xvdb",
            Self::Ubuntu { .. } | Self::Windows { .. } => "/dev/sda1",
            Self::AmazonLinux2023 | Self::AmazonLinux2 => "/dev/xvda",
        }
    }
}

fn word(is_on: bool, word: &'static str) -> &'static str {
    if is_on { word } else { "" }
}

fn edition(is_full: bool) -> &'static str {
    if is_full { "Full" } else { "Core" }
}

impl fmt::Display for AmiFamily {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::AmazonLinux2023 => f.write_str("AmazonLinux2023"),
            Self::AmazonLinux2 => f.write_str("AmazonLinux2"),
            Self::Bottlerocket { is_fips } => write!(f, "Bottlerocket{}", word(is_fips, "Fips")),
            Self::Ubuntu { year, is_pro } => write!(f, "Ubuntu{}{year}04", word(is_pro, "Pro")),
            Self::Windows { year, is_full } => {
                write!(f, "WindowsServer{year}{}Container", edition(is_full))
            }
        }
    }
}

impl From<AmiFamily> for String {
    fn from(family: AmiFamily) -> Self {
        family.to_string()
    }
}

impl TryFrom<String> for AmiFamily {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| format!("`{text}` is not an amiFamily"))
    }
}

/// One line of images: a family, built for some machines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flavor {
    pub family: AmiFamily,
    pub architecture: Architecture,
    /// Whose drivers it has.
    drivers: Option<Accelerator>,
}

impl Flavor {
    /// The one that runs on all of `types`.
    pub fn of(family: AmiFamily, types: &[String]) -> Self {
        let types = || types.iter().filter_map(|name| InstanceType::parse(name));
        let architecture =
            types().map(InstanceType::architecture).max().unwrap_or(Architecture::X86);
        let drivers = match (family, types().find_map(InstanceType::accelerator)) {
            (AmiFamily::AmazonLinux2023, needed) => needed,
            (AmiFamily::AmazonLinux2, Some(_)) if architecture == Architecture::X86 => {
                Some(Accelerator::Nvidia)
            }
            (AmiFamily::Bottlerocket { .. }, needed @ Some(Accelerator::Nvidia)) => needed,
            _ => None,
        };
        Self { family, architecture, drivers }
    }

    /// The flavor that EKS means by an AMI type.
    pub fn of_ami_type(ami_type: &str) -> Option<Self> {
        let machines = ["m5.large", "m6g.large", "g5.xlarge", "g5g.xlarge", "inf2.xlarge"];
        let mut all = AmiFamily::all()
            .flat_map(|family| machines.map(|name| Self::of(family, &[name.to_owned()])));
        all.find(|flavor| flavor.ami_type().as_deref() == Some(ami_type))
    }

    pub fn has_drivers(self) -> bool {
        self.drivers.is_some()
    }

    fn by_architecture(self, x86: &'static str, arm: &'static str) -> &'static str {
        if self.architecture == Architecture::Arm { arm } else { x86 }
    }

    fn variant(self) -> &'static str {
        match self.drivers {
            None => "standard",
            Some(Accelerator::Nvidia) => "nvidia",
            Some(Accelerator::Neuron) => "neuron",
        }
    }

    /// Its name in EKS, if managed groups can have it without a custom image.
    pub fn ami_type(self) -> Option<String> {
        let (machine, has_drivers) =
            (self.by_architecture("x86_64", "ARM_64"), self.drivers.is_some());
        Some(match self.family {
            AmiFamily::AmazonLinux2023 => {
                format!("AL2023_{machine}_{}", self.variant().to_uppercase())
            }
            AmiFamily::AmazonLinux2 => format!("AL2_{machine}{}", word(has_drivers, "_GPU")),
            AmiFamily::Bottlerocket { is_fips } => {
                format!(
                    "BOTTLEROCKET_{machine}{}{}",
                    word(has_drivers, "_NVIDIA"),
                    word(is_fips, "_FIPS")
                )
            }
            AmiFamily::Windows { year, is_full } => {
                format!("WINDOWS_{}_{year}_x86_64", edition(is_full).to_uppercase())
            }
            AmiFamily::Ubuntu { .. } => return None,
        })
    }

    /// The public SSM parameter with the ID of its newest image for a Kubernetes version.
    pub fn image_parameter(self, version: Version) -> String {
        let (machine, has_drivers) =
            (self.by_architecture("x86_64", "arm64"), self.drivers.is_some());
        let path = match self.family {
            AmiFamily::AmazonLinux2023 => {
                format!(
                    "eks/optimized-ami/{version}/amazon-linux-2023/{machine}/{}/recommended/image_id",
                    self.variant()
                )
            }
            AmiFamily::AmazonLinux2 => {
                let variant = self.by_architecture(word(has_drivers, "-gpu"), "-arm64");
                format!("eks/optimized-ami/{version}/amazon-linux-2{variant}/recommended/image_id")
            }
            AmiFamily::Bottlerocket { is_fips } => {
                let variant = [word(has_drivers, "-nvidia"), word(is_fips, "-fips")].concat();
                format!("bottlerocket/aws-k8s-{version}{variant}/{machine}/latest/image_id")
            }
            AmiFamily::Ubuntu { year, is_pro } => {
                let (machine, disk) =
                    (self.by_architecture("amd64", "arm64"), if year < 24 { 2 } else { 3 });
                format!(
                    "canonical/ubuntu/eks{}/{year}.04/{version}/stable/current/{machine}/hvm/ebs-gp{disk}/ami-id",
                    word(is_pro, "-pro")
                )
            }
            AmiFamily::Windows { year, is_full } => {
                format!(
                    "ami-windows-latest/Windows_Server-{year}-English-{}-EKS_Optimized-{version}/image_id",
                    edition(is_full)
                )
            }
        };
        format!("/aws/service/{path}")
    }

    /// The parameter with that image's release, as EKS names it. Windows has it in the image's name.
    pub fn release_parameter(self, version: Version) -> Option<String> {
        let field = match self.family {
            AmiFamily::AmazonLinux2023 | AmiFamily::AmazonLinux2 => "release_version",
            AmiFamily::Bottlerocket { .. } => "image_version",
            AmiFamily::Ubuntu { .. } | AmiFamily::Windows { .. } => return None,
        };
        Some(self.image_parameter(version).replace("image_id", field))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flavors_have_awss_names() {
        let names = |family: &str, machine: &str| {
            let flavor = Flavor::of(AmiFamily::parse(family).unwrap(), &[machine.to_owned()]);
            let ami_type = flavor.ami_type();
            assert_eq!(ami_type.as_deref().map_or(Some(flavor), Flavor::of_ami_type), Some(flavor));
            format!(
                "{} {}",
                ami_type.unwrap_or_default(),
                flavor.image_parameter(Version::LAST_WITH_AL2)
            )
        };
        for (family, machine, expected) in [
            (
                "amazonlinux2023",
                "g5g.xlarge",
                "AL2023_ARM_64_NVIDIA /aws/service/eks/optimized-ami/1.32/amazon-linux-2023/arm64/nvidia/recommended/image_id",
            ),
            (
                "AmazonLinux2023",
                "trn1.2xlarge",
                "AL2023_x86_64_NEURON /aws/service/eks/optimized-ami/1.32/amazon-linux-2023/x86_64/neuron/recommended/image_id",
            ),
            (
                "AmazonLinux2",
                "p3.2xlarge",
                "AL2_x86_64_GPU /aws/service/eks/optimized-ami/1.32/amazon-linux-2-gpu/recommended/image_id",
            ),
            (
                "BottlerocketFips",
                "m7g.large",
                "BOTTLEROCKET_ARM_64_FIPS /aws/service/bottlerocket/aws-k8s-1.32-fips/arm64/latest/image_id",
            ),
            (
                "UbuntuPro2404",
                "m5.large",
                " /aws/service/canonical/ubuntu/eks-pro/24.04/1.32/stable/current/amd64/hvm/ebs-gp3/ami-id",
            ),
            (
                "WindowsServer2022CoreContainer",
                "m5.large",
                "WINDOWS_CORE_2022_x86_64 /aws/service/ami-windows-latest/Windows_Server-2022-English-Core-EKS_Optimized-1.32/image_id",
            ),
        ] {
            assert_eq!(names(family, machine), expected);
        }
    }
}
