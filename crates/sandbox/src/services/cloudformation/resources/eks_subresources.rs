//! Access entries and capabilities, and the rules and queue policy that feed Karpenter.

use serde_json::{Value, json};

use super::handler::{BASE, Job, Kind};
use crate::error::Result;
use crate::faults::Verb;
use crate::fields::{Fields, camel};
use crate::services::eks::cluster::with_cluster;
use crate::services::eks::state::{Cluster, Status};
use crate::services::eks::subresources::{access, capability};
use crate::services::iam::create::document;
use crate::world::Cx;

const RULE: &str = "AWS::Events::Rule";

pub static KINDS: &[Kind] = &[
    Kind {
        name: "AWS::EKS::AccessEntry",
        properties: "ClusterName!* PrincipalArn!* Type* Username KubernetesGroups[ AccessPolicies[ Tags[",
        members: &[
            ("AccessPolicies", "PolicyArn! AccessScope!{"),
            ("AccessPolicies.AccessScope", "Type! Namespaces["),
        ],
        attributes: "AccessEntryArn",
        named_by: "PrincipalArn ClusterName",
        create: |cx, job| {
            with_cluster(cx, &job.new.need("ClusterName")?, |cx, cluster| {
                cluster.check_up()?;
                access::create(cx, cluster, &camel(&job.stamped()))
                    .map(|it| format!("{it}|{}", cluster.name))
            })
        },
        update: |cx, job| {
            with_entry(cx, job.id, |cx, cluster, principal| {
                update_entry(cx, cluster, principal, job)
            })
        },
        delete: |cx, job| {
            with_entry(cx, job.id, |_, cluster, principal| access::delete(cluster, principal))
        },
        read: |cx, id, _| {
            with_entry(cx, id, |_, cluster, principal| {
                Ok(json!({"AccessEntryArn": access::find(cluster, principal)?.arn}))
            })
        },
        ..BASE
    },
    Kind {
        name: "AWS::EKS::Capability",
        properties: "ClusterName!* CapabilityName!* Type!* RoleArn! DeletePropagationPolicy! Configuration{ Tags[",
        members: &[
            ("Configuration", "ArgoCd{ Ack{"),
            (
                "Configuration.ArgoCd",
                "Namespace AwsIdc!{ RbacRoleMappings[ NetworkAccess{ EndpointPrefix",
            ),
            ("Configuration.ArgoCd.AwsIdc", "IdcInstanceArn! IdcRegion"),
            ("Configuration.ArgoCd.NetworkAccess", "VpceIds["),
            ("Configuration.ArgoCd.RbacRoleMappings", "Role! Identities!["),
            ("Configuration.ArgoCd.RbacRoleMappings.Identities", "Id! Type!"),
        ],
        attributes: "Arn",
        named_by: "ClusterName CapabilityName",
        seconds: (2, 30, 2),
        create: |cx, job| {
            with_cluster(cx, &job.new.need("ClusterName")?, |cx, cluster| {
                capability::create(cx, cluster, &camel(&job.stamped()))
            })
        },
        update: |cx, job| {
            with_capability(cx, job.id, |cx, cluster, name| {
                let live = capability::find(cluster, name)?;
                live.set(cx, &camel(job.new))?;
                job.retag(&mut live.tags);
                Ok(())
            })
        },
        delete: |cx, job| with_capability(cx, job.id, capability::delete),
        poll: |cx, id, verb, _| {
            let status = with_capability(cx, id, |_, cluster, name| {
                Ok(capability::find(cluster, name)?.status)
            });
            if verb == Verb::Delete { Ok(status.is_err()) } else { Ok(status? == Status::Active) }
        },
        read: |_, arn, _| Ok(json!({"Arn": arn})),
        ..BASE
    },
    Kind {
        name: RULE,
        properties: "Name* EventBusName Description EventPattern RoleArn ScheduleExpression State Targets[ Tags[",
        attributes: "Arn",
        named_by: "Name",
        seconds: (60, 60, 30),
        create: |cx, job| {
            let name = job.name(cx, "Name", 64);
            cx.inert.create(RULE, name, job.new)
        },
        update: |cx, job| {
            cx.inert.put(RULE, job.id, job.new);
            Ok(())
        },
        delete: |cx, job| {
            cx.inert.delete(RULE, job.id);
            Ok(())
        },
        read: |cx, name, _| Ok(json!({"Arn": cx.region.arn("events", &format!("rule/{name}"))})),
        ..BASE
    },
    Kind {
        name: "AWS::SQS::QueuePolicy",
        properties: "Queues![ PolicyDocument!",
        drift: None,
        create: |cx, job| document(&job.new["PolicyDocument"]).map(|_| cx.ids.uuid()),
        update: |_, job| document(&job.new["PolicyDocument"]).map(drop),
        ..BASE
    },
];

/// An entry's physical ID is its principal and its cluster.
fn with_entry<T>(
    cx: &mut Cx,
    id: &str,
    work: impl FnOnce(&mut Cx, &mut Cluster, &str) -> Result<T>,
) -> Result<T> {
    let (principal, cluster) = id.rsplit_once('|').unwrap_or((id, ""));
    with_cluster(cx, cluster, |cx, cluster| work(cx, cluster, principal))
}

/// A capability's is its ARN, which ends in `capability/CLUSTER/TYPE/NAME/ID`.
fn with_capability<T>(
    cx: &mut Cx,
    arn: &str,
    work: impl FnOnce(&mut Cx, &mut Cluster, &str) -> Result<T>,
) -> Result<T> {
    let part = |index| arn.split('/').nth(index).unwrap_or("");
    with_cluster(cx, part(1), |cx, cluster| work(cx, cluster, part(3)))
}

fn update_entry(cx: &mut Cx, cluster: &mut Cluster, principal: &str, job: &Job) -> Result<()> {
    let (entry, mut input) = (access::find(cluster, principal)?, Value::Null);
    if job.changed("Username") {
        input.set("username", job.new.text_or("Username", ""));
    }
    if job.changed("KubernetesGroups") {
        input.set("kubernetesGroups", job.new.texts("KubernetesGroups"));
    }
    entry.set(principal, &input)?;
    let (old, new) = (job.old.list("AccessPolicies"), job.new.list("AccessPolicies"));
    for policy in old.iter().filter(|policy| !new.contains(policy)) {
        entry.disassociate(&policy.need("PolicyArn")?).ok();
    }
    for policy in new.iter().filter(|policy| !old.contains(policy)) {
        entry.associate(cx.region, &camel(policy))?;
    }
    job.retag(&mut entry.tags);
    Ok(())
}
