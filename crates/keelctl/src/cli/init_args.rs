//! The flags of `init`.

use std::path::PathBuf;

use clap::Args;

/// With `-prod`, it has to fit into the names of Karpenter's roles.
const LONGEST_NAME: usize = 30;

#[derive(Debug, Args)]
pub struct InitArgs {
    /// The folder to write into, which is made if it is missing
    #[arg(value_name = "DIR", default_value = ".")]
    pub folder: PathBuf,
    /// The project's name; its clusters are NAME-dev and NAME-prod [default: the folder's]
    #[arg(long, value_parser = name)]
    pub name: Option<String>,
    /// The number of dev's account, or the ARN of a role to assume there [default: that of the credentials]
    #[arg(long, value_parser = account, value_name = "ACCOUNT")]
    pub dev_account: Option<Account>,
    /// The account of prod, in the same form as for dev
    #[arg(long, value_parser = account, value_name = "ACCOUNT")]
    pub prod_account: Option<Account>,
    /// Ask nothing, and take the default of each flag that is left out
    #[arg(short, long)]
    pub yes: bool,
}

/// The default is whichever account the credentials are of.
#[derive(Clone, Debug, Default)]
pub struct Account {
    pub number: Option<String>,
    pub role: Option<String>,
}

pub fn name(text: &str) -> Result<String, String> {
    let is_valid = text.len() <= LONGEST_NAME
        && text.starts_with(|c: char| c.is_ascii_lowercase())
        && !text.ends_with('-')
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    let rule = || {
        format!(
            "a name has up to {LONGEST_NAME} lower-case letters, digits and dashes, and starts with a letter"
        )
    };
    is_valid.then(|| text.to_owned()).ok_or_else(rule)
}

pub fn account(text: &str) -> Result<Account, String> {
    let is_number = |it: &str| it.len() == 12 && it.bytes().all(|b| b.is_ascii_digit());
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || ":/+=,.@_-".contains(c));
    match text.split(':').collect::<Vec<_>>()[..] {
        [number] if is_number(number) => {
            Ok(Account { number: Some(number.to_owned()), role: None })
        }
        ["arn", _, "iam", "", number, role]
            if is_plain && is_number(number) && role.starts_with("role/") =>
        {
            Ok(Account { number: Some(number.to_owned()), role: Some(text.to_owned()) })
        }
        _ => Err("give an account's 12 digits, or a role's ARN".to_owned()),
    }
}
