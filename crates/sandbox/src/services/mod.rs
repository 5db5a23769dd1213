//! One module for each AWS service. To add one, write its `SERVICE` and list it here.

pub mod autoscaling;
pub mod cloudformation;
pub mod ec2;
pub mod eks;
pub mod elb;
pub mod iam;
pub mod inert;
pub mod logs;
pub mod s3;
pub mod ssm;
mod sts;

use serde_json::Value;

use crate::error::Result;
use crate::wire::Protocol;
use crate::world::Cx;

pub static SERVICES: &[Service] = &[
    ec2::SERVICE,
    autoscaling::SERVICE,
    elb::SERVICE,
    eks::SERVICE,
    cloudformation::SERVICE,
    iam::SERVICE,
    logs::SERVICE,
    s3::SERVICE,
    ssm::SERVICE,
    sts::SERVICE,
];

pub struct Service {
    /// Its name in a signature's scope.
    pub name: &'static str,
    pub protocol: Protocol,
    /// Runs an action on its input.
    pub handle: fn(&mut Cx, &str, &Value) -> Result<Value>,
    /// Does whatever is due now, and says whether there was anything.
    pub tick: fn(&mut Cx) -> bool,
    pub inventory: fn(&Cx) -> Vec<Item>,
}

/// A thing that exists, under CloudFormation's names for its type and properties.
pub struct Item {
    pub kind: String,
    pub id: String,
    pub properties: Value,
}

impl Item {
    pub fn new(kind: &str, id: &str, properties: Value) -> Item {
        Item { kind: kind.to_owned(), id: id.to_owned(), properties }
    }
}
