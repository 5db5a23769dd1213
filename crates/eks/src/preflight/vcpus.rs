//! EC2's quotas of vCPUs, by family and by the way in which instances are bought.
//!
//! Only what is certain is counted: a group's smallest type, and the least surge that its roll needs.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::types::{Instance, InstanceLifecycleType};
use keelctl_aws::Service::Ec2;
use keelctl_aws::{Aws, AwsError};
use keelctl_plan::listed;

use super::findings::{Checked, Findings};
use super::growth::Growth;
use super::quota::{Demand, Quota};
use super::subject::Subject;
use crate::nodegroup::instance::InstanceType;
use crate::nodegroup::model::Capacity;
use crate::nodegroup::observe::machines::facts_of;
use crate::sdk::filter;

/// The series that share quotas, their name, and the codes for On-Demand and for Spot.
const FAMILIES: [(&str, &str, &str, Option<&str>); 10] = [
    ("a c d h i im is m r t z", "standard", "L-1216C47A", Some("L-34B43A08")),
    ("g gr vt", "G and VT", "L-DB2E81BA", Some("L-3819A6DF")),
    ("p", "P", "L-417A185B", Some("L-7212CCBC")),
    ("inf", "Inf", "L-1945791B", Some("L-B5D1601B")),
    ("trn", "Trn", "L-2C3B7624", Some("L-6B0D517C")),
    ("dl", "DL", "L-6E869C2A", Some("L-85EED4F7")),
    ("f", "F", "L-74FC7D96", Some("L-88CF9481")),
    ("x", "X", "L-7295265B", Some("L-E3A00192")),
    ("u u-", "High Memory", "L-43DA4232", None),
    ("hpc", "HPC", "L-F7808C92", None),
];

/// The instances that count against one quota.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pool {
    code: &'static str,
    family: &'static str,
    is_spot: bool,
}

impl Pool {
    fn of(instance_type: &str, is_spot: bool) -> Option<Self> {
        let series = InstanceType::parse(instance_type)?.series();
        let (_, family, on_demand, spot) =
            FAMILIES.into_iter().find(|it| it.0.split(' ').any(|it| it == series))?;
        // Spot has further quotas for P5 and later.
        let is_apart = series == "p" && instance_type >= "p5";
        let code = if is_spot { spot.filter(|_| !is_apart)? } else { on_demand };
        Some(Self { code, family, is_spot })
    }
}

/// The vCPUs that a plan needs in one pool.
#[derive(Default)]
struct Need<'a> {
    lasting: u64,
    /// For the largest of the rolls, which take turns.
    surge: u64,
    groups: Vec<&'a Growth<'a>>,
}

/// The pool and the vCPUs of each instance that runs, by ID.
async fn running(aws: &Aws) -> Result<BTreeMap<String, (Pool, u64)>, AwsError> {
    let request = aws.ec2().describe_instances().max_results(1000);
    let request = request.filters(filter("instance-state-name", ["pending", "running"]));
    let request = request.into_paginator().items().send().try_collect();
    let reservations = aws.call(Ec2, "DescribeInstances", request).await?;
    let counted = |it: Instance| {
        let is_spot = match it.instance_lifecycle() {
            None => false,
            Some(InstanceLifecycleType::Spot) => true,
            Some(_) => return None,
        };
        let cpus = it.cpu_options().and_then(|it| Some(it.core_count? * it.threads_per_core?))?;
        let pool = Pool::of(it.instance_type()?.as_str(), is_spot)?;
        Some((it.instance_id?, (pool, u64::try_from(cpus).ok()?)))
    };
    Ok(reservations
        .into_iter()
        .filter_map(|it| it.instances)
        .flatten()
        .filter_map(counted)
        .collect())
}

/// How many of a group's first `size` nodes are bought in this way.
fn share(group: &Growth, size: u32, is_spot: bool) -> u64 {
    let size = u64::from(size);
    let on_demand = match (group.model.managed(), &group.model.asg.mixed) {
        (Some(managed), _) if managed.capacity == Capacity::Spot => 0,
        (None, Some(mix)) => {
            let base = size.min(mix.on_demand_base.into());
            base + ((size - base) * u64::from(mix.on_demand_percentage)).div_ceil(100)
        }
        _ => size,
    };
    if is_spot { size.saturating_sub(on_demand) } else { on_demand }
}

/// Reserved capacity was counted when it was reserved.
fn is_reserved(group: &Growth) -> bool {
    let reservation = group.spec.capacity_reservation.as_ref();
    group.spec.is_capacity_block()
        || reservation.is_some_and(|it| it.capacity_reservation_target.is_some())
}

pub async fn check(subject: &Subject<'_>) -> Checked {
    let (aws, mut findings) = (subject.aws, Findings::default());
    let mut groups = Vec::new();
    for group in subject.growth.iter().filter(|it| it.launches() && !is_reserved(it)) {
        let mut types = group.model.instance_types();
        types.extend(subject.seen.groups.machines.type_in_template(group.spec));
        groups.push((group, types));
    }
    let names: BTreeSet<String> = groups.iter().flat_map(|(_, types)| types.clone()).collect();
    if names.is_empty() {
        return Ok(findings);
    }
    let (facts, running) = tokio::try_join!(facts_of(aws, names), running(aws))?;

    let mut needs: BTreeMap<Pool, Need> = BTreeMap::new();
    for (group, types) in &groups {
        let cpus = types.iter().map(|it| facts.get(it).map_or(0, |it| u64::from(it.cpus))).min();
        for is_spot in [false, true] {
            // A group that can choose between pools is certain to use neither.
            let pools = BTreeSet::from_iter(types.iter().map(|it| Pool::of(it, is_spot)));
            let (Some(cpus), &[Some(pool)]) = (cpus, &Vec::from_iter(pools)[..]) else { continue };
            let nodes = |size| share(group, size, is_spot);
            let kept = nodes(group.size - group.added);
            let mut lasting = (nodes(group.size) - kept) * cpus;
            let mut each_extra = cpus;
            // keelctl's own roll may change the type. The last extra node is then an old one.
            if group.is_rolled && !group.model.is_managed() && kept > 0 {
                let members =
                    group.live.iter().flat_map(|it| &it.scaling_group).flat_map(|it| it.members());
                let old = members.filter_map(|it| running.get(&it.id)).filter(|it| it.0 == pool);
                let old: u64 = old.map(|(_, cpus)| cpus).sum();
                lasting += (kept * cpus).saturating_sub(old);
                each_extra = cpus.min(old / kept);
            }
            let surge =
                (nodes(group.size.saturating_add(group.surge)) - nodes(group.size)) * each_extra;
            if lasting + surge > 0 {
                let need = needs.entry(pool).or_default();
                (need.lasting, need.surge) = (need.lasting + lasting, need.surge.max(surge));
                need.groups.push(group);
            }
        }
    }
    for (pool, Need { lasting, surge, groups }) in needs {
        let way = if pool.is_spot { "Spot" } else { "On-Demand" };
        let demand = Demand {
            what: format!("vCPUs of {} {way} instances in {}", pool.family, aws.region()),
            used: running.values().filter(|it| it.0 == pool).map(|(_, cpus)| cpus).sum(),
            added: lasting + surge,
            claimed: 0,
        };
        let address =
            if let [only] = groups[..] { only.address.clone() } else { subject.cx.address() };
        let quota = Quota { service: "ec2", code: pool.code };
        if let Some(mut refusal) = quota.check(aws, &address, demand.shared(subject.claims)).await?
        {
            refusal.reason += &format!(", for {}", listed(groups.iter().map(|it| &it.model.name)));
            if surge > 0 {
                refusal.reason += &format!(" ({surge} only while nodes are replaced)");
            }
            findings.refusals.push(refusal);
        }
    }
    Ok(findings)
}
