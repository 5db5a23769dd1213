//! The cluster as add-ons, node groups and all else that stands on it will find it.

use keelctl_plan::{Input, Outputs, StepId};
use keelctl_stack::Tags;

use crate::apply::SubnetId;
use crate::model::{Export, Layout, Setting, Subnet};
use crate::spec::AuthenticationMode;
use crate::version::Version;

/// Everything is as this plan leaves it. A step that takes one of its inputs comes [`Ground::after`].
pub(super) struct Ground {
    pub(super) layout: Layout,
    pub(super) tags: Tags,
    /// The control plane's version, which is the newest that nodes may run.
    pub(super) version: Version,
    /// Where an upgrade ends. If it is past `version`, later plans of the same run go on from here.
    pub(super) goal: Version,
    /// Whether the file names the version, which the nodes and default add-ons then follow.
    pub(super) is_version_named: bool,
    /// The Kubernetes API's URL.
    pub(super) endpoint: Input,
    /// Its certificate authority, in base64.
    pub(super) authority: Input,
    /// The range of Services' addresses, in the layout's IP family.
    pub(super) service_cidr: Input,
    pub(super) authentication: AuthenticationMode,
    /// Whether nodes reach AWS through VPC endpoints alone, and so must all be private.
    pub(super) is_fully_private: bool,
    pub(super) is_auto_mode: bool,
    /// The ARN of Fargate's pod execution role. Set whenever a profile in the files needs it.
    pub(super) fargate_role: Option<Input>,
    /// Whether this plan leaves the private subnets with no NAT. If they had none before, someone may
    /// have given them another route.
    pub(super) lacks_way_out: bool,
    /// The default add-ons that are still owed.
    pub(super) owed_addons: Vec<String>,
    pub(super) outputs: StackOutputs,
    /// The step that leaves the control plane ready, if it needs one.
    pub(super) ready: Option<StepId>,
    /// The settings that narrow access, and so wait until nothing needs the Kubernetes API.
    pub(super) closing: Vec<Setting>,
}

/// The outputs of the cluster's stack.
#[derive(Clone, Default)]
pub(super) struct StackOutputs {
    /// Those that it has, and that this plan leaves as they are.
    pub(super) known: Outputs,
    /// The step that gives the others.
    pub(super) step: Option<StepId>,
}

impl StackOutputs {
    /// `None` if the stack lacks it and this plan does not deploy the stack.
    pub(super) fn get(&self, name: &str) -> Option<Input> {
        let later = || Some(Input::Output { step: self.step.clone()?, name: name.to_owned() });
        self.known.get(name).cloned().map(Input::Known).or_else(later)
    }
}

impl Ground {
    /// What a step must wait for to find the control plane ready and to resolve these inputs.
    pub(super) fn after(&self) -> Vec<StepId> {
        let deployed = self.outputs.step.iter().filter(|step| self.ready.as_ref() != Some(step));
        self.ready.iter().chain(deployed).cloned().collect()
    }

    /// Whether nodes that keelctl rolls itself, and that run `version`, have to move in this plan. On
    /// the way to a later version they wait for as long as the next control plane accepts them.
    pub(super) fn outgrows(&self, version: Version, is_managed: bool) -> bool {
        let may_wait = !is_managed
            && self.version < self.goal
            && version.is_within_skew_of(self.version.next());
        self.is_version_named && version < self.version && !may_wait
    }

    /// The real ID of the VPC or of one of its security groups.
    pub(super) fn id(&self, export: Export) -> Option<Input> {
        self.outputs.get(export.output())
    }

    /// The real ID of a subnet.
    pub(super) fn subnet_id(&self, subnet: &Subnet) -> Option<SubnetId> {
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
