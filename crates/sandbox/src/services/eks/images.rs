//! EKS's machine images: their types, releases, IDs and public SSM parameters.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::versions::{self, SUPPORTED};
use crate::regions::Region;

const TYPES: &str = "AL2023_x86_64_STANDARD AL2023_x86_64_NVIDIA AL2023_x86_64_NEURON AL2023_ARM_64_STANDARD \
    AL2023_ARM_64_NVIDIA BOTTLEROCKET_x86_64 BOTTLEROCKET_ARM_64 BOTTLEROCKET_x86_64_NVIDIA \
    BOTTLEROCKET_ARM_64_NVIDIA BOTTLEROCKET_x86_64_FIPS BOTTLEROCKET_ARM_64_FIPS WINDOWS_CORE_2019_x86_64 \
    WINDOWS_FULL_2019_x86_64 WINDOWS_CORE_2022_x86_64 WINDOWS_FULL_2022_x86_64 WINDOWS_CORE_2025_x86_64 \
    WINDOWS_FULL_2025_x86_64 AL2_x86_64 AL2_x86_64_GPU AL2_ARM_64";
const LAST_WITH_AL2: u32 = 32;

pub fn exists(ami_type: &str, minor: u32) -> bool {
    TYPES.split(' ').any(|known| known == ami_type)
        && SUPPORTED.contains(&minor)
        && (minor <= LAST_WITH_AL2 || !ami_type.starts_with("AL2_"))
}

/// Newest first. The older ones can be asked for by name, to test what moves a group off them.
pub fn releases(ami_type: &str, minor: u32) -> Vec<String> {
    if ami_type.starts_with("BOTTLEROCKET") {
        return ["1.66.0-5d1c7e2a", "1.65.0-0be31b34", "1.64.0-9a47f0c1"].map(str::to_owned).into();
    }
    ["20261210", "20261112", "20261015"]
        .map(|day| format!("{}-{day}", versions::patch(minor)))
        .into()
}

pub fn id(region: &Region, ami_type: &str, minor: u32, release: &str) -> String {
    let digest = Sha256::digest(format!("{} {ami_type} {minor} {release}", region.name));
    format!("ami-0{}", hex::encode(&digest[..8]))
}

/// The value of one of AWS's public parameters.
pub fn parameter(region: &Region, name: &str) -> Option<String> {
    let architecture = |name| match name {
        "x86_64" => Some("x86_64"),
        "arm64" => Some("ARM_64"),
        _ => None,
    };
    let parts: Vec<&str> = name.strip_prefix("/aws/service/")?.split('/').collect();
    let (version, ami_type, field) = match parts[..] {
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
        ["bottlerocket", variant, arch, "latest", ref field @ ..] => {
            let variant = variant.strip_prefix("aws-k8s-")?;
            let (version, flavor) = variant.split_at(variant.find('-').unwrap_or(variant.len()));
            let flavor = flavor.to_uppercase().replace('-', "_");
            (version, format!("BOTTLEROCKET_{}{flavor}", architecture(arch)?), field)
        }
        ["ami-amazon-linux-latest", image] => return Some(id(region, image, 0, "")),
        _ => return None,
    };
    let minor = versions::minor(version).filter(|minor| exists(&ami_type, *minor))?;
    let release = releases(&ami_type, minor).into_iter().next()?;
    let image = id(region, &ami_type, minor, &release);
    match (field, ami_type.starts_with("BOTTLEROCKET")) {
        (["image_id"], _) => Some(image),
        (["release_version"], false) | (["image_version"], true) => Some(release),
        ([], false) => Some(json!({"image_id": image, "release_version": release}).to_string()),
        _ => None,
    }
}
