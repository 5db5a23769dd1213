//! The settings of a cluster's own stack.

use std::collections::BTreeSet;

use ipnet::Ipv4Net;
use keelctl_plan::{FieldChange, Fields};
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::spec::{HostnameType, LogChoice, NatMode, SupportType};
use crate::version::Version;

#[derive(Clone, Debug, PartialEq)]
pub struct ClusterModel {
    pub name: String,
    /// The version at creation. Upgrades bypass the template.
    pub version: Version,
    /// Unset if the VPC is not in the stack, or is laid out in a way that keelctl does not edit.
    pub network: Option<Network>,
    pub settings: Settings,
    pub tags: Tags,
    /// The add-ons that keelctl owes a cluster that it made.
    pub default_addons: Vec<String>,
}

/// The control plane's settings that can also be changed outside the stack.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub endpoints: Endpoints,
    pub logging: BTreeSet<LogType>,
    pub support: SupportType,
}

/// One kind of control plane update. EKS takes one at a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Setting {
    Logging(BTreeSet<LogType>),
    Support(SupportType),
    Endpoints(Endpoints),
}

impl Setting {
    pub fn name(&self) -> &'static str {
        match self {
            Setting::Logging(_) => "logging",
            Setting::Support(_) => "upgrade policy",
            Setting::Endpoints(_) => "endpoint access",
        }
    }
}

impl Settings {
    pub fn each(&self) -> [Setting; 3] {
        [
            Setting::Logging(self.logging.clone()),
            Setting::Support(self.support),
            Setting::Endpoints(self.endpoints),
        ]
    }

    pub fn has(&self, setting: &Setting) -> bool {
        self.each().contains(setting)
    }

    pub fn set(&mut self, setting: Setting) {
        match setting {
            Setting::Logging(types) => self.logging = types,
            Setting::Support(support) => self.support = support,
            Setting::Endpoints(endpoints) => self.endpoints = endpoints,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoints {
    pub public: bool,
    pub private: bool,
}

impl Default for Endpoints {
    fn default() -> Self {
        Self { public: true, private: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LogType {
    Api,
    Audit,
    Authenticator,
    ControllerManager,
    Scheduler,
}

impl LogType {
    pub const ALL: [Self; 5] =
        [Self::Api, Self::Audit, Self::Authenticator, Self::ControllerManager, Self::Scheduler];

    pub fn chosen_by(choice: LogChoice) -> &'static [Self] {
        match choice {
            LogChoice::Api => &[Self::Api],
            LogChoice::Audit => &[Self::Audit],
            LogChoice::Authenticator => &[Self::Authenticator],
            LogChoice::ControllerManager => &[Self::ControllerManager],
            LogChoice::Scheduler => &[Self::Scheduler],
            LogChoice::All | LogChoice::Star => &Self::ALL,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Api => "api",
            Self::Audit => "audit",
            Self::Authenticator => "authenticator",
            Self::ControllerManager => "controllerManager",
            Self::Scheduler => "scheduler",
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.as_str() == text)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Network {
    pub cidr: Ipv4Net,
    /// Their order sets the subnets' CIDRs, and the first holds the single NAT gateway.
    pub zones: Vec<String>,
    pub nat: NatMode,
    pub ipv6: bool,
    pub hostname_type: HostnameType,
}

impl Network {
    pub fn fields(&self) -> Fields {
        let mut fields = Fields::default();
        fields.set("cidr", self.cidr.to_string());
        fields.set("availabilityZones", self.zones.clone());
        fields.set("nat.gateway", json!(self.nat));
        fields.set("autoAllocateIPv6", self.ipv6.then_some(true));
        fields.set("hostnameType", json!(unless_default(self.hostname_type)));
        fields
    }
}

impl Settings {
    fn add_fields(&self, fields: &mut Fields) {
        let Settings { endpoints, logging, support } = self;
        fields.set("clusterEndpoints.publicAccess", endpoints.public);
        fields.set("clusterEndpoints.privateAccess", endpoints.private);
        fields.set("clusterLogging.enableTypes", json!(unless_default(logging.clone())));
        fields.set("upgradePolicy.supportType", json!(support));
    }
}

impl ClusterModel {
    /// The control plane's fields.
    pub fn fields(&self) -> Fields {
        let mut fields = Fields::default();
        fields.set("version", self.version.to_string());
        self.settings.add_fields(&mut fields);
        fields.set_each("tags", &self.tags);
        fields
    }

    /// The fields of a new control plane, less the defaults that nobody needs to review.
    pub fn new_fields(&self) -> Vec<FieldChange> {
        let mut usual = Fields::default();
        Settings::default().add_fields(&mut usual);
        self.fields().added_beyond(&usual)
    }
}

pub(super) fn unless_default<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}
