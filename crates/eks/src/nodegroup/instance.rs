//! What an instance type's name tells, so that files can be checked offline.

use serde::{Deserialize, Serialize};

/// A processor architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Architecture {
    X86,
    Arm,
}

impl Architecture {
    /// As EC2 spells it.
    pub fn in_ec2(self) -> &'static str {
        match self {
            Self::X86 => "x86_64",
            Self::Arm => "arm64",
        }
    }
}

/// A device that needs drivers and a device plugin to be of use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Accelerator {
    Nvidia,
    Neuron,
}

/// What only EC2 can tell of an instance type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TypeFacts {
    pub cpus: u32,
    pub memory_mib: u64,
    pub gpus: u32,
    pub neuron_devices: u32,
    /// How many network cards can carry an Elastic Fabric Adapter.
    pub efa_cards: u32,
}

/// The parts of a name such as `c7gn.large`.
#[derive(Clone, Copy, Debug)]
pub struct InstanceType<'a> {
    /// `c`
    series: &'a str,
    generation: &'a str,
    /// `gn`
    options: &'a str,
}

impl<'a> InstanceType<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        let (family, size) = name.split_once('.')?;
        let is_plain = |part: &str| {
            !part.is_empty() && part.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        };
        let (series, rest) =
            family.split_at(family.find(|c: char| c.is_ascii_digit()).filter(|&at| at > 0)?);
        let (generation, options) =
            rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
        (is_plain(family) && is_plain(size)).then_some(Self { series, generation, options })
    }

    pub fn series(self) -> &'a str {
        self.series
    }

    pub fn architecture(self) -> Architecture {
        // NVIDIA's Grace processors are Arm too, as in p6e-gb200.
        let is_arm = self.options.starts_with('g')
            || self.options.contains("-gb")
            || (self.series, self.generation) == ("a", "1");
        if is_arm { Architecture::Arm } else { Architecture::X86 }
    }

    pub fn accelerator(self) -> Option<Accelerator> {
        match self.series {
            // Its GPU is AMD's.
            "g" if self.options == "ad" => None,
            "g" | "gr" | "p" => Some(Accelerator::Nvidia),
            "inf" | "trn" => Some(Accelerator::Neuron),
            _ => None,
        }
    }

    pub fn is_burstable(self) -> bool {
        self.series == "t"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_tell_architecture_and_accelerators() {
        let of =
            |name| InstanceType::parse(name).map(|t| (t.architecture(), t.accelerator().is_some()));
        for name in ["m5.large", "c5ad.xlarge", "m7i-flex.large", "u-6tb1.metal", "i4i.metal"] {
            assert_eq!(of(name), Some((Architecture::X86, false)), "{name}");
        }
        for name in ["a1.large", "t4g.small", "c7gn.large", "im4gn.large", "hpc7g.4xlarge"] {
            assert_eq!(of(name), Some((Architecture::Arm, false)), "{name}");
        }
        assert_eq!(of("g4dn.xlarge"), Some((Architecture::X86, true)));
        assert_eq!(of("g5g.xlarge"), Some((Architecture::Arm, true)));
        assert_eq!(of("p6e-gb200.36xlarge"), Some((Architecture::Arm, true)));
        assert_eq!(of("p6-b200.48xlarge"), Some((Architecture::X86, true)));
        for name in ["", "m5", "M5.large", "m5.large, m6i.large", "5.large", "é5.large"] {
            assert_eq!(of(name), None, "{name}");
        }
    }
}
