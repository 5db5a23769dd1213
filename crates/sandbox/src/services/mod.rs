//! One module for each AWS service. To add one, write its `SERVICE` and list it here.

pub mod autoscaling;
pub mod cloudformation;
pub mod ec2;
pub mod eks;
pub mod elb;
pub mod iam;
pub mod inert;
pub mod item;
pub mod kms;
pub mod logs;
pub mod quotas;
pub mod s3;
pub mod secrets;
pub mod service;
pub mod ssm;
pub mod sts;

use self::service::Service;

pub static SERVICES: &[Service] = &[
    ec2::SERVICE,
    autoscaling::SERVICE,
    elb::SERVICE,
    eks::SERVICE,
    cloudformation::SERVICE,
    iam::SERVICE,
    kms::SERVICE,
    logs::SERVICE,
    quotas::SERVICE,
    s3::SERVICE,
    secrets::SERVICE,
    ssm::SERVICE,
    sts::SERVICE,
];
