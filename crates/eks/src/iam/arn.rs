//! Reading ARNs.

/// An ARN whose resource is `kind/name`, with perhaps a path between.
#[derive(Clone, Copy, Debug)]
pub struct Arn<'a> {
    pub partition: &'a str,
    pub service: &'a str,
    pub account: &'a str,
    pub kind: &'a str,
    rest: &'a str,
}

impl<'a> Arn<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let ["arn", partition, service, _, account, resource] =
            text.splitn(6, ':').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let (kind, rest) = resource.split_once('/').filter(|(_, rest)| !rest.is_empty())?;
        Some(Self { partition, service, account, kind, rest })
    }

    /// The user or role, as aws-auth knows it. A session's ARN gives its role's.
    pub fn without_path(&self) -> String {
        let (kind, name) = match self.kind {
            "assumed-role" => ("role", self.rest.split('/').next()),
            kind => (kind, self.rest.rsplit('/').next()),
        };
        format!("arn:{}:iam::{}:{kind}/{}", self.partition, self.account, name.unwrap_or_default())
    }
}

/// The form in which two ARNs of one user or role are equal.
pub fn principal(text: &str) -> String {
    Arn::parse(text).map_or_else(|| text.to_owned(), |arn| arn.without_path())
}

/// The name of a role, policy or profile, without its path.
pub fn name_in_arn(arn: &str) -> &str {
    arn.rsplit('/').next().unwrap_or(arn)
}
