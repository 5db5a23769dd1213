//! The control plane's settings that can also be changed outside the stack.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use ipnet::IpNet;
use keelctl_plan::{Fields, from_word, word};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::control_plane::spec::{
    AuthenticationMode, LogChoice, NodePool, ScoringType, SupportType, Tier,
};
use crate::network::{EgressMode, Link, Links};
use crate::values::unless_default;

/// Each field is one kind of update, of which EKS takes one at a time.
macro_rules! settings {
    ($($(#[$attribute:meta])* $field:ident: $variant:ident($type:ty) $name:literal,)*) => {
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        pub struct Settings {
            $($(#[$attribute])* pub $field: $type,)*
        }

        /// One kind of control plane update.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub enum Setting {
            $($variant($type),)*
        }

        impl Setting {
            pub fn name(&self) -> &'static str {
                match self {
                    $(Setting::$variant(_) => $name,)*
                }
            }
        }

        impl Settings {
            /// In the order in which they are applied.
            pub fn each(&self) -> Vec<Setting> {
                vec![$(Setting::$variant(self.$field.clone()),)*]
            }

            pub fn set(&mut self, setting: Setting) {
                match setting {
                    $(Setting::$variant(value) => self.$field = value,)*
                }
            }
        }
    };
}

settings! {
    authentication: Authentication(AuthenticationMode) "authentication mode",
    logging: Logging(BTreeSet<LogType>) "logging",
    support: Support(SupportType) "upgrade policy",
    endpoints: Endpoints(Endpoints) "endpoint access",
    placement: Placement(Placement) "control plane subnets and security groups",
    egress: Egress(EgressMode) "egress mode",
    remote: Remote(RemoteNetworks) "remote networks",
    auto_mode: AutoMode(Option<AutoMode>) "Auto Mode",
    zonal_shift: ZonalShift(bool) "zonal shift",
    tier: Tier(Tier) "scaling tier",
    api_server: ApiServer(ApiServer) "kube-apiserver",
    scoring: Scoring(Scoring) "kube-scheduler",
    controllers: Controllers(Controllers) "kube-controller-manager",
    #[serde(default, skip_serializing_if = "crate::values::is_default")]
    is_protected: Protection(bool) "deletion protection",
}

impl Setting {
    /// Whether it names nothing by a logical ID, and so can be compared with what EKS says.
    pub fn has_real_ids(&self) -> bool {
        let links: Vec<&Link> = match self {
            Setting::Placement(it) => it.subnets.iter().chain(&it.groups).collect(),
            Setting::AutoMode(it) => it.iter().flat_map(|it| &it.role).collect(),
            _ => Vec::new(),
        };
        links.iter().all(|link| link.given().is_some())
    }
}

impl Settings {
    /// The paths of the fields in which `other` differs.
    pub fn differing(&self, other: &Settings) -> BTreeSet<String> {
        let [ours, theirs] = [self, other].map(|settings| {
            let mut fields = Fields::default();
            settings.add_fields(&mut fields, &Links::default());
            fields
        });
        ours.diff(&theirs).into_iter().map(|field| field.path).collect()
    }

    pub fn has(&self, setting: &Setting) -> bool {
        self.each().contains(setting)
    }

    /// Its setting of the same kind as `other`.
    pub fn like(&self, other: &Setting) -> Option<Setting> {
        self.each().into_iter().find(|setting| setting.name() == other.name())
    }

    /// The same, with each reference to a resource spelt another way.
    pub fn relinked(&self, spell: impl Fn(&Link) -> Link) -> Self {
        let mut settings = self.clone();
        let Placement { subnets, groups } = &mut settings.placement;
        for links in [subnets, groups] {
            *links = links.iter().map(&spell).collect();
        }
        if let Some(auto_mode) = &mut settings.auto_mode {
            auto_mode.role = auto_mode.role.as_ref().map(spell);
        }
        settings
    }

    pub fn add_fields(&self, fields: &mut Fields, links: &Links) {
        let shown = |set: &BTreeSet<Link>| {
            unless_default(set.iter().map(|it| links.shown(it)).collect::<BTreeSet<_>>())
        };
        let (endpoints, server) = (&self.endpoints, &self.api_server);
        fields.set("accessConfig.authenticationMode", json!(self.authentication));
        fields.set("clusterEndpoints.publicAccess", endpoints.public);
        fields.set("clusterEndpoints.privateAccess", endpoints.private);
        fields.set("publicAccessCIDRs", json!(endpoints.ranges()));
        fields.set("clusterLogging.enableTypes", json!(unless_default(self.logging.clone())));
        fields.set("upgradePolicy.supportType", json!(self.support));
        fields.set("controlPlaneSubnetIDs", json!(shown(&self.placement.subnets)));
        fields.set("controlPlaneSecurityGroupIDs", json!(shown(&self.placement.groups)));
        fields.set("controlPlaneEgressMode", json!(self.egress));
        fields.set("remoteNodeNetworks", json!(unless_default(self.remote.nodes.clone())));
        fields.set("remotePodNetworks", json!(unless_default(self.remote.pods.clone())));
        fields.set("autoModeConfig.enabled", self.auto_mode.is_some());
        if let Some(AutoMode { pools, role }) = &self.auto_mode {
            fields.set("autoModeConfig.nodePools", json!(pools));
            fields.set("autoModeConfig.nodeRoleARN", role.as_ref().map(|it| links.shown(it)));
        }
        fields.set("zonalShiftConfig.enabled", self.zonal_shift);
        fields.set("deletionProtection", self.is_protected);
        fields.set("controlPlaneScalingConfig.tier", json!(self.tier));
        fields.set("eventTTL", server.event_ttl.to_string());
        fields.set("serviceNodePortRange.minPort", server.min_port);
        fields.set("serviceNodePortRange.maxPort", server.max_port);
        fields.set("scoringStrategy.type", json!(self.scoring.kind));
        fields.set("scoringStrategy.resources", json!(self.scoring.weights));
        fields.set(
            "horizontalPodAutoscalerSyncPeriod",
            self.controllers.autoscaler_period.to_string(),
        );
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoints {
    pub public: bool,
    pub private: bool,
    /// Who may use the public one. Empty if anyone may, or if it is off.
    #[serde(default)]
    limit: BTreeSet<IpNet>,
}

impl Default for Endpoints {
    fn default() -> Self {
        Self::new(true, false, BTreeSet::new())
    }
}

impl Endpoints {
    pub fn new(public: bool, private: bool, mut limit: BTreeSet<IpNet>) -> Self {
        // EKS spells "anyone" as 0.0.0.0/0, and adds ::/0 for an IPv6 cluster.
        if !public
            || (limit.contains(&IpNet::default()) && limit.iter().all(|net| net.prefix_len() == 0))
        {
            limit.clear();
        }
        Self { public, private, limit }
    }

    pub fn limit(&self) -> &BTreeSet<IpNet> {
        &self.limit
    }

    /// The limit as EKS takes it. Unset if the public endpoint is off.
    pub fn ranges(&self) -> Option<BTreeSet<IpNet>> {
        self.public.then(|| unless_default(self.limit.clone()).unwrap_or([IpNet::default()].into()))
    }

    /// Whether an address that may use the public endpoint of `self` may not use that of `next`.
    pub fn is_narrowed_by(&self, next: &Endpoints) -> bool {
        let later = next.ranges().unwrap_or_default();
        self.ranges().into_iter().flatten().any(|net| !later.iter().any(|it| it.contains(&net)))
    }
}

/// Where the control plane's network interfaces are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    pub subnets: BTreeSet<Link>,
    pub groups: BTreeSet<Link>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemoteNetworks {
    pub nodes: BTreeSet<IpNet>,
    pub pods: BTreeSet<IpNet>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AutoMode {
    pub pools: BTreeSet<NodePool>,
    /// EKS takes one if and only if there are pools.
    pub role: Option<Link>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApiServer {
    pub event_ttl: Span,
    pub min_port: u16,
    pub max_port: u16,
}

impl Default for ApiServer {
    fn default() -> Self {
        Self { event_ttl: Span(3600), min_port: 30000, max_port: 32767 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scoring {
    pub kind: ScoringType,
    pub weights: BTreeMap<String, u8>,
}

impl Default for Scoring {
    fn default() -> Self {
        Self {
            kind: ScoringType::default(),
            weights: ["cpu", "memory"].map(|name| (name.to_owned(), 1)).into(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Controllers {
    pub autoscaler_period: Span,
}

impl Default for Controllers {
    fn default() -> Self {
        Self { autoscaler_period: Span(15) }
    }
}

/// A duration in seconds, which EKS writes with a single unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span(u32);

impl Span {
    const UNITS: [(char, u32); 3] = [('h', 3600), ('m', 60), ('s', 1)];

    pub fn parse(text: &str) -> Option<Self> {
        let seconds = |(unit, size): (char, u32)| {
            text.strip_suffix(unit)?.parse::<u32>().ok()?.checked_mul(size)
        };
        Self::UNITS.into_iter().find_map(seconds).filter(|seconds| *seconds > 0).map(Self)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (unit, size) = Self::UNITS
            .into_iter()
            .find(|(_, size)| self.0.is_multiple_of(*size))
            .unwrap_or(('s', 1));
        write!(f, "{}{unit}", self.0 / size)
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

    pub fn chosen_by(choice: LogChoice) -> Vec<Self> {
        from_word(&word(choice)).map_or(Self::ALL.to_vec(), |one| vec![one])
    }
}
