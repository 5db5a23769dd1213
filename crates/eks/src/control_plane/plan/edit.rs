//! Planning edits to a live cluster's VPC and control plane.

use keelctl_plan::{Action, Address, Change, Fields, Input, Outputs, StepId, listed, word};
use keelctl_stack::{LiveStack, Tags};
use serde_json::Value;

use super::settings::Views;
use crate::access::spec::AuthenticationMode;
use crate::apply::Op;
use crate::control_plane::apply::update::Upgrade;
use crate::control_plane::model::cluster::{Choice, ClusterModel, ClusterRoles, Links};
use crate::control_plane::model::settings::{Setting, Settings};
use crate::control_plane::planned::{PlannedCluster, StackOutputs};
use crate::live::eks::ControlPlane;
use crate::names;
use crate::names::tag;
use crate::network::layout::{ExportedSubnet, Layout};
use crate::network::spec::NatMode;
use crate::network::topology::Topology;
use crate::plan::Planner;
use crate::spec::cluster::VersionChoice;
use crate::stacks::{drifted_tags, is_ours, retagged, tags_now};

impl<'a> Planner<'a> {
    /// What the file asks of the cluster's stack, bar the version.
    pub fn wanted_model(&mut self, views: &Views) -> ClusterModel {
        let (applied, metadata) = (&views.applied, &self.cluster.config.metadata);
        if metadata.tags.is_none() && !applied.tags.is_empty() {
            self.notice(
                &self.address(),
                "its tags are not in these files; left alone (`tags: {}` removes them)",
            );
        }
        if metadata.annotations.as_ref().is_some_and(|it| !it.is_empty()) {
            self.notice(
                &self.address(),
                "its annotations are not managed: AWS has no place for them",
            );
        }
        let settings = self.wanted_settings(views);
        let mut wanted = ClusterModel {
            network: self.wanted_network(views),
            security: self.wanted_security(views),
            endpoints: self.wanted_vpc_endpoints(views, &settings),
            hybrid: self.wanted_hybrid(views),
            roles: self.wanted_roles(views, &settings),
            tags: metadata.tags.as_ref().unwrap_or(&applied.tags).clone(),
            choices: self.choices(applied),
            settings,
            ..applied.clone()
        };
        if applied.roles.fargate.is_none() && wanted.roles.fargate.is_some() {
            wanted.choices.insert(Choice::FargateRole);
        }
        wanted
    }

    pub fn edit_cluster(&mut self, stack: &LiveStack) -> Option<PlannedCluster> {
        let applied = self.applied_cluster(stack)?;
        let live = self.resting_control_plane(stack)?;
        let deployed = self.draft.template_of(stack);
        let links = Links::of(&deployed, &stack.outputs);
        self.draft.templates.insert(stack.name.clone(), deployed.clone());
        let views = Views {
            live: live.settings.relinked(|it| links.logical(it)),
            applied,
            links,
            is_new: false,
        };

        let mut wanted = self.wanted_model(&views);
        let layout = self.live_layout(&views, &wanted, live, &stack.outputs);
        self.check_fixed(&views, live, &layout);
        let (version, goal) = self.wanted_version(live, wanted.settings.support);
        wanted.version = version;

        let mut change = self.describe_control_plane(&views, &wanted, live, stack);
        let (encryption, retention) =
            (self.encryption(&views, live, &mut change), self.log_retention(&mut change));
        if !(change.fields.is_empty() && change.notes.is_empty()) {
            self.change(change);
        }

        // Access entries, which other steps make, need this first.
        let opened = wanted.settings.authentication.min(AuthenticationMode::ApiAndConfigMap);
        let mut ready = None;
        if views.live.authentication < opened {
            ready = self.change_setting(Setting::Authentication(opened), Vec::new());
        }
        let deploying = self.update_resources(&views, &wanted, stack, ready.clone());
        ready = self.give_public_addresses(&views, deploying.clone().or(ready));
        let drifted = self.drifted_cluster_tags(&views.applied, live);
        if !drifted.is_empty() {
            ready = Some(self.step(
                "restore tags",
                ready,
                Op::Tag { arn: live.arn.clone(), tags: drifted },
            ));
        }
        if version != live.version {
            let metadata = &self.cluster.config.metadata;
            let upgrade = Upgrade {
                cluster: live.name.clone(),
                version,
                force: metadata.force_update_version == Some(true),
                rollback_minutes: metadata
                    .rollback_config
                    .as_ref()
                    .and_then(|it| it.timeout_minutes),
            };
            let mut terms = Fields::default();
            terms.set("forceUpdateVersion", upgrade.force.then_some(true));
            terms.set("rollbackConfig.timeoutMinutes", upgrade.rollback_minutes);
            self.draft
                .amend(Change::new(self.address(), Action::Update).with_fields(terms.added()));
            ready = Some(self.step(
                format!("upgrade control plane to {version}"),
                ready,
                Op::Upgrade(upgrade),
            ));
            self.ledger.upgraded_to = Some(version);
        }
        if let Some(op) = encryption {
            ready = Some(self.step("encrypt secrets", ready, op));
        }
        let mut closing = Vec::new();
        for setting in wanted.settings.each().into_iter().filter(|it| !views.live.has(it)) {
            match &setting {
                Setting::Authentication(AuthenticationMode::Api) => closing.push(setting),
                Setting::Authentication(_) => {}
                // EKS takes STANDARD only from a version that is in standard support.
                Setting::Support(_) if version < goal => {}
                Setting::Endpoints(next) if views.live.endpoints.is_narrowed_by(next) => {
                    closing.push(setting)
                }
                _ => ready = self.change_setting(setting, ready.into_iter().collect()),
            }
        }
        ready = self.drop_auto_mode_roles(&wanted.roles, stack, ready);
        self.retain_logs(retention, ready.clone());

        let template = self.draft.template_of(stack);
        let mut known = stack.outputs.clone();
        known.retain(|name, _| deployed["Outputs"][name] == template["Outputs"][name]);
        let outputs = StackOutputs { known, step: deploying };
        let is_without_nat = |model: &ClusterModel| {
            model.network.as_ref().is_some_and(|it| it.nat == NatMode::Disable)
        };
        let known = |value: &Option<String>| Input::Known(value.clone().unwrap_or_default());
        let is_owed = !live.tags.contains_key(tag::DEFAULT_ADDONS);
        Some(PlannedCluster {
            layout,
            version,
            goal,
            is_version_named: matches!(
                self.cluster.config.metadata.version(),
                Some(VersionChoice::Exactly(_))
            ),
            endpoint: known(&live.server),
            authority: known(&live.authority),
            service_cidr: known(&live.service_cidr),
            authentication: wanted.settings.authentication,
            is_fully_private: wanted.is_fully_private,
            is_auto_mode: wanted.settings.auto_mode.is_some(),
            fargate_role: self.fargate_role(&wanted.roles, &outputs),
            lacks_way_out: is_without_nat(&wanted) && !is_without_nat(&views.applied),
            owed_addons: if is_owed { wanted.default_addons } else { Vec::new() },
            tags: wanted.tags,
            outputs,
            ready,
            closing,
        })
    }

    fn live_layout(
        &mut self,
        views: &Views,
        wanted: &ClusterModel,
        live: &ControlPlane,
        outputs: &Outputs,
    ) -> Layout {
        let mut layout =
            Layout { ip_family: live.ip_family, ..self.seen.network.layout(self.cluster, outputs) };
        let was = views.applied.network.as_ref().map(|it| &it.local_zones);
        if let Some(network) = wanted.network.as_ref().filter(|it| Some(&it.local_zones) != was) {
            [layout.local_public, layout.local_private] = Topology::BOTH.map(|half| {
                let subnet = |zone: &String| {
                    let id = views.links.real(&network.subnet(half, zone)).given().cloned();
                    ExportedSubnet { id, zone: zone.clone(), alias: None }
                };
                network.local_zones.iter().map(subnet).collect()
            });
        }
        self.name_subnets(&mut layout);
        layout
    }

    fn drifted_cluster_tags(&self, applied: &ClusterModel, live: &ControlPlane) -> Tags {
        let in_file = self.cluster.config.metadata.tags.as_ref();
        in_file.map(|tags| drifted_tags(tags, &applied.tags, &live.tags)).unwrap_or_default()
    }

    fn describe_control_plane(
        &mut self,
        views: &Views,
        wanted: &ClusterModel,
        live: &ControlPlane,
        stack: &LiveStack,
    ) -> Change {
        let applied = &views.applied;
        let now = ClusterModel {
            version: live.version,
            settings: views.live.clone(),
            tags: tags_now(&applied.tags, &self.drifted_cluster_tags(applied, live), &live.tags),
            ..applied.clone()
        };
        let fields = now.fields(&views.links).diff(&wanted.fields(&views.links));
        let mut change = Change::new(self.address(), Action::Update).with_fields(fields);
        if !is_ours(stack, self.cluster.name()) {
            change.notes.push(format!("stack {} is adopted, and gets our tags", stack.name));
        }
        self.show_risks(views, &wanted.settings, &mut change);
        change
    }

    /// The change to the Fargate role in the stack, if there is one.
    pub fn fargate_role_change(
        &self,
        applied: Option<&ClusterRoles>,
        wanted: &ClusterRoles,
    ) -> Option<Change> {
        let (was, role) = (applied.and_then(|it| it.fargate.as_ref()), wanted.fargate.as_ref()?);
        let [before, after] = [was, Some(role)].map(|role| {
            let (mut fields, names) = (
                Fields::default(),
                ["fargatePodExecutionRoleARN", "fargatePodExecutionRolePermissionsBoundary"],
            );
            role.into_iter().for_each(|role| role.add_fields(&mut fields, names));
            fields
        });
        let action = if was.is_some() { Action::Update } else { Action::Create };
        let mut change = Change::new(self.address().join("fargate-role"), action)
            .with_fields(before.diff(&after));
        change.notes.extend(
            (was.is_none() && applied.is_some()).then(|| "added to the cluster's stack".to_owned()),
        );
        (was != Some(role)).then_some(change)
    }

    /// One update for all in the stack that is no setting of the control plane.
    fn update_resources(
        &mut self,
        views: &Views,
        wanted: &ClusterModel,
        stack: &LiveStack,
        after: Option<StepId>,
    ) -> Option<StepId> {
        let applied = self.applied_cluster(stack)?;
        let mut next = ClusterModel {
            version: applied.version,
            settings: applied.settings.clone(),
            choices: applied.choices.clone(),
            ..wanted.clone()
        };
        // EKS needs these until it has finished turning Auto Mode off.
        if wanted.settings.auto_mode.is_none() && views.live.auto_mode.is_some() {
            next.roles.auto_mode_nodes.clone_from(&applied.roles.auto_mode_nodes);
            let held = ClusterRoles::AUTO_MODE_POLICIES
                .into_iter()
                .filter(|name| applied.roles.has_policy(name));
            held.for_each(|name| next.roles.set_policy(name, true));
        }
        // A template that still has Auto Mode on refers to the role, whatever EKS says.
        if wanted.settings.auto_mode.is_none()
            && views.live.auto_mode.is_none()
            && next.roles != applied.roles
        {
            next.settings.auto_mode = None;
        }
        let mut template = self.draft.template_of(stack);
        let vpc = applied.vpc_fields().diff(&wanted.vpc_fields());
        let vpc = (!vpc.is_empty())
            .then(|| Change::new(self.address().join("vpc"), Action::Update).with_fields(vpc));
        let title = if vpc.is_some() { "update VPC" } else { "update cluster stack" };
        let fargate = self.fargate_role_change(Some(&applied.roles), &wanted.roles);
        if next.render() != applied.render() {
            next.choices.extend(wanted.choices.iter().copied());
            template = self.patched_cluster(&self.address(), stack, &applied, &next);
        }
        let changes: Vec<Change> = vpc
            .into_iter()
            .chain(fargate)
            .chain(self.migrate(views, wanted, &mut template))
            .collect();
        let serves = changes.first().map_or(self.address(), |change| change.address.clone());
        changes.into_iter().for_each(|change| self.change(change));

        let mut tags = retagged(stack.tags.clone(), &applied.tags, &next.tags);
        if !is_ours(stack, self.cluster.name()) {
            tags.extend(names::cluster_stack_tags(self.cluster.name()));
        }
        let is_changed = template != self.draft.template_of(stack) || tags != stack.tags;
        if !is_changed {
            return None;
        }
        self.update_cluster_stack(title, after, (&serves, stack), &template, Some(tags))
    }

    fn drop_auto_mode_roles(
        &mut self,
        wanted: &ClusterRoles,
        stack: &LiveStack,
        after: Option<StepId>,
    ) -> Option<StepId> {
        let (address, applied) = (self.address(), self.applied_cluster(stack)?);
        let keeps = |name: &&str| wanted.has_policy(name) == applied.roles.has_policy(name);
        if applied.roles.auto_mode_nodes == wanted.auto_mode_nodes
            && ClusterRoles::AUTO_MODE_POLICIES.iter().all(keeps)
        {
            return after;
        }
        let template = self.patched_cluster(
            &address,
            stack,
            &applied,
            &ClusterModel { roles: wanted.clone(), ..applied.clone() },
        );
        self.update_cluster_stack(
            "remove Auto Mode's roles",
            after,
            (&address, stack),
            &template,
            None,
        )
    }

    pub fn applied_cluster(&mut self, stack: &LiveStack) -> Option<ClusterModel> {
        let read = ClusterModel::read(
            &self.draft.template_of(stack),
            self.cluster.name(),
            self.cluster.region(),
        );
        read.inspect_err(|reason| self.draft.unreadable(&self.address(), stack, reason)).ok()
    }

    pub fn patched_cluster(
        &mut self,
        address: &Address,
        stack: &LiveStack,
        applied: &ClusterModel,
        next: &ClusterModel,
    ) -> Value {
        self.draft.patched(address, stack, &applied.render(), &next.render_after(Some(applied)))
    }

    /// One kind of update: through the template, and through the EKS API for what that does not send.
    pub fn change_setting(&mut self, setting: Setting, after: Vec<StepId>) -> Option<StepId> {
        let (address, cluster) = (self.address(), self.cluster.name().to_owned());
        let title = match &setting {
            Setting::Authentication(mode) => format!("set {} to {}", setting.name(), word(mode)),
            _ => format!("update {}", setting.name()),
        };
        let (Some(stack), Some(_)) = (&self.seen.live.stack, &self.seen.live.control_plane) else {
            return Some(self.step(title, after, Op::Configure { cluster, setting, was: None }));
        };
        let (applied, links, now) =
            (self.applied_cluster(stack)?, self.links(stack), self.settings_so_far());
        let mut settings = applied.settings.clone();
        settings.set(setting.clone());
        let real = |settings: &Settings| settings.relinked(|it| links.real(it)).like(&setting);
        let sent = real(&settings)?;
        let configure = |was| Op::Configure { cluster, setting: sent.clone(), was };
        if settings == applied.settings {
            self.ledger.settings.push(sent.clone());
            return Some(self.step(title, after, configure(now.like(&setting))));
        }
        // CloudFormation may send only the parts that differ between its templates.
        let has_parts = matches!(
            setting,
            Setting::Endpoints(_)
                | Setting::Placement(_)
                | Setting::ApiServer(_)
                | Setting::Scoring(_)
                | Setting::Remote(_)
        );
        let stale = real(&applied.settings).filter(|it| !now.has(it));
        let has_drifted = has_parts && stale.is_some();
        let after = self.catch_up((&address, stack), Some(&setting), after)?;
        let applied = self.applied_cluster(stack)?;
        let mut next = applied.with_setting(setting.clone(), &now.relinked(|it| links.logical(it)));
        if matches!(setting, Setting::Placement(_)) {
            next.choices = self.choices(&applied);
        }
        let template = self.patched_cluster(&address, stack, &applied, &next);
        let step = self.update_stack(title, after, (&address, stack), template, None);
        self.guard(&step, stale.into_iter().collect());
        self.ledger.settings.push(sent.clone());
        Some(if has_drifted {
            self.step(format!("restore {}", setting.name()), [step], configure(None))
        } else {
            step
        })
    }

    /// The updates that could cut this run off from the cluster, after all else.
    pub fn close_cluster(&mut self, ground: &PlannedCluster) {
        for setting in ground.closing.clone() {
            let after = self.draft.all_steps();
            self.change_setting(setting, after);
        }
    }

    fn resting_control_plane(&mut self, stack: &LiveStack) -> Option<&'a ControlPlane> {
        let address = self.address();
        let start_over = "`keelctl destroy` removes what is left; then apply again.";
        match &self.seen.live.control_plane {
            None => self.refuse(
                &address,
                format!("stack {} is there, but its EKS cluster is gone", stack.name),
                start_over,
            ),
            Some(live) if live.status == "FAILED" => {
                self.refuse(
                    &address,
                    format!("EKS says that the control plane has FAILED: {}", listed(&live.issues)),
                    start_over,
                );
            }
            Some(live) if live.is_busy() => {
                let note =
                    format!("it is {}: wait for that to end, then plan the rest", live.status);
                self.change(Change::new(address, Action::Wait).note(note));
                self.step(
                    "wait for the control plane",
                    [],
                    Op::AwaitRest { cluster: live.name.clone(), group: None },
                );
            }
            Some(live) => return Some(live),
        }
        None
    }
}
