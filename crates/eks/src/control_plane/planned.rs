//! The result of planning the control plane: the cluster as add-ons and node groups will find it.

use std::collections::BTreeMap;

use keelctl_plan::{Input, Outputs, Shown, StepId};
use keelctl_stack::Tags;

use super::spec::AuthenticationMode;
use crate::Version;
use crate::control_plane::model::settings::Setting;
use crate::network::{Export, Layout, Subnet, SubnetId};

/// Everything is as this plan leaves it. A step that takes one of its inputs comes [`PlannedCluster::after`].
#[derive(Clone)]
pub struct PlannedCluster {
    pub layout: Layout,
    pub tags: Tags,
    /// The control plane's version, which is the newest that nodes may run.
    pub version: Version,
    /// Where an upgrade ends. If it is past `version`, later plans of the same run go on from here.
    pub goal: Version,
    /// Whether the file names the version, which the nodes and default add-ons then follow.
    pub is_version_named: bool,
    /// The Kubernetes API's URL.
    pub endpoint: Input,
    /// Its certificate authority, in base64.
    pub authority: Input,
    /// The range of Services' addresses, in the layout's IP family.
    pub service_cidr: Input,
    pub authentication: AuthenticationMode,
    /// Whether nodes reach AWS through VPC endpoints alone, and so must all be private.
    pub is_fully_private: bool,
    pub is_auto_mode: bool,
    /// The ARN of Fargate's pod execution role. Set whenever a profile in the files needs it.
    pub fargate_role: Option<Input>,
    /// Whether this plan leaves the private subnets with no NAT. If they had none before, someone may
    /// have given them another route.
    pub lacks_way_out: bool,
    /// The default add-ons that are still owed.
    pub owed_addons: Vec<String>,
    /// The versions that add-ons need before EKS lets the control plane move.
    pub addons_ahead: BTreeMap<String, String>,
    pub outputs: StackOutputs,
    /// The step that leaves the control plane ready, if it needs one.
    pub ready: Option<StepId>,
    /// The settings that narrow access, and so wait until nothing needs the Kubernetes API.
    pub closing: Vec<Setting>,
    pub updates: ControlPlaneUpdates,
}

/// What a plan's steps do to the control plane. Later updates of its stack start from that.
#[derive(Clone, Default)]
pub struct ControlPlaneUpdates {
    /// The change that shows them.
    pub change: Option<Shown>,
    /// The settings that they change, by real IDs.
    pub settings: Vec<Setting>,
    /// The version that they upgrade it to.
    pub version: Option<Version>,
}

/// The outputs of the cluster's stack.
#[derive(Clone, Default)]
pub struct StackOutputs {
    /// Those that it has, and that this plan leaves as they are.
    pub known: Outputs,
    /// The step that gives the others.
    pub step: Option<StepId>,
}

impl StackOutputs {
    /// `None` if the stack lacks it and this plan does not deploy the stack.
    pub fn get(&self, name: &str) -> Option<Input> {
        let later = || Some(Input::Output { step: self.step.clone()?, name: name.to_owned() });
        self.known.get(name).cloned().map(Input::Known).or_else(later)
    }
}

impl PlannedCluster {
    /// What a step must wait for to find the control plane ready and to resolve these inputs.
    pub fn after(&self) -> Vec<StepId> {
        let deployed = self.outputs.step.iter().filter(|step| self.ready.as_ref() != Some(step));
        self.ready.iter().chain(deployed).cloned().collect()
    }

    /// Whether nodes that keelctl rolls itself, and that run `version`, have to move in this plan. On
    /// the way to a later version they wait for as long as the next control plane accepts them.
    pub fn outgrows(&self, version: Version, is_managed: bool) -> bool {
        let may_wait = !is_managed
            && self.version < self.goal
            && version.is_within_skew_of(self.version.next());
        self.is_version_named && version < self.version && !may_wait
    }

    /// The real ID of the VPC or of one of its security groups.
    pub fn id(&self, export: Export) -> Option<Input> {
        self.outputs.get(export.output())
    }

    /// The real ID of a subnet.
    pub fn subnet_id(&self, subnet: &Subnet) -> Option<SubnetId> {
        let (output, index) = match (subnet, self.layout.get(subnet).and_then(|it| it.id.as_ref()))
        {
            (Subnet::Id(id), _) | (_, Some(id)) => return Some(SubnetId::known(id)),
            (Subnet::Exported(topology, index), None) => (topology.output(), *index),
            (Subnet::Local(topology, index), None) => (topology.local_output(), *index),
        };
        let list = Input::Output { step: self.outputs.step.clone()?, name: output };
        Some(SubnetId { list, index })
    }
}
