//! The controllers that give Services and Ingresses load balancers, with the tags that they set.

use serde_json::{Value, json};

use super::state::{Balancers, Made};
use super::store::Store;
use crate::error::Result;
use crate::fields::{Fields, Tags};
use crate::services::ec2::security;
use crate::services::eks::state::Cluster;
use crate::services::elb::lifecycle;
use crate::services::elb::state::CLASSIC;
use crate::world::Cx;

const TYPE: &str = "service.beta.kubernetes.io/aws-load-balancer-type";

/// The kind of load balancer that an object asks for, and the tags for it.
fn wish(cluster: &str, object: &Value, is_ingress: bool) -> Option<(&'static str, Tags)> {
    let (metadata, spec) = (&object["metadata"], &object["spec"]);
    let subject = format!("{}/{}", metadata.text("namespace")?, metadata.text("name")?);
    let in_tree = [
        (format!("kubernetes.io/cluster/{cluster}"), "owned"),
        ("kubernetes.io/service-name".to_owned(), &subject),
    ];
    let controlled = |kind| {
        [("elbv2.k8s.aws/cluster".to_owned(), cluster), (format!("{kind}.k8s.aws/stack"), &subject)]
    };
    let (kind, tags) = match (is_ingress, metadata["annotations"][TYPE].as_str()) {
        (true, _) if spec["ingressClassName"] == "alb" => ("application", controlled("ingress")),
        _ if spec["type"] != "LoadBalancer" => return None,
        (_, Some("external")) => ("network", controlled("service")),
        (_, Some("nlb")) => ("network", in_tree),
        _ => (CLASSIC, in_tree),
    };
    Some((kind, tags.into_iter().map(|(key, value)| (key, value.to_owned())).collect()))
}

impl Balancers {
    pub fn reconcile(&mut self, cx: &mut Cx, cluster: &Cluster, store: &Store) {
        let (mut earlier, nodes) = (std::mem::take(&mut self.0), store.all("nodes").count());
        let services = store.all("services").map(|it| (it, false));
        for (object, is_ingress) in services.chain(store.all("ingresses").map(|it| (it, true))) {
            let Some((kind, tags)) = wish(&cluster.name, object, is_ingress) else { continue };
            let uid = object["metadata"].text_or("uid", "");
            let mut made =
                earlier.remove(&uid).unwrap_or(Made { nodes: usize::MAX, ..Made::default() });
            if std::mem::replace(&mut made.nodes, nodes) != nodes
                && !cx.elb.balancers.contains_key(&made.balancer)
            {
                let name: String = format!("a{}", uid.replace('-', "")).chars().take(32).collect();
                made.ensure(cx, cluster, (kind, &name), &tags).ok();
            }
            self.0.insert(uid, made);
        }
        // A security group can go only once its load balancer's interfaces have.
        earlier.retain(|_, made| made.remove(cx).is_err());
        self.0.append(&mut earlier);
    }
}

impl Made {
    fn ensure(
        &mut self,
        cx: &mut Cx,
        cluster: &Cluster,
        (kind, name): (&str, &str),
        tags: &Tags,
    ) -> Result<()> {
        if kind != "network"
            && self.security_group.as_ref().is_none_or(|id| cx.ec2.groups.get(id).is_err())
        {
            let mut tags = tags.clone();
            tags.remove("kubernetes.io/service-name");
            let prefix = if kind == CLASSIC { "k8s-elb" } else { "k8s" };
            let id = security::create_group(
                cx,
                &cluster.vpc_id,
                &format!("{prefix}-{name}"),
                "For a load balancer",
                tags,
            )?;
            let rule = json!({"IpProtocol": "-1", "SourceSecurityGroupId": id});
            security::authorize(cx, &cluster.security_group_id, &rule, false, true)?;
            self.security_group = Some(id);
        }
        let input = json!({
            "Subnets": cluster.config.subnet_ids, "SecurityGroups": self.security_group.as_slice(),
            "VpcId": cluster.vpc_id, "Tags": tags,
        });
        self.balancer = lifecycle::create(cx, kind, name, &input)?;
        if kind != CLASSIC {
            if self.target_group.as_ref().is_none_or(|arn| !cx.elb.target_groups.contains_key(arn))
            {
                self.target_group = Some(lifecycle::create_target_group(cx, name, &input)?);
            }
            let actions = json!([{"TargetGroupArn": self.target_group}]);
            lifecycle::create_listener(
                cx,
                &json!({"LoadBalancerArn": self.balancer, "DefaultActions": actions}),
            )?;
        }
        Ok(())
    }

    fn remove(&self, cx: &mut Cx) -> Result<()> {
        lifecycle::delete(cx, &self.balancer)?;
        self.target_group.iter().try_for_each(|arn| cx.elb.delete_target_group(arn))?;
        let Some(id) = self.security_group.as_deref().filter(|id| cx.ec2.groups.get(id).is_ok())
        else {
            return Ok(());
        };
        cx.ec2.rules.remove_if(|rule| rule.inline && rule.traffic.peer_group() == Some(id));
        cx.ec2.delete_group(id)
    }
}
