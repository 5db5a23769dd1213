//! Taking over a control plane that another tool made, and editing it through the EKS API.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_manifest::FieldPath;
use keelctl_plan::{Action, Change, Input, Shown, StepId, listed};
use serde_json::{Value, json};

use super::edit::{narrows_access, resting_control_plane, upgrade};
use super::fixed::check_fixed;
use super::inputs::{Baseline, Inputs};
use super::risks::{encryption, log_retention, show_risks};
use super::roles::fargate_role;
use super::settings::wanted_settings;
use super::stack_editor::step_title;
use crate::adoption::{Marking, not_ours};
use crate::control_plane::apply::update::ControlPlaneOp;
use crate::control_plane::model::cluster::{ClusterModel, ClusterRoles};
use crate::control_plane::model::settings::{Setting, Settings};
use crate::control_plane::planned::{ControlPlaneUpdates, StackOutputs};
use crate::control_plane::spec::{AuthenticationMode, SupportType};
use crate::marks::{Marks, users_own};
use crate::names::tag;
use crate::network::plan::adopted::adopted_layout;
use crate::network::plan::given_vpc::check_security_groups;
use crate::network::{Export, Layout, Links};
use crate::spec::cluster::VersionChoice;
use crate::{Context, ControlPlane, Draft, PlannedCluster, Version};

/// The marks of the settings that the files set, each by its path in a plan.
const SETTINGS: &str = "settings";
/// The fields that describe something in the cluster's own stack.
const OF_STACK: [&str; 15] = [
    "localZones",
    "vpc.nat",
    "vpc.autoAllocateIPv6",
    "vpc.hostnameType",
    "vpc.extraCIDRs",
    "vpc.extraIPv6CIDRs",
    "vpc.manageSharedNodeSecurityGroupRules",
    "privateCluster.additionalEndpointServices",
    "remoteNetworkConfig.iam",
    "remoteNetworkConfig.vpcGatewayID",
    "autoModeConfig.permissionsBoundaryARN",
    "iam.serviceRolePermissionsBoundary",
    "iam.fargatePodExecutionRolePermissionsBoundary",
    "iam.vpcResourceControllerPolicy",
    "vpc.ipv6Pool",
];

/// A cluster with no stack, and what the files ask of it. Only its version is still to be decided.
pub struct AdoptedCluster<'a> {
    cx: Context<'a>,
    live: &'a ControlPlane,
    base: Baseline,
    wanted: Settings,
    layout: Layout,
}

impl<'a> AdoptedCluster<'a> {
    /// `None` if the cluster is not ours, or cannot be edited now. The draft then says why.
    pub fn resolve(cx: Context<'a>, draft: &mut Draft, inputs: &Inputs) -> Option<Self> {
        let config = &cx.cluster.config;
        if cx.live.adopted().is_none() && !cx.options.adopt {
            let reason = format!(
                "an EKS cluster named {} exists, but no stack of eksctl or keelctl holds it",
                cx.name()
            );
            draft.add_refusals([not_ours(cx, &cx.address(), reason)]);
            return None;
        }
        let live = resting_control_plane(cx, draft)?;
        draft.adopts_items = cx.options.adopt;
        let layout = adopted_layout(cx, draft, live);
        let (mut applied, marks) = (ClusterModel::of_live(live, &layout), Marks::read(&live.tags));
        applied.mirrored = Settings::default().differing(&live.settings);
        applied.mirrored.retain(|path| !marks.had(SETTINGS, path));
        // Neither is anything that EKS could be asked about, or told.
        applied.vpc.is_fully_private = config.is_fully_private();
        applied.create_only.creator_is_admin = config
            .access_config
            .as_ref()
            .and_then(|it| it.bootstrap_cluster_creator_admin_permissions);
        let base = Baseline {
            applied,
            live: live.settings.clone(),
            links: Links::default(),
            is_new: false,
        };
        let wanted = wanted_settings(cx, draft, &base);
        check_fixed(cx, draft, &base, live, &layout);
        config.vpc.iter().for_each(|vpc| check_security_groups(cx, draft, base.vpc(), vpc));
        reject_stack_fields(cx, draft, &wanted);
        check_auto_mode(cx, draft, inputs, live, &wanted);
        Some(Self { cx, live, base, wanted, layout })
    }

    /// The control plane as it is, and the upgrade policy that it is to have.
    pub fn upgrade_terms(&self) -> (&'a ControlPlane, SupportType) {
        (self.live, self.wanted.support)
    }

    /// Plans the edit. It leaves the control plane on `version`, on the way to `goal`.
    pub fn plan(
        self,
        draft: &mut Draft,
        inputs: &Inputs,
        version: Version,
        goal: Version,
    ) -> PlannedCluster {
        let Self { cx, live, ref base, ref wanted, .. } = self;
        let mut settings = wanted.each();
        settings.retain(|it| !live.settings.has(it));
        let (closing, mut now): (Vec<_>, Vec<_>) =
            settings.into_iter().partition(|it| narrows_access(&live.settings, it));
        // EKS takes STANDARD only from a version that is in standard support.
        let deferred =
            now.extract_if(.., |it| matches!(it, Setting::Support(_)) && version < goal).count();
        now.retain(|it| !matches!(it, Setting::Authentication(_)));

        let mut marking = self.marking(&now);
        let tags = users_own(&marking.tags).unwrap_or_default();
        let next = ClusterModel { version, settings: wanted.clone(), tags, ..base.applied.clone() };
        let fields = base.applied.fields(&base.links).diff(&next.fields(&base.links));
        let mut change = Change::new(cx.address(), Action::Update).with_fields(fields);
        show_risks(cx, draft, inputs, base, wanted, &mut change);
        let encryption = encryption(cx, draft, base, live, &mut change);
        let retention = log_retention(cx, inputs.log_group, &mut change);
        let is_edited = !change.fields.is_empty();
        marking.describe(draft, &mut change);

        let (mut updates, mut ready) = (ControlPlaneUpdates::default(), None);
        if is_edited || !change.notes.is_empty() {
            let may_wait = !closing.is_empty() || deferred > 0;
            let shown = if may_wait { draft.announce(change) } else { draft.show(change) };
            if is_edited || marking.removes_tags() {
                ready = marking.begin(draft, shown, None, false);
            }
            // Access entries, which other steps make, need this first.
            let opened = wanted.authentication.min(AuthenticationMode::ApiAndConfigMap);
            if live.settings.authentication < opened {
                ready = self.configure(draft, shown, Setting::Authentication(opened), ready);
            }
            if version != live.version {
                (ready, updates.version) =
                    (Some(upgrade(cx, draft, shown, version, ready)), Some(version));
            }
            if let Some(op) = encryption {
                ready = Some(draft.step(shown, "encrypt secrets", ready, op.on(cx.name())));
            }
            for setting in now {
                ready = self.configure(draft, shown, setting, ready);
            }
            if let Some(op) = retention {
                draft.step(shown, "set log retention", ready.clone(), op.on(cx.name()));
            }
            (ready, updates.change) = (marking.finish(draft, shown, ready), Some(shown));
        }
        self.finish((version, goal), ready, closing, updates)
    }

    fn configure(
        &self,
        draft: &mut Draft,
        shown: Shown,
        setting: Setting,
        after: Option<StepId>,
    ) -> Option<StepId> {
        let (title, was) = (step_title(&setting), self.live.settings.like(&setting));
        let op = ControlPlaneOp::Configure { setting, was }.on(self.cx.name());
        Some(draft.step(shown, title, after, op))
    }

    /// The marks once `sent` is in force. A setting stays ours until it is back at its default.
    fn marking(&self, sent: &[Setting]) -> Marking {
        let (Self { cx, live, .. }, usual) = (self, Settings::default());
        let (mut marks, mut later) = (Marks::read(&live.tags), live.settings.clone());
        sent.iter().for_each(|it| later.set(it.clone()));
        let mut ours = usual.differing(&later);
        ours.retain(|path| marks.had(SETTINGS, path));
        let set_now = usual.differing(&live.settings);
        marks.claim(SETTINGS, &ours | &self.stated(), |path| set_now.contains(path));

        // A file with no `tags` leaves them all as they are.
        let mut kept = self.base.applied.tags.clone();
        kept.retain(|key, _| marks.had("tags", key));
        let wanted = cx.cluster.config.metadata.tags.as_ref().unwrap_or(&kept);
        let noun = "the control plane".to_owned();
        Marking::new((&live.arn, noun), (&live.tags, wanted), marks, tag::MARK.to_owned())
    }

    /// The settings that the files give a value other than the default.
    fn stated(&self) -> BTreeSet<String> {
        let (cx, usual) = (self.cx, Settings::default());
        let applied = ClusterModel { settings: usual.clone(), ..self.base.applied.clone() };
        let base = Baseline { applied, live: usual.clone(), links: Links::default(), is_new: true };
        // What is wrong with the files has been reported against the live cluster.
        let mut unused = Draft::new(cx.cluster, cx.options, BTreeMap::new());
        usual.differing(&wanted_settings(cx, &mut unused, &base))
    }

    fn finish(
        self,
        (version, goal): (Version, Version),
        ready: Option<StepId>,
        closing: Vec<Setting>,
        updates: ControlPlaneUpdates,
    ) -> PlannedCluster {
        let Self { cx, live, base, wanted, layout } = self;
        let (metadata, ids) =
            (&cx.cluster.config.metadata, layout.given.clone().unwrap_or_default());
        let exports = [
            Export::Vpc,
            Export::ControlPlaneSecurityGroup,
            Export::ClusterSecurityGroup,
            Export::SharedNodeSecurityGroup,
        ];
        let known = exports.map(|it| (it.output().to_owned(), ids.get(it).clone())).into();
        let outputs = StackOutputs { known, step: None };
        let input = |value: &Option<String>| Input::Known(value.clone().unwrap_or_default());
        let (mut tags, marks) = (base.applied.tags, Marks::read(&live.tags));
        tags.retain(|key, _| marks.had("tags", key));
        PlannedCluster {
            layout,
            tags: metadata.tags.clone().unwrap_or(tags),
            version,
            goal,
            is_version_named: matches!(metadata.version(), Some(VersionChoice::Exactly(_))),
            endpoint: input(&live.server),
            authority: input(&live.authority),
            service_cidr: input(&live.service_cidr),
            authentication: wanted.authentication,
            is_fully_private: base.applied.vpc.is_fully_private,
            is_auto_mode: wanted.auto_mode.is_some(),
            fargate_role: fargate_role(cx, &base.applied.roles, &outputs),
            lacks_way_out: false,
            owed_addons: Vec::new(),
            addons_ahead: BTreeMap::new(),
            outputs,
            ready,
            closing,
            updates,
        }
    }
}

fn reject_stack_fields(cx: Context, draft: &mut Draft, wanted: &Settings) {
    let (config, help) =
        (&cx.cluster.config, "Set that up with the tool that made them, and remove it here.");
    let all = json!(config);
    let asks = |path: &&str| {
        let value = all.pointer(&format!("/{}", path.replace('.', "/"))).unwrap_or(&Value::Null);
        let is_off = *value == false && *path != "iam.vpcResourceControllerPolicy";
        !(value.is_null() || is_off || *value == json!([]) || *value == "")
    };
    for path in OF_STACK.into_iter().filter(asks) {
        let message = format!(
            "`{path}` would change the network or a role of an adopted cluster, which are not keelctl's"
        );
        draft.reject(cx, path, message, help);
    }
    if config.endpoint_services().is_some() {
        let message = "keelctl adds no endpoint to the VPC of an adopted cluster";
        draft.reject(cx, "privateCluster", message, "Set skipEndpointCreation: true.");
    }
    if !Setting::AutoMode(wanted.auto_mode.clone()).has_real_ids() {
        let message = "an adopted cluster has no stack to hold the role of Auto Mode's nodes";
        draft.reject(cx, "autoModeConfig", message, "Give it a nodeRoleARN.");
    }
}

fn check_auto_mode(
    cx: Context,
    draft: &mut Draft,
    inputs: &Inputs,
    live: &ControlPlane,
    wanted: &Settings,
) {
    if wanted.auto_mode.is_none() || live.settings.auto_mode == wanted.auto_mode {
        return;
    }
    let field = FieldPath::dotted("autoModeConfig.nodeRoleARN");
    for (path, arn) in inputs.missing_roles.iter().filter(|(path, _)| *path == field) {
        let problem = cx.problem(path, format!("there is no role {arn}"), "Make it first.");
        draft.problems.push(problem.missing(arn));
    }
    if live.settings.auto_mode.is_none() {
        let (role, policies) = (listed(&live.role_arn), listed(ClusterRoles::AUTO_MODE_POLICIES));
        let message = format!(
            "for Auto Mode, {role} needs {policies}, and sts:TagSession in its trust policy"
        );
        draft.notice(&cx.address(), message);
    }
}
