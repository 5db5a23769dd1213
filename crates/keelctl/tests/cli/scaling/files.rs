//! What a file names is looked up in AWS, and what is missing is said before any write.

use serde_json::json;

use super::{Account, document};

#[test]
fn what_the_file_names_must_exist_once_and_in_one_vpc() {
    let account = Account::new();
    account.new_version(json!({"InstanceType": null}));
    account.set(json!({
        "subnets": [account.subnets[0], "subnet-0dead", account.far_subnet],
        "loadBalancers": [{"name": "gone"}, {"nameTag": "twin"}, {"nameTag": "nobody"}],
        "targetGroupARNs": [format!("{}0", account.target_groups[0])],
    }));
    account.append(
        "it.yaml",
        &document(
            "other",
            &account.spec(json!({"launchTemplate": {"name": "workers", "version": 7}})),
        ),
    );
    account.append(
        "it.yaml",
        &document("third", &account.spec(json!({"launchTemplate": {"name": "idlers"}}))),
    );
    let ran = account.without_writes(|| account.apply().exits(1));
    [
        "there is no subnet subnet-0dead",
        &format!("subnet {} is in vpc-", account.far_subnet),
        "no classic load balancer has the name gone",
        "several classic load balancers have the tag Name=twin: lb0, lb1",
        "no classic load balancer has the tag Name=nobody",
        "there is no such target group",
        "version 2 of launch template workers has no instance type",
        "there is no launch template workers with a version 7",
        "there is no launch template idlers",
    ]
    .into_iter()
    .fold(ran, |ran, message| ran.says(message));
}
