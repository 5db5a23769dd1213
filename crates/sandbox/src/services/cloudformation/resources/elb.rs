//! Load balancers, listeners and target groups.

use serde_json::json;

use super::handler::{BASE, Job, Kind};
use crate::error::Result;
use crate::fields::Fields;
use crate::services::elb::lifecycle;
use crate::services::elb::state::CLASSIC;
use crate::world::Cx;

const BALANCER: Kind = Kind {
    update: |cx, job| cx.elb.balancer_mut(job.id).map(|balancer| job.retag(&mut balancer.tags)),
    delete: |cx, job| lifecycle::delete(cx, job.id),
    read: |cx, id, _| {
        let balancer = cx.elb.balancer_mut(id)?;
        Ok(
            json!({"DNSName": balancer.dns_name, "LoadBalancerArn": id, "LoadBalancerName": balancer.name}),
        )
    },
    ..BASE
};

pub static KINDS: &[Kind] = &[
    Kind {
        name: "AWS::ElasticLoadBalancing::LoadBalancer",
        properties: "Listeners![ LoadBalancerName* Scheme* Subnets*[ SecurityGroups*[ CrossZone HealthCheck{ Tags[",
        attributes: "DNSName",
        named_by: "LoadBalancerName",
        create: |cx, job| create(cx, job, CLASSIC, "LoadBalancerName"),
        ..BALANCER
    },
    Kind {
        name: "AWS::ElasticLoadBalancingV2::LoadBalancer",
        properties: "Name* Type* Scheme* Subnets*[ SecurityGroups*[ IpAddressType Tags[",
        attributes: "DNSName LoadBalancerArn LoadBalancerName",
        named_by: "Name",
        seconds: (150, 2, 2),
        create: |cx, job| create(cx, job, &job.new.text_or("Type", "application"), "Name"),
        ..BALANCER
    },
    Kind {
        name: "AWS::ElasticLoadBalancingV2::Listener",
        properties: "LoadBalancerArn!* DefaultActions!*[ Port Protocol",
        create: |cx, job| lifecycle::create_listener(cx, job.new),
        delete: |cx, job| {
            cx.elb.balancers.values_mut().for_each(|it| drop(it.listeners.remove(job.id)));
            Ok(())
        },
        ..BASE
    },
    Kind {
        name: "AWS::ElasticLoadBalancingV2::TargetGroup",
        properties: "Name* Port* Protocol* VpcId* TargetType* HealthCheckPath HealthCheckPort HealthCheckProtocol Tags[",
        attributes: "TargetGroupArn TargetGroupName",
        named_by: "Name",
        seconds: (15, 2, 2),
        create: |cx, job| {
            let name = job.name(cx, "Name", 32);
            lifecycle::create_target_group(cx, &name, &job.stamped())
        },
        update: |cx, job| cx.elb.target_group(job.id).map(|group| job.retag(&mut group.tags)),
        delete: |cx, job| cx.elb.delete_target_group(job.id),
        read: |cx, id, _| {
            Ok(json!({"TargetGroupArn": id, "TargetGroupName": cx.elb.target_group(id)?.name}))
        },
        ..BASE
    },
];

fn create(cx: &mut Cx, job: &Job, kind: &str, named_by: &str) -> Result<String> {
    let name = job.name(cx, named_by, 32);
    lifecycle::create(cx, kind, &name, &job.stamped())
}
