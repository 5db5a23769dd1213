//! The instance types on offer: the common families, with approximate sizes.

/// Families that share their sizes, and MiB of memory for each vCPU.
const FAMILIES: &[(&str, &str, u32)] = &[
    ("t2 t3 t3a t4g", "nano micro small medium large xlarge 2xlarge", 4096),
    ("c3 c4", "large xlarge 2xlarge 4xlarge 8xlarge", 1920),
    ("m3", "medium large xlarge 2xlarge", 3840),
    ("m4", "large xlarge 2xlarge 4xlarge 10xlarge 16xlarge", 4096),
    ("r3 r4 i3", "large xlarge 2xlarge 4xlarge 8xlarge", 7808),
    ("c5 c5d", "large xlarge 2xlarge 4xlarge 9xlarge 12xlarge 18xlarge 24xlarge", 2048),
    ("c5n", "large xlarge 2xlarge 4xlarge 9xlarge 18xlarge", 2688),
    ("c5a c5ad c6a c6i c6id c6in c7a c7i", X86_SIZES, 2048),
    ("m5 m5a m5ad m5d m5dn m5n m6a m6i m6id m6in m7a m7i", X86_SIZES, 4096),
    ("r5 r5a r5ad r5b r5d r5n r6a r6i r6id r7a r7i i4i", X86_SIZES, 8192),
    ("c7i-flex", "large xlarge 2xlarge 4xlarge 8xlarge", 2048),
    ("m7i-flex", "large xlarge 2xlarge 4xlarge 8xlarge", 4096),
    ("a1", "medium large xlarge 2xlarge 4xlarge", 2048),
    ("c6g c6gd c6gn c7g c7gd c8g", GRAVITON_SIZES, 2048),
    ("m6g m6gd m7g m7gd m8g", GRAVITON_SIZES, 4096),
    ("r6g r6gd r7g r7gd r8g", GRAVITON_SIZES, 8192),
    ("g4dn g5 g6 g6e", "xlarge 2xlarge 4xlarge 8xlarge 12xlarge 16xlarge", 4096),
    ("g5g", "xlarge 2xlarge 4xlarge 8xlarge 16xlarge", 2048),
    ("p2", "xlarge 8xlarge 16xlarge", 15616),
    ("p3", "2xlarge 8xlarge 16xlarge", 7808),
    ("p3dn", "24xlarge", 8192),
    ("p4d", "24xlarge", 12288),
    ("p5", "48xlarge", 10922),
    ("inf1", "xlarge 2xlarge 6xlarge 24xlarge", 2048),
    ("inf2", "xlarge 8xlarge 24xlarge 48xlarge", 4096),
    ("trn1", "2xlarge 32xlarge", 4096),
];
const X86_SIZES: &str = "large xlarge 2xlarge 4xlarge 8xlarge 12xlarge 16xlarge 24xlarge";
const GRAVITON_SIZES: &str = "medium large xlarge 2xlarge 4xlarge 8xlarge 12xlarge 16xlarge";
/// Families from before the Nitro system.
const OLD: [&str; 10] = ["c3", "c4", "i3", "m3", "m4", "p2", "p3", "r3", "r4", "t2"];

#[derive(Clone, Copy)]
pub struct InstanceType {
    family: &'static str,
    size: &'static str,
    memory_per_cpu: u32,
}

pub fn all() -> impl Iterator<Item = InstanceType> {
    FAMILIES.iter().flat_map(|&(families, sizes, memory_per_cpu)| {
        families.split(' ').flat_map(move |family| {
            sizes.split(' ').map(move |size| InstanceType { family, size, memory_per_cpu })
        })
    })
}

pub fn find(name: &str) -> Option<InstanceType> {
    let wanted = name.split_once('.')?;
    all().find(|known| (known.family, known.size) == wanted)
}

impl InstanceType {
    pub fn name(self) -> String {
        format!("{}.{}", self.family, self.size)
    }

    pub fn is_arm(self) -> bool {
        self.family == "a1" || self.family.chars().nth(2) == Some('g')
    }

    pub fn architecture(self) -> &'static str {
        if self.is_arm() { "arm64" } else { "x86_64" }
    }

    pub fn is_old(self) -> bool {
        OLD.contains(&self.family)
    }

    pub fn has_gpu(self) -> bool {
        self.family.starts_with(['g', 'p'])
    }

    pub fn has_neuron(self) -> bool {
        ["inf", "trn"].iter().any(|series| self.family.starts_with(series))
    }

    /// How many GPUs or Neuron devices it has, if it has any.
    pub fn devices(self) -> u32 {
        (self.cpus() / if self.family.starts_with('p') { 8 } else { 48 }).clamp(1, 8)
    }

    /// The largest sizes of the families that are built for fast networks have adapters.
    pub fn efa_cards(self) -> u32 {
        match (self.family, self.size) {
            ("p4d", _) => 4,
            ("p5", _) => 32,
            ("trn1", "32xlarge") => 8,
            ("c5n", "9xlarge" | "18xlarge")
            | ("c6gn", "16xlarge")
            | ("m5n" | "m5dn" | "r5n" | "p3dn", "24xlarge") => 1,
            _ => 0,
        }
    }

    pub fn is_burstable(self) -> bool {
        self.family.starts_with('t') && self.family != "trn1"
    }

    pub fn cpus(self) -> u32 {
        match self.size.strip_suffix("xlarge") {
            Some(times) => 4 * times.parse().unwrap_or(1),
            None if self.size == "medium" && !self.is_burstable() => 1,
            None => 2,
        }
    }

    pub fn memory_mib(self) -> u32 {
        match self.size {
            "nano" => 512,
            "micro" => 1024,
            "small" => 2048,
            "medium" => self.memory_per_cpu,
            _ => self.cpus() * self.memory_per_cpu,
        }
    }

    /// The newest zone of us-west-2 never had the old families, and one of us-east-1 has only them.
    pub fn offered_in(self, zone_id: &str) -> bool {
        match zone_id {
            "usw2-az4" => !self.is_old(),
            "use1-az3" => self.is_old(),
            _ => true,
        }
    }
}
