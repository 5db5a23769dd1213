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

/// The ARN partition of `region`.
pub fn partition(region: &str) -> &'static str {
    const PREFIXES: [(&str, &str); 7] = [
        ("cn-", "aws-cn"),
        ("us-gov-", "aws-us-gov"),
        ("us-iso-", "aws-iso"),
        ("us-isob-", "aws-iso-b"),
        ("eu-isoe-", "aws-iso-e"),
        ("us-isof-", "aws-iso-f"),
        ("eusc-", "aws-eusc"),
    ];
    PREFIXES.iter().find(|(prefix, _)| region.starts_with(prefix)).map_or("aws", |(_, name)| name)
}

/// The domain of AWS's hosts in `region`.
pub fn domain(region: &str) -> &'static str {
    match partition(region) {
        "aws-cn" => "amazonaws.com.cn",
        "aws-iso" => "c2s.ic.gov",
        "aws-iso-b" => "sc2s.sgov.gov",
        "aws-iso-e" => "cloud.adc-e.uk",
        "aws-iso-f" => "csp.hci.ic.gov",
        "aws-eusc" => "amazonaws.eu",
        _ => "amazonaws.com",
    }
}
