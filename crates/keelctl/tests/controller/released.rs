//! An object that keelctl 0.1.0 made Ready, with the stack that it deployed.

use serde_json::{Value, json};

use crate::rig::{Rig, STACKS};
use crate::support::eventually;

const OBJECT: &str = include_str!("../fixtures/released/controller/object.json");
const STACK: &str = include_str!("../fixtures/released/controller/stack.json");

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn a_released_object_stays_ready_with_no_write() {
    let [object, stack] = [OBJECT, STACK].map(|text| serde_json::from_str::<Value>(text).unwrap());
    let rig = Rig::new("released", stack["TemplateBody"].as_str().unwrap());
    let fields = stack.as_object().unwrap().iter();
    let fields: Vec<_> = fields.map(|(key, it)| (key.as_str(), it.as_str().unwrap())).collect();
    rig.cloud.query("cloudformation", "CreateStack", &fields);
    rig.cloud.until_stack_is("shop", "CREATE_COMPLETE");
    rig.call("POST", STACKS, "released/?fieldValidation=Strict", object.clone());
    let status = json!({"status": object["status"]});
    let stored = rig.call("PATCH", STACKS, "released/shop/status?fieldValidation=Strict", status);

    rig.cloud.without_writes(|| {
        let _controller = rig.controller("--stack-tags=env=prod");
        eventually("three checks", || (rig.accepted("DescribeStacks").len() >= 4).then_some(()));
    });
    assert_eq!(rig.get(STACKS, "shop"), stored);
    assert_eq!(rig.flux.record().events, [Value::Null; 0]);
}
