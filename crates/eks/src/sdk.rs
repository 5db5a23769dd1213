//! Small helpers for reads through the AWS SDK.

use aws_sdk_ec2::types::Filter;
use keelctl_aws::AwsError;

/// A filter for one of EC2's listings.
pub fn filter(name: &str, values: impl IntoIterator<Item = impl Into<String>>) -> Filter {
    Filter::builder()
        .name(name)
        .set_values(Some(values.into_iter().map(Into::into).collect()))
        .build()
}

/// Makes a read only if it is `needed`, and otherwise gives an empty answer.
pub async fn read_if<T: Default>(
    needed: bool,
    read: impl Future<Output = Result<T, AwsError>>,
) -> Result<T, AwsError> {
    if needed { read.await } else { Ok(T::default()) }
}
