//! EKS's usual refusals.

use crate::error::ApiError;

pub fn not_found(message: String) -> ApiError {
    ApiError::new("ResourceNotFoundException", message).status(404)
}

/// EKS passes on what EC2 refuses, under a code of its own.
pub fn from_ec2(error: ApiError) -> ApiError {
    ApiError::new("InvalidParameterException", error.message)
}

/// Returns an `InvalidParameterException`.
macro_rules! bad_parameter {
    ($($message:tt)+) => { $crate::error::refuse!("InvalidParameterException", $($message)+) };
}
pub(crate) use bad_parameter;
