//! The shapes of AWS's names.

/// Whether `text` has the shape of a region. It becomes part of host names.
pub fn is_region(text: &str) -> bool {
    let parts: Vec<&str> = text.split('-').collect();
    let is_made_of = |part: &str, allowed: fn(&u8) -> bool| {
        !part.is_empty() && part.as_bytes().iter().all(allowed)
    };
    parts.split_last().is_some_and(|(number, words)| {
        words.len() >= 2
            && is_made_of(number, u8::is_ascii_digit)
            && words.iter().all(|w| is_made_of(w, u8::is_ascii_lowercase))
    })
}

/// Whether `text` has the shape of the ARN of an IAM `kind`, such as `policy`.
pub fn is_iam_arn(text: &str, kind: &str) -> bool {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || ":/+=,.@_-".contains(c));
    let parts: Vec<&str> = text.splitn(6, ':').collect();
    is_plain
        && matches!(parts[..], ["arn", _, "iam", "", _, resource] if resource.starts_with(&format!("{kind}/")))
}

/// Whether `text` has the shape of an IAM role's ARN.
pub fn is_role(text: &str) -> bool {
    is_iam_arn(text, "role")
}

/// The partitions beside the usual one: the prefix of their regions, their name, and their domain.
const PARTITIONS: [(&str, &str, &str); 7] = [
    ("cn-", "aws-cn", "amazonaws.com.cn"),
    ("us-gov-", "aws-us-gov", "amazonaws.com"),
    ("us-iso-", "aws-iso", "c2s.ic.gov"),
    ("us-isob-", "aws-iso-b", "sc2s.sgov.gov"),
    ("eu-isoe-", "aws-iso-e", "cloud.adc-e.uk"),
    ("us-isof-", "aws-iso-f", "csp.hci.ic.gov"),
    ("eusc-", "aws-eusc", "amazonaws.eu"),
];

/// The ARN partition of `region`.
pub fn partition(region: &str) -> &'static str {
    PARTITIONS.iter().find(|it| region.starts_with(it.0)).map_or("aws", |it| it.1)
}

/// The domain of AWS's hosts in `region`.
pub fn domain(region: &str) -> &'static str {
    PARTITIONS.iter().find(|it| region.starts_with(it.0)).map_or("amazonaws.com", |it| it.2)
}
