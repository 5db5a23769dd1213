//! keelctl makes a cluster, and eksctl works on it as on one of its own.

use super::{Eksctl, has_empty_plan};
use crate::clusters::{WEB, group, group_names, live};

#[test]
#[ignore = "needs eksctl"]
fn eksctl_lists_scales_and_deletes_all_that_keelctl_made() {
    let eksctl = Eksctl::find();
    let cloud = live(&format!("{WEB}\
nodeGroups: [{{name: own, minSize: 1, maxSize: 3}}]
fargateProfiles: [{{name: jobs, selectors: [{{namespace: jobs}}]}}]
addons: [{{name: eks-pod-identity-agent}}, {{name: aws-ebs-csi-driver}}]
accessConfig: {{accessEntries: [{{principalARN: 'arn:aws:iam::111122223333:role/viewer', kubernetesGroups: [viewers]}}]}}
iam:
  withOIDC: true
  serviceAccounts: [{{metadata: {{name: dns}}, wellKnownPolicies: {{externalDNS: true}}}}]
  podIdentityAssociations: [{{namespace: web, serviceAccountName: app, wellKnownPolicies: {{certManager: true}}}}]
"));
    assert_eq!(eksctl.lists(&cloud, "iamserviceaccounts", "/metadata/name"), ["dns"]);
    assert_eq!(eksctl.lists(&cloud, "podidentityassociation", "/ServiceAccountName"), ["app"]);
    assert_eq!(eksctl.lists(&cloud, "fargateprofiles", "/name"), ["jobs"]);
    assert!(eksctl.lists(&cloud, "addons", "/Name").contains(&"aws-ebs-csi-driver".to_owned()));
    eksctl.lists_and_scales(&cloud, &["own", "web"]);
    eksctl.deletes(&cloud);
    cloud.is_empty();
}

#[test]
#[ignore = "needs eksctl"]
fn eksctl_adds_upgrades_and_deletes_groups_beside_a_successor() {
    let eksctl = Eksctl::find();
    let cloud = live(&format!("  version: '1.34'\nnodeGroups: [{{name: own}}]\n{WEB}"));
    cloud.edit("it.yaml", "m5.large", "m6i.large");
    cloud.converges();
    let successor = group_names(&cloud).remove(0);

    cloud.edit("it.yaml", "{name: own}", "{name: own}, {name: late, privateNetworking: true}");
    eksctl.run(&cloud, "create nodegroup -f it.yaml --include late --timeout 6m").ok();
    has_empty_plan(&cloud);
    eksctl.run(&cloud, "delete nodegroup --cluster shop --name own --wait").ok();
    cloud.edit("it.yaml", "{name: own}, ", "");
    has_empty_plan(&cloud);

    cloud.edit("it.yaml", "  version: '1.34'\n", "");
    eksctl.run(&cloud, "upgrade cluster --name shop --version 1.35 --approve").ok();
    eksctl
        .run(
            &cloud,
            &format!(
                "upgrade nodegroup --cluster shop --name {successor} --kubernetes-version 1.35"
            ),
        )
        .ok();
    assert_eq!(group(&cloud, &successor)["Version"], "1.35");
    has_empty_plan(&cloud);
    assert_eq!(eksctl.lists(&cloud, "nodegroups", "/Name"), ["late", &successor]);
    eksctl.deletes(&cloud);
    cloud.is_empty();
}
