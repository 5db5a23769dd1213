//! Reading and comparing address ranges.

use ipnet::{IpNet, Ipv4Net};
use serde_json::Value;

use crate::error::{ApiError, Result};
use crate::fields::Fields;

pub fn parse_cidr(text: &str) -> Result<IpNet> {
    let message = || {
        format!(
            "Value ({text}) for parameter cidrBlock is invalid. This is not a valid CIDR block."
        )
    };
    text.parse()
        .map(|net: IpNet| net.trunc())
        .map_err(|_| ApiError::new("InvalidParameterValue", message()))
}

pub fn ipv4_range(input: &Value, code: &'static str) -> Result<Ipv4Net> {
    let text = input.need("CidrBlock")?;
    match parse_cidr(&text)? {
        IpNet::V4(net) if (16..=28).contains(&net.prefix_len()) => Ok(net),
        _ => Err(ApiError::new(code, format!("The CIDR '{text}' is invalid."))),
    }
}

pub fn overlap(a: IpNet, b: IpNet) -> bool {
    a.contains(&b) || b.contains(&a)
}
