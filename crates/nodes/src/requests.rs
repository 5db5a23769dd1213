//! The room that a pod asks for.

use k8s_openapi::api::core::v1::{Container, PodSpec};

const SUFFIXES: [(&str, f64); 9] = [
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("Ki", 1024.0),
    ("Mi", MIB),
    ("Gi", MIB * 1024.0),
    ("Ti", MIB * MIB),
];
const MIB: f64 = 1024.0 * 1024.0;

/// The least that the scheduler sets aside for a pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Requests {
    /// Thousandths of a CPU.
    pub millicpus: u64,
    /// MiB of memory.
    pub memory_mib: u64,
    /// NVIDIA's GPUs.
    pub gpus: u64,
}

/// A quantity such as `500m`, `2Gi` or `1e9`.
fn quantity(text: &str) -> Option<f64> {
    let scaled =
        SUFFIXES.iter().find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, *unit)));
    let (number, unit) = scaled.unwrap_or((text, 1.0));
    number.parse::<f64>().ok().map(|number| number * unit)
}

impl Requests {
    pub(crate) fn of(pod: &PodSpec) -> Self {
        let total = |resource: &str| {
            let of = |container: &Container| {
                quantity(&container.resources.as_ref()?.requests.as_ref()?.get(resource)?.0)
            };
            // Init containers run one at a time, before the others.
            let running: f64 = pod.containers.iter().filter_map(of).sum();
            pod.init_containers.iter().flatten().filter_map(of).fold(running, f64::max)
        };
        Self {
            millicpus: (total("cpu") * 1000.0).round() as u64,
            memory_mib: (total("memory") / MIB) as u64,
            gpus: total("nvidia.com/gpu") as u64,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn containers_add_up_and_the_largest_init_container_counts_alone() {
        let asking = |cpu, memory| json!({"name": "a", "resources": {"requests": {"cpu": cpu, "memory": memory}}});
        let pod = json!({
            "containers": [asking("250m", "1Gi"), asking("1.5", "1073741824")],
            "initContainers": [asking("1", "3Gi")],
        });
        let requests = Requests::of(&serde_json::from_value(pod).unwrap());
        assert_eq!(requests, Requests { millicpus: 1750, memory_mib: 3072, gpus: 0 });
    }
}
