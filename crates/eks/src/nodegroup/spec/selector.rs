//! Choosing instance types by what they offer.

use regex_lite::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::nodegroup::instance::{Architecture, InstanceType, TypeFacts};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct InstanceSelector {
    /// The number of vCPUs.
    #[serde(rename = "vCPUs")]
    pub cpus: Option<u32>,
    /// The memory, such as 4GiB. A bare number is GiB.
    pub memory: Option<String>,
    /// The number of GPUs. The default is none.
    pub gpus: Option<u32>,
    /// The number of Inferentia or Trainium devices. The default is none.
    #[serde(rename = "neuron_devices")]
    pub neuron_devices: Option<u32>,
    /// The processor. The default is x86_64.
    pub cpu_architecture: Option<CpuArchitecture>,
    /// A regular expression that the types must match.
    pub allow: Option<String>,
    /// A regular expression that the types must not match.
    pub deny: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CpuArchitecture {
    X86_64,
    Amd64,
    Arm64,
}

impl InstanceSelector {
    /// `None` if it is omitted or is no amount of memory.
    pub fn memory_mib(&self) -> Option<u64> {
        let text = self.memory.as_deref()?.to_lowercase();
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let factor = match unit {
            "m" | "mb" | "mi" | "mib" => 1.0,
            "" | "g" | "gb" | "gi" | "gib" => 1024.0,
            "t" | "tb" | "ti" | "tib" => 1024.0 * 1024.0,
            _ => return None,
        };
        let mib = number.trim().parse::<f64>().ok()? * factor;
        (mib >= 1.0).then_some(mib as u64)
    }

    pub fn architecture(&self) -> Architecture {
        match self.cpu_architecture {
            Some(CpuArchitecture::Arm64) => Architecture::Arm,
            _ => Architecture::X86,
        }
    }

    /// Those of `types` that it allows. With `is_new`, an accelerator that it does not ask for is out.
    pub fn pick<'a>(
        &self,
        types: impl IntoIterator<Item = (&'a String, &'a TypeFacts)>,
        is_new: bool,
    ) -> Vec<String> {
        let pattern = |text: &Option<String>| Regex::new(text.as_deref()?).ok();
        let (allow, deny) = (pattern(&self.allow), pattern(&self.deny));
        let has =
            |asked: Option<u32>, devices| asked.map_or(devices == 0 || !is_new, |n| n == devices);
        let fits = |(name, facts): &(&String, &TypeFacts)| {
            InstanceType::parse(name).is_some_and(|it| it.architecture() == self.architecture())
                && self.cpus.is_none_or(|cpus| cpus == 0 || cpus == facts.cpus)
                && self.memory_mib().is_none_or(|mib| mib == facts.memory_mib)
                && has(self.gpus, facts.gpus)
                && has(self.neuron_devices, facts.neuron_devices)
                && allow.as_ref().is_none_or(|allow| allow.is_match(name))
                && deny.as_ref().is_none_or(|deny| !deny.is_match(name))
        };
        types.into_iter().filter(fits).map(|(name, _)| name.clone()).collect()
    }
}
