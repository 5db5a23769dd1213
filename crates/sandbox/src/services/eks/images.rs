//! The public machine images for nodes: their types, releases, IDs and SSM parameters.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::versions::{self, SUPPORTED};
use crate::regions::Region;
use crate::world::Cx;

/// EKS's AMI types, then the images that it has no name for. An image's ID holds its place here.
const TYPES: &str = "AL2023_x86_64_STANDARD AL2023_x86_64_NVIDIA AL2023_x86_64_NEURON AL2023_ARM_64_STANDARD \
    AL2023_ARM_64_NVIDIA BOTTLEROCKET_x86_64 BOTTLEROCKET_ARM_64 BOTTLEROCKET_x86_64_NVIDIA \
    BOTTLEROCKET_ARM_64_NVIDIA BOTTLEROCKET_x86_64_FIPS BOTTLEROCKET_ARM_64_FIPS WINDOWS_CORE_2019_x86_64 \
    WINDOWS_FULL_2019_x86_64 WINDOWS_CORE_2022_x86_64 WINDOWS_FULL_2022_x86_64 WINDOWS_CORE_2025_x86_64 \
    WINDOWS_FULL_2025_x86_64 AL2_x86_64 AL2_x86_64_GPU AL2_ARM_64 \
    ubuntu_22.04_x86_64 ubuntu_22.04_ARM_64 ubuntu_24.04_x86_64 ubuntu_24.04_ARM_64 ubuntu_26.04_x86_64 \
    ubuntu_26.04_ARM_64 ubuntu_22.04_x86_64_pro ubuntu_24.04_x86_64_pro linux_x86_64 linux_ARM_64";
const LAST_WITH_AL2: u32 = 32;
const FIRST_WITH_2025_AND_2026: u32 = 35;
const DAYS: [&str; 3] = ["20261210", "20261112", "20261015"];

/// Whether EKS has that AMI type for that version.
pub fn exists(ami_type: &str, minor: u32) -> bool {
    ami_type.starts_with(char::is_uppercase) && Image::new(ami_type, minor, 0).is_some()
}

/// Newest first. The older ones can be asked for by name, to test what moves a group off them.
pub fn releases(ami_type: &str, minor: u32) -> Vec<String> {
    (0..DAYS.len()).filter_map(|age| Image::new(ami_type, minor, age)).map(Image::release).collect()
}

pub fn id(region: &Region, ami_type: &str, minor: u32, release: &str) -> String {
    let age = releases(ami_type, minor).iter().position(|known| known == release);
    age.and_then(|age| Image::new(ami_type, minor, age))
        .map(|image| image.id(region))
        .unwrap_or_default()
}

#[derive(Clone, Copy)]
pub struct Image {
    kind: &'static str,
    /// Of Kubernetes. Zero for plain Linux.
    pub minor: u32,
    /// How many releases are newer.
    age: usize,
}

fn id_prefix(region: &Region) -> String {
    format!("ami-0{}", hex::encode(&Sha256::digest(region.name)[..5]))
}

impl Image {
    fn new(kind: &str, minor: u32, age: usize) -> Option<Image> {
        let kind = TYPES.split(' ').find(|known| *known == kind)?;
        let is_published = match kind {
            _ if kind.starts_with("linux") => minor == 0,
            _ if !SUPPORTED.contains(&minor) => false,
            _ if kind.starts_with("AL2_") => minor <= LAST_WITH_AL2,
            _ if kind.contains("_2025") || kind.contains("_26.04") => {
                minor >= FIRST_WITH_2025_AND_2026
            }
            _ => true,
        };
        (is_published && age < DAYS.len()).then_some(Image { kind, minor, age })
    }

    pub fn all() -> impl Iterator<Item = Image> {
        let minors = || [0].into_iter().chain(SUPPORTED);
        let lines = TYPES.split(' ').flat_map(move |kind| minors().map(move |minor| (kind, minor)));
        lines.flat_map(|(kind, minor)| {
            (0..DAYS.len()).filter_map(move |age| Image::new(kind, minor, age))
        })
    }

    pub fn find(region: &Region, id: &str) -> Option<Image> {
        let [place, minor, age] = hex::decode(id.strip_prefix(&id_prefix(region))?).ok()?[..]
        else {
            return None;
        };
        Image::new(TYPES.split(' ').nth(place.into())?, minor.into(), age.into())
    }

    fn id(self, region: &Region) -> String {
        let place = TYPES.split(' ').position(|kind| kind == self.kind).unwrap_or_default();
        format!("{}{place:02x}{:02x}{:02x}", id_prefix(region), self.minor, self.age)
    }

    fn release(self) -> String {
        let day = DAYS[self.age];
        match self.kind.split('_').next() {
            Some("BOTTLEROCKET") => {
                ["1.66.0-5d1c7e2a", "1.65.0-0be31b34", "1.64.0-9a47f0c1"][self.age].to_owned()
            }
            Some("WINDOWS") => {
                format!("1.{}-{}.{}.{}", self.minor, &day[..4], &day[4..6], &day[6..])
            }
            _ => format!("{}-{day}", versions::patch(self.minor)),
        }
    }

    pub fn is_available(self, cx: &Cx) -> bool {
        self.age == 0 || !cx.faults.withdraws_images()
    }

    pub fn architecture(self) -> &'static str {
        if self.kind.contains("ARM_64") { "arm64" } else { "x86_64" }
    }

    /// As DescribeImages has it.
    pub fn row(self, region: &Region) -> Value {
        let (Image { minor, kind, .. }, day, machine) = (self, DAYS[self.age], self.architecture());
        let words: Vec<&str> = kind.split('_').collect();
        let variant = words.last().unwrap_or(&"").to_lowercase();
        let (name, root, size) = match words[..] {
            ["AL2023", ..] => (
                format!("amazon-eks-node-al2023-{machine}-{variant}-1.{minor}-v{day}"),
                "/dev/xvda",
                20,
            ),
            ["AL2", ..] => (format!("amazon-eks-node-1.{minor}-v{day}"), "/dev/xvda", 20),
            ["BOTTLEROCKET", ..] => (
                format!("bottlerocket-aws-k8s-1.{minor}-{machine}-v{}", self.release()),
                "/dev/xvda",
                2,
            ),
            ["WINDOWS", edition, year, ..] => {
                let edition = if edition == "CORE" { "Core" } else { "Full" };
                (
                    format!(
                        "Windows_Server-{year}-English-{edition}-EKS_Optimized-{}",
                        self.release()
                    ),
                    "/dev/sda1",
                    50,
                )
            }
            ["ubuntu", release, ..] => (
                format!(
                    "ubuntu-eks/k8s_1.{minor}/images/hvm-ssd/ubuntu-{release}-{machine}-server-{day}"
                ),
                "/dev/sda1",
                20,
            ),
            _ => (format!("al2023-ami-2023.9.{day}.0-kernel-6.12-{machine}"), "/dev/xvda", 8),
        };
        json!({
            "imageId": self.id(region), "name": name, "architecture": machine, "imageState": "available", "isPublic": true,
            "creationDate": format!("{}-{}-{}T00:00:00.000Z", &day[..4], &day[4..6], &day[6..]),
            "rootDeviceType": "ebs", "rootDeviceName": root, "virtualizationType": "hvm",
            "blockDeviceMapping": [{"deviceName": root, "ebs": {"volumeSize": size, "volumeType": "gp3", "encrypted": false}}],
        })
    }
}

/// The value of one of AWS's public parameters, with the image that is `age` releases old as the newest.
pub fn parameter(region: &Region, name: &str, age: usize) -> Option<String> {
    let architecture = |name| match name {
        "x86_64" | "amd64" => Some("x86_64"),
        "arm64" => Some("ARM_64"),
        _ => None,
    };
    let parts: Vec<&str> = name.strip_prefix("/aws/service/")?.split('/').collect();
    let (version, kind, field) = match parts[..] {
        [
            "eks",
            "optimized-ami",
            version,
            "amazon-linux-2023",
            arch,
            flavor,
            "recommended",
            ref field @ ..,
        ] => (version, format!("AL2023_{}_{}", architecture(arch)?, flavor.to_uppercase()), field),
        ["eks", "optimized-ami", version, variant, "recommended", ref field @ ..] => {
            let known = [("", "AL2_x86_64"), ("-gpu", "AL2_x86_64_GPU"), ("-arm64", "AL2_ARM_64")];
            let (_, kind) = known
                .iter()
                .find(|(suffix, _)| variant.strip_prefix("amazon-linux-2") == Some(suffix))?;
            (version, (*kind).to_owned(), field)
        }
        ["bottlerocket", variant, arch, "latest", ref field @ ..] => {
            let variant = variant.strip_prefix("aws-k8s-")?;
            let (version, flavor) = variant.split_at(variant.find('-').unwrap_or(variant.len()));
            let flavor = flavor.to_uppercase().replace('-', "_");
            (version, format!("BOTTLEROCKET_{}{flavor}", architecture(arch)?), field)
        }
        ["ami-windows-latest", line, "image_id"] => {
            let ["Windows_Server", year, "English", edition, "EKS_Optimized", version] =
                line.split('-').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            (
                version,
                format!("WINDOWS_{}_{year}_x86_64", edition.to_uppercase()),
                &["image_id"][..],
            )
        }
        [
            "canonical",
            "ubuntu",
            product,
            release,
            version,
            "stable",
            "current",
            arch,
            "hvm",
            disk,
            "ami-id",
        ] if disk == if release == "22.04" { "ebs-gp2" } else { "ebs-gp3" } => {
            let edition = product.strip_prefix("eks")?.replace('-', "_");
            (
                version,
                format!("ubuntu_{release}_{}{edition}", architecture(arch)?),
                &["image_id"][..],
            )
        }
        ["ami-amazon-linux-latest", image] => {
            let kind = if image.contains("arm64") { "linux_ARM_64" } else { "linux_x86_64" };
            return Some(Image::new(kind, 0, age)?.id(region));
        }
        _ => return None,
    };
    let image = Image::new(&kind, versions::minor(version)?, age)?;
    match (field, kind.starts_with("BOTTLEROCKET")) {
        (["image_id"], _) => Some(image.id(region)),
        (["release_version"], false) | (["image_version"], true) => Some(image.release()),
        ([], false) => Some(
            json!({"image_id": image.id(region), "release_version": image.release()}).to_string(),
        ),
        _ => None,
    }
}
