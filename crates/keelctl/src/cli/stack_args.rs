//! The verbs and flags of `keelctl stack`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};

use super::permissions::Permissions;

#[derive(Debug, Subcommand)]
pub enum StackCommand {
    /// Create or update one stack, with the flags of `aws cloudformation deploy`
    // The AWS CLI takes the start of a flag for the whole, and the last of two alike.
    #[command(infer_long_args = true, args_override_self = true)]
    Deploy(Box<DeployArgs>),
    /// List the region's stacks
    List,
    /// Print a stack's outputs
    Outputs {
        /// The stack
        name: String,
        /// Print only this output's value, even if it is built from a secret
        key: Option<String>,
    },
    /// Print the events of a stack's running or last operation
    Events {
        #[command(flatten)]
        stack: ReasonArgs,
        /// Print the newest N events instead, of whatever operations
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Follow a stack's running operation to its end; exits 1 if that is a failure
    Watch {
        #[command(flatten)]
        stack: ReasonArgs,
        /// How long to wait; the cloud carries on afterwards
        #[arg(long, default_value = "90m", value_parser = humantime::parse_duration, value_name = "DURATION")]
        timeout: Duration,
    },
    /// Say why a stack's last operation failed, and what to do next
    Explain(ReasonArgs),
    /// Show the resources that were changed outside CloudFormation
    Drift {
        /// The stack
        name: String,
        /// Exit with 2 if there are any
        #[arg(long)]
        detailed_exitcode: bool,
    },
    /// Write a manifest and the template for each stack, whoever deployed it
    Export(ExportArgs),
    /// Call off a stack's running update, and wait for its rollback
    Cancel(NamedArgs),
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
pub struct ExportArgs {
    /// The stacks
    #[arg(required_unless_present = "all", value_name = "NAME")]
    pub names: Vec<String>,
    /// Every stack of the region that is not part of another, or of a cluster
    #[arg(long, conflicts_with = "names")]
    pub all: bool,
    /// The folder to write to
    #[arg(long, value_name = "DIR")]
    pub out_dir: PathBuf,
}

#[derive(Debug, Args)]
pub struct ReasonArgs {
    /// The stack
    pub name: String,
    /// Also print the reasons of resources that are given a secret, which AWS may quote
    #[arg(long)]
    pub show_secrets: bool,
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
    /// The template, in JSON or YAML; the local paths in it are packaged
    #[arg(long, alias = "template", value_name = "FILE")]
    pub template_file: PathBuf,
    /// Key=Value, or file://PATH of JSON, YAML or such lines; one left out keeps the stack's value
    #[arg(long, num_args = 0.., value_name = "KEY=VALUE")]
    pub parameter_overrides: Vec<String>,
    /// Key=Value, or file://PATH; without this flag, the stack's tags stay
    #[arg(long, num_args = 0.., value_name = "KEY=VALUE")]
    pub tags: Option<Vec<String>>,
    /// CAPABILITY_IAM, CAPABILITY_NAMED_IAM or CAPABILITY_AUTO_EXPAND
    #[arg(long, num_args = 0.., value_name = "CAPABILITY")]
    pub capabilities: Vec<String>,
    /// The SNS topics for the stack's events; without this flag, the stack's topics stay
    #[arg(long, num_args = 0.., value_name = "ARN")]
    pub notification_arns: Option<Vec<String>>,
    /// The folder in the template bucket
    #[arg(long, value_name = "PREFIX")]
    pub s3_prefix: Option<String>,
    /// Put the template in the bucket, encrypted with this KMS key
    #[arg(long, value_name = "KEY")]
    pub kms_key_id: Option<String>,
    /// Put the template in the bucket, however small it is
    #[arg(long)]
    pub force_upload: bool,
    /// Show the plan and leave its change set, without executing it
    #[arg(long)]
    pub no_execute_changeset: bool,
    /// Keep what a failed operation made, and carry on from such a failure; refuses replacements
    #[arg(long, overrides_with = "no_disable_rollback")]
    pub disable_rollback: bool,
    /// Roll a failed operation back, which is the default
    #[arg(id = "no_disable_rollback", long = "no-disable-rollback")]
    _no_disable_rollback: bool,
    /// Exit with 1 if there is nothing to change
    #[arg(long, overrides_with = "no_fail_on_empty_changeset")]
    pub fail_on_empty_changeset: bool,
    /// Exit with 0 if there is nothing to change, which is the default
    #[arg(id = "no_fail_on_empty_changeset", long = "no-fail-on-empty-changeset")]
    _no_fail_on_empty_changeset: bool,
    /// The URL to call in place of AWS
    #[arg(long, conflicts_with = "sandbox", value_name = "URL")]
    pub endpoint_url: Option<String>,
    /// What keelctl always does; taken so that the AWS CLI's command lines work
    #[arg(long = "no-cli-pager", aliases = ["no-cli-auto-prompt", "no-paginate"], overrides_with = "_no_cli_pager", hide = true)]
    _no_cli_pager: bool,
    /// Take over a stack of this name that is not ours
    #[arg(long)]
    pub adopt: bool,
    #[command(flatten)]
    pub permissions: Permissions,
}
