//! The one change to a VPC that goes around its stack.

use keelctl_aws::Aws;
use keelctl_aws::Service::Ec2;
use keelctl_plan::Failure;

/// Has these subnets give new instances public addresses.
pub async fn give_public_addresses(aws: &Aws, subnets: &[String]) -> Result<(), Failure> {
    for id in subnets {
        let on = aws_sdk_ec2::types::AttributeBooleanValue::builder().value(true).build();
        let request = aws.ec2().modify_subnet_attribute().subnet_id(id).map_public_ip_on_launch(on);
        aws.call(Ec2, "ModifySubnetAttribute", request.send()).await?;
    }
    Ok(())
}
