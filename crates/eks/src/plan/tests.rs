//! Properties of the planner, on random pairs of files and a cloud that does just what a plan says.

use std::collections::BTreeSet;

use keelctl_manifest::Problems;
use keelctl_plan::{Action, Plan};
use keelctl_stack::{Deployment, LiveStack, StackOp, Status};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

use super::{Options, converge};
use crate::addon::apply::AddonOp;
use crate::addon::catalog::{AddonVersions, Offer};
use crate::addon::defaults::usual_addons;
use crate::addon::observe::LiveAddon;
use crate::apply::Op;
use crate::apply::item::ItemOp;
use crate::control_plane::model::cluster::ClusterModel;
use crate::live::catalog::Support;
use crate::live::cluster::Live;
use crate::live::eks::ControlPlane;
use crate::names;
use crate::names::tag;
use crate::network::layout::Layout;
use crate::network::observe::LiveSubnet;
use crate::nodegroup::apply::op::{GroupOp, NodeOp};
use crate::nodegroup::model::group::GroupModel;
use crate::nodegroup::observe::eks::EksGroup;
use crate::nodegroup::observe::group::LiveKind;
use crate::nodegroup::template::ids::{GROUP, LAUNCH_VERSION_OUTPUT};
use crate::nodegroup::template::launch::launch_data;
use crate::nodegroup::template::record::ClusterInfo;
use crate::nodegroup::user_data::boot::Join;
use crate::observe::Observed;
use crate::spec::Cluster;
use crate::template::without_nulls;
use crate::version::Version;

const ZONES: [&str; 3] = ["us-west-2a", "us-west-2b", "us-west-2c"];
const TYPES: [&str; 3] = ["m5.large", "m6i.large", "c5.large"];

fn one_of(values: Value) -> impl Strategy<Value = Value> {
    select(values.as_array().unwrap().clone())
}

fn object(fields: Vec<(&'static str, BoxedStrategy<Value>)>) -> impl Strategy<Value = Value> {
    let (keys, values): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
    values.prop_map(move |values| without_nulls(keys.iter().copied().zip(values).collect()))
}

fn tags() -> BoxedStrategy<Value> {
    prop::collection::btree_map("[ab]", "[xé]", 0..3).prop_map(|tags| json!(tags)).boxed()
}

fn group() -> impl Strategy<Value = Value> {
    let policy = json!({"Statement": [{"Effect": "Allow", "Action": "s3:Get?", "Resource": "*"}]});
    let arns = json!(["arn:aws:iam::aws:policy/AmazonEKSWorkerNodePolicy"]);
    object(vec![
        ("name", Just(json!("web")).boxed()),
        ("instanceTypes", one_of(json!([null, null, null, ["m5.large"], ["m6i.large", "c5.large"]])).boxed()),
        ("spot", one_of(json!([null, null, null, null, false, true])).boxed()),
        ("amiFamily", one_of(json!([null, null, null, "AmazonLinux2023", "Bottlerocket"])).boxed()),
        ("privateNetworking", one_of(json!([null, null, null, null, true])).boxed()),
        ("availabilityZones", option::weighted(0.15, subsequence(ZONES.to_vec(), 1..3)).prop_map(|it| json!(it)).boxed()),
        ("minSize", one_of(json!([1, 2])).boxed()),
        ("desiredCapacity", one_of(json!([2, 3])).boxed()),
        ("maxSize", one_of(json!([3, 9])).boxed()),
        ("volumeSize", one_of(json!([null, 80, 50])).boxed()),
        ("volumeType", one_of(json!([null, "gp2", "io1"])).boxed()),
        ("volumeEncrypted", one_of(json!([null, true])).boxed()),
        ("labels", one_of(json!([null, {"a": "1"}, {"a": "2", "b": "1"}])).boxed()),
        ("taints", one_of(json!([null, {"a": "1:NoSchedule"}, {"a": "2:NoSchedule", "b": "NoExecute"}])).boxed()),
        ("tags", tags()),
        ("updateConfig", one_of(json!([null, {"maxUnavailable": 2}, {"maxUnavailablePercentage": 50}])).boxed()),
        ("ssh", one_of(json!([null, {"publicKeyName": "k"}, {"publicKeyName": "k", "sourceSecurityGroupIds": ["sg-1"]}])).boxed()),
        ("iam", one_of(json!([null, {"attachPolicy": policy}, {"attachPolicyARNs": arns}])).boxed()),
        ("disablePodIMDS", one_of(json!([null, true])).boxed()),
    ])
}

/// A file that declares every section, so that nothing is left to an earlier one.
fn file() -> impl Strategy<Value = Value> {
    let vpc = object(vec![
        ("nat", one_of(json!([null, {"gateway": "HighlyAvailable"}])).boxed()),
        ("autoAllocateIPv6", one_of(json!([null, true])).boxed()),
        ("hostnameType", one_of(json!([null, "resource-name"])).boxed()),
        (
            "clusterEndpoints",
            one_of(json!([{"publicAccess": true}, {"publicAccess": false, "privateAccess": true}]))
                .boxed(),
        ),
    ]);
    let logs = one_of(json!([[], ["audit"], ["*"]]));
    (tags(), vpc, logs, group()).prop_map(|(tags, vpc, logs, group)| {
        json!({
            "apiVersion": "eksctl.io/v1alpha5",
            "kind": "ClusterConfig",
            "metadata": {"name": "shop", "region": "us-west-2", "tags": tags},
            "vpc": vpc,
            "cloudWatch": {"clusterLogging": {"enableTypes": logs}},
            "managedNodeGroups": [group],
        })
    })
}

fn read(file: &Value) -> Cluster {
    let (documents, mut problems): (_, Problems) =
        keelctl_manifest::parse("it", &file.to_string(), &[crate::spec::KIND]);
    let cluster = Cluster::read_all(documents, &mut problems).pop();
    assert!(!problems.has_errors(), "{problems}");
    cluster.unwrap()
}

#[derive(Clone, Default)]
struct World {
    seen: Observed,
    stacks: Vec<LiveStack>,
    groups: Vec<EksGroup>,
}

impl World {
    fn new() -> Self {
        let mut seen = Observed::default();
        let zones: BTreeSet<String> = ZONES.map(String::from).into();
        seen.catalog.offerings = TYPES.map(|name| (name.to_owned(), zones.clone())).into();
        seen.catalog.zones = zones;
        seen.catalog.versions.insert(Version::DEFAULT, Support::Standard);
        let versions =
            AddonVersions { default: Some("v1".into()), compatible: ["v1".to_owned()].into() };
        let offer = Offer { versions: [(Version::DEFAULT, versions)].into(), ..Offer::default() };
        seen.catalog.addons = usual_addons("us-west-2")
            .iter()
            .map(|name| (name.to_string(), offer.clone()))
            .collect();
        seen.groups.key_pairs.push(crate::nodegroup::observe::keys::KeyPair {
            name: "k".into(),
            public_key: None,
            imported_for: None,
        });
        seen.network.cidr = "192.168.0.0/16".into();
        for (half, zone) in
            ["Public", "Private"].into_iter().flat_map(|half| ZONES.map(|zone| (half, zone)))
        {
            seen.network.subnets.insert(
                format!("{half}-{zone}"),
                LiveSubnet {
                    zone: zone.into(),
                    gives_public_addresses: half == "Public",
                    ..LiveSubnet::default()
                },
            );
        }
        Self { seen, ..Self::default() }
    }

    fn plan(&self, cluster: &Cluster) -> Plan<Op> {
        converge(cluster, &self.seen, &Options::default()).unwrap().0.into_plan()
    }

    fn layout(&self, cluster: &Cluster) -> Layout {
        self.seen.network.layout(cluster, &self.stacks[0].outputs)
    }

    fn read_group(&self, cluster: &Cluster, template: &Value) -> GroupModel {
        let site = ClusterInfo {
            layout: &self.layout(cluster),
            join: Join::new("shop", None, None, None),
        };
        let name = template["Resources"][GROUP]["Properties"]["NodegroupName"].as_str().unwrap();
        GroupModel::read(template, &site, cluster.groups().next().unwrap().1, name).unwrap()
    }

    fn group(&mut self, name: &str) -> &mut EksGroup {
        self.groups.iter_mut().find(|group| group.name == name).unwrap()
    }

    fn apply(&mut self, cluster: &Cluster) -> Plan<Op> {
        let plan = self.plan(cluster);
        assert_eq!(keelctl_plan::lint(&plan, &Default::default()), []);
        assert_eq!(plan.refusals().next(), None);
        for step in &plan.steps {
            match &step.op {
                Op::Stack(StackOp::Delete(deletion)) => {
                    self.stacks.retain(|stack| stack.name != deletion.stack.name);
                    self.groups.retain(|group| {
                        names::group_stack("shop", &group.name) != deletion.stack.name
                    });
                    self.seen.templates.remove(&deletion.stack.name);
                }
                Op::Group(GroupOp::On(pool, NodeOp::Resize(resize))) => {
                    let live = &mut self.group(&pool.name).config;
                    live.scaling = resize.sizes.applied_to(live.scaling);
                }
                Op::Group(GroupOp::On(group, NodeOp::EksRoll(_))) => {
                    self.group(&group.name).launch_template.as_mut().unwrap().1 += 1
                }
                Op::Item { op, .. } if matches!(**op, ItemOp::Addon(AddonOp::Check { .. })) => {
                    drop(
                        self.seen
                            .live
                            .control_plane
                            .as_mut()
                            .unwrap()
                            .tags
                            .insert(tag::DEFAULT_ADDONS.into(), "v1".into()),
                    )
                }
                op => op
                    .deployment()
                    .into_iter()
                    .for_each(|deployment| self.deploy(cluster, deployment)),
            }
        }
        let control_plane = self.seen.live.control_plane.take();
        self.seen.live =
            Live { control_plane, ..Live::from_listing(&self.stacks, "shop", &["web"]) };
        for group in &mut self.seen.live.groups {
            let eks = self.groups.iter().find(|eks| eks.name == group.actual_name);
            group.by_kind = LiveKind::Managed(eks.cloned().map(Box::new));
        }
        plan
    }

    fn deploy(&mut self, cluster: &Cluster, deployment: &Deployment) {
        let name = &deployment.name;
        let template: Value = serde_json::from_str(&deployment.template).unwrap();
        let previous = self.seen.templates.insert(name.clone(), template.clone());
        assert_ne!(previous.as_ref(), Some(&template), "an update that changes nothing");
        if previous.is_none() {
            let subnets = ["Public", "Private"].map(|half| {
                (format!("Subnets{half}"), ZONES.map(|zone| format!("{half}-{zone}")).join(","))
            });
            let outputs =
                subnets.into_iter().chain([(LAUNCH_VERSION_OUTPUT.into(), "1".into())]).collect();
            self.stacks.push(LiveStack {
                name: name.clone(),
                status: Status::new("CREATE_COMPLETE"),
                outputs,
                ..LiveStack::default()
            });
        }
        let stack = self.stacks.iter_mut().find(|stack| stack.name == *name).unwrap();
        stack.tags = deployment.tags.clone();
        if previous.is_some_and(|previous| launch_data(&previous) != launch_data(&template)) {
            let version = stack.outputs.get_mut(LAUNCH_VERSION_OUTPUT).unwrap();
            *version = (version.parse::<u64>().unwrap() + 1).to_string();
        }

        if let Ok(model) = ClusterModel::read(&template, "shop", "us-west-2") {
            let mut tags =
                self.seen.live.control_plane.take().map(|it| it.tags).unwrap_or_default();
            tags.extend(model.tags);
            self.seen.live.control_plane = Some(ControlPlane {
                name: model.name,
                arn: String::new(),
                status: "ACTIVE".into(),
                version: model.version,
                server: None,
                authority: None,
                issuer: None,
                vpc_id: None,
                service_cidr: None,
                ip_family: crate::network::spec::IpFamily::V4,
                role_arn: None,
                key_arn: None,
                security_group: None,
                settings: model.settings,
                tags,
                issues: Vec::new(),
            });
            return;
        }
        let mut model = self.read_group(cluster, &template);
        let old = self.groups.extract_if(.., |group| group.name == model.actual_name).next();
        if let Some(old) = &old {
            assert_eq!(model.config.scaling.desired, None, "an update must leave the size to EKS");
            model.config.scaling.desired = Some(old.size());
        }
        let instance_types = model.instance_types();
        self.groups.push(EksGroup {
            repair: None,
            name: model.actual_name,
            capacity: Default::default(),
            disk_size: None,
            remote_access: None,
            arn: String::new(),
            status: "ACTIVE".into(),
            version: Some(Version::DEFAULT),
            release: Some("r".into()),
            ami_type: None,
            instance_types,
            subnets: Vec::new(),
            role: String::new(),
            scaling_groups: Vec::new(),
            launch_template: old.map_or(Some(("lt".into(), 1)), |old| old.launch_template),
            config: model.config,
            tags: model.tags,
            issues: Vec::new(),
        });
    }

    /// What the stacks mean, and which resources they hold.
    fn meaning(&self, cluster: &Cluster) -> impl PartialEq + std::fmt::Debug + use<> {
        let templates: Vec<&Value> =
            self.stacks.iter().map(|stack| &self.seen.templates[&stack.name]).collect();
        let mut group = self.read_group(cluster, templates[1]);
        group.config = self.groups[0].config.clone();
        let ids = templates
            .iter()
            .flat_map(|template| template["Resources"].as_object().unwrap().keys().cloned());
        (
            ClusterModel::read(templates[0], "shop", "us-west-2"),
            group.fields(&self.layout(cluster), true),
            ids.collect::<BTreeSet<_>>(),
        )
    }
}

#[test]
fn an_add_on_stays_at_a_version_that_eks_no_longer_lists() {
    let cluster = |addon: Value| {
        read(&json!({
            "apiVersion": "eksctl.io/v1alpha5",
            "kind": "ClusterConfig",
            "metadata": {"name": "shop", "region": "us-west-2", "version": Version::DEFAULT},
            "managedNodeGroups": [{"name": "web"}],
            "addons": [addon],
        }))
    };
    let unpinned = cluster(json!({"name": "kube-proxy"}));
    let mut world = World::new();
    world.apply(&unpinned);
    let mut running = LiveAddon { status: "ACTIVE".into(), ..LiveAddon::default() };
    running.model.version = "v0".into();
    world.seen.live.addons.insert("kube-proxy".into(), running);
    assert_eq!(world.plan(&unpinned).changes().next(), None);
    assert!(world.plan(&cluster(json!({"name": "kube-proxy", "version": "latest"}))).has_changes());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn an_edit_ends_where_a_creation_would_and_the_next_plan_is_empty(first in file(), second in file()) {
        let (first, second) = (read(&first), read(&second));
        let (mut edited, mut created) = (World::new(), World::new());
        edited.apply(&first);
        prop_assert!(!edited.plan(&first).has_changes());
        edited.apply(&second);
        prop_assert_eq!(edited.plan(&second).changes().next().cloned(), None);
        created.apply(&second);
        prop_assert_eq!(edited.meaning(&second), created.meaning(&second));
    }

    #[test]
    fn a_group_is_deleted_only_as_a_shown_replacement_after_a_check_that_cannot_be_skipped(first in file(), second in file()) {
        let mut world = World::new();
        world.apply(&read(&first));
        let plan = world.plan(&read(&second));
        let deletes: Vec<_> = plan.steps.iter().filter(|step| matches!(step.op, Op::Stack(StackOp::Delete(_)))).collect();
        prop_assert_eq!(deletes.len(), plan.changes().filter(|change| change.action == Action::Replace).count());
        for delete in deletes {
            let drain = plan.steps.iter().find(|step| delete.after.contains(&step.id)).unwrap();
            let is_drain = matches!(drain.op, Op::Group(GroupOp::On(_, NodeOp::Evacuate(_))));
            prop_assert!(is_drain);
            let check = plan.steps.iter().find(|step| drain.after.contains(&step.id)).map(|step| &step.op);
            prop_assert!(matches!(check, Some(Op::Group(GroupOp::On(_, NodeOp::Await(wait)))) if wait.must_see_nodes && wait.needs_all));
        }
    }

    #[test]
    fn a_file_that_only_names_the_cluster_changes_nothing(first in file()) {
        let mut world = World::new();
        world.apply(&read(&first));
        let bare = json!({"apiVersion": first["apiVersion"], "kind": first["kind"], "metadata": {"name": "shop", "region": "us-west-2"}});
        let plan = converge(&read(&bare), &world.seen, &Options { prune: true, ..Options::default() }).unwrap().0.into_plan();
        prop_assert!(!plan.has_changes() && plan.steps.is_empty());
    }
}
