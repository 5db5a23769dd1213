//! The verbs and flags of `keelctl stack`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use keelctl_stack::Capability;

use super::args::Permissions;

#[derive(Debug, Subcommand)]
pub enum StackCommand {
    /// Create or update one stack, with the flags of `aws cloudformation deploy`
    Deploy(DeployArgs),
    /// List the region's stacks
    List,
    /// Print a stack's outputs
    Outputs {
        /// The stack
        name: String,
        /// Print only this output's value
        key: Option<String>,
    },
    /// Print the events of a stack's running or last operation
    Events {
        /// The stack
        name: String,
        /// Print the newest N events instead, of whatever operations
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Follow a stack's running operation to its end; exits 1 if that is a failure
    Watch {
        /// The stack
        name: String,
        /// How long to wait; the cloud carries on afterwards
        #[arg(long, default_value = "90m", value_parser = humantime::parse_duration, value_name = "DURATION")]
        timeout: Duration,
    },
    /// Say why a stack's last operation failed, and what to do next
    Explain {
        /// The stack
        name: String,
    },
    /// Show the resources that were changed outside CloudFormation
    Drift {
        /// The stack
        name: String,
        /// Exit with 2 if there are any
        #[arg(long)]
        detailed_exitcode: bool,
    },
    /// Bring a stack back from a failed update or rollback
    Recover {
        #[command(flatten)]
        stack: NamedArgs,
        /// Leave this resource as it is, though it then differs from the template
        #[arg(long, value_name = "LOGICAL_ID")]
        skip: Vec<String>,
    },
    /// Delete a stack
    Delete {
        #[command(flatten)]
        stack: NamedArgs,
        /// Keep this resource, on which an earlier delete failed
        #[arg(long, value_name = "LOGICAL_ID")]
        retain: Vec<String>,
        /// Only show what would be deleted
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Debug, Args)]
pub struct NamedArgs {
    /// The stack
    pub name: String,
    /// Act on it even though it is not ours
    #[arg(long)]
    pub adopt: bool,
    #[command(flatten)]
    pub permissions: Permissions,
}

#[derive(Debug, Args)]
pub struct DeployArgs {
    /// The stack
    #[arg(required_unless_present = "stack_name")]
    pub name: Option<String>,
    /// The stack, as the AWS CLI takes it
    #[arg(long, conflicts_with = "name", value_name = "NAME")]
    pub stack_name: Option<String>,
    /// The template, in JSON or YAML; it is sent as written
    #[arg(long, value_name = "FILE")]
    pub template_file: PathBuf,
    /// Key=Value, or file://PATH of a JSON file; one left out keeps the stack's value
    #[arg(long, num_args = 1.., value_name = "KEY=VALUE")]
    pub parameter_overrides: Vec<String>,
    /// Key=Value, or file://PATH; without this flag, the stack's tags stay
    #[arg(long, num_args = 0.., value_name = "KEY=VALUE")]
    pub tags: Option<Vec<String>>,
    /// CAPABILITY_IAM, CAPABILITY_NAMED_IAM or CAPABILITY_AUTO_EXPAND
    #[arg(long, num_args = 1.., value_parser = capability, value_delimiter = ',', value_name = "CAPABILITY")]
    pub capabilities: Vec<Capability>,
    /// The folder in the template bucket
    #[arg(long, value_name = "PREFIX")]
    pub s3_prefix: Option<String>,
    /// Show the plan and leave its change set, without executing it
    #[arg(long)]
    pub no_execute_changeset: bool,
    /// What keelctl always does; taken so that the AWS CLI's command lines work
    #[arg(long = "no-fail-on-empty-changeset", hide = true)]
    _no_fail_on_empty_changeset: bool,
    /// Take over a stack of this name that is not ours
    #[arg(long)]
    pub adopt: bool,
    #[command(flatten)]
    pub permissions: Permissions,
}

fn capability(text: &str) -> Result<Capability, &'static str> {
    serde_json::from_value(text.to_uppercase().into())
        .map_err(|_| "use CAPABILITY_IAM, CAPABILITY_NAMED_IAM or CAPABILITY_AUTO_EXPAND")
}
