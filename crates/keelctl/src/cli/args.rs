//! Commands and flags.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};

use super::controller_args::ControllerArgs;
use super::group_args::{DrainArgs, ScaleArgs};
use super::init_args::InitArgs;
use super::permissions::Permissions;
use super::source_args::{Files, Limits};
use super::stack_args::StackCommand;
use crate::{Amount, PlanOptions};

const EXIT_CODES: &str = "\
Exit codes:
  0    done
  1    error
  2    changes pending, or not healthy (--detailed-exitcode)
  3    refused by a safety rule, or not confirmed
  4    timed out, while the cloud carries on
  5    applied, but a check could not be made
  130  interrupted";

/// Plan and apply for Kubernetes clusters and the cloud resources under them
#[derive(Debug, Parser)]
#[command(name = "keelctl", version, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The format of results
    #[arg(short, long, global = true, value_enum, default_value_t = Format::Text, value_name = "FORMAT")]
    pub output: Format,
    /// The AWS region, where the files name none
    #[arg(short, long, global = true, value_parser = region)]
    pub region: Option<String>,
    /// A profile of the shared AWS configuration
    #[arg(short, long, global = true, conflicts_with = "sandbox")]
    pub profile: Option<String>,
    /// The IAM role that CloudFormation uses
    #[arg(long, visible_alias = "role-arn", global = true, value_name = "ARN")]
    pub cfn_role_arn: Option<String>,
    /// The S3 bucket for local code and templates, and large templates [default: keelctl's own]
    #[arg(long, visible_alias = "s3-bucket", global = true, value_name = "BUCKET")]
    pub template_bucket: Option<String>,
    /// Where the templatePath of a document with a sourceRef starts [default: its git root]
    #[arg(long, global = true, value_name = "DIR")]
    pub source_root: Option<PathBuf>,
    /// Where each Cluster has its OpenTofu folder [default: ~/.local/state/keelctl/clusters]
    #[arg(long, global = true, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
    /// Use the built-in stand-in for AWS; no real credential or endpoint is touched
    #[arg(long, global = true)]
    pub sandbox: bool,
    /// How long things take in the sandbox; 1 is AWS's pace [default: 0.01]
    #[arg(long, global = true, value_name = "X")]
    pub time_scale: Option<f64>,
    /// Log each AWS call
    #[arg(short, long, global = true, visible_alias = "debug")]
    pub verbose: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Markdown,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Write a project that applies as it stands: a network, dev and prod, and what a cluster needs
    Init(InitArgs),
    /// Show what apply would change
    Plan(PlanArgs),
    /// Make the cloud what the files say
    Apply(ApplyArgs),
    /// Delete what the files describe
    Destroy(DestroyArgs),
    /// Set the size of a node group, whatever the autoscaler did
    Scale(ScaleArgs),
    /// Evict the pods of a node group and leave its nodes cordoned, or undo that
    Drain(DrainArgs),
    /// Print a plan that `plan --out` saved
    Show {
        /// The saved plan
        plan: PathBuf,
    },
    /// Show health and versions; without -f, of the region's clusters
    Status(StatusArgs),
    /// Check the files, offline
    Validate(Files),
    /// Write the templates, values and objects that apply would send; only reads
    Render(RenderArgs),
    /// Print a ClusterConfig for a live cluster; exits 1 if applying it would change the cluster
    Export(ExportArgs),
    /// Add a cluster to your kubeconfig
    Kubeconfig(KubeconfigArgs),
    /// Print a token for a cluster's Kubernetes API, as kubectl asks for it
    Token(OneCluster),
    /// Print JSON Schema of the files, for editors
    Schema,
    /// One CloudFormation stack by name, with no manifest
    #[command(subcommand)]
    Stack(StackCommand),
    /// Deploy the CloudFormationStack objects of a cluster, from Flux sources
    Controller(Box<ControllerArgs>),
    /// The built-in stand-in for AWS
    #[command(subcommand)]
    Sandbox(SandboxCommand),
    /// Print the completions for a shell
    Completions {
        /// The shell that is to read them
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    Man {
        /// The folder to write to, such as ~/.local/share/man/man1
        #[arg(long, value_name = "DIR")]
        out_dir: PathBuf,
    },
}

/// What a plan may take in beyond the files.
#[derive(Clone, Copy, Debug, Default, Args)]
pub struct Reach {
    /// Remove what is missing from the lists that the files have
    #[arg(long)]
    pub prune: bool,
    /// Take over same-named things that are not ours
    #[arg(long)]
    pub adopt: bool,
    /// Put back the resources of your stacks that were changed outside CloudFormation
    #[arg(long)]
    pub repair_drift: bool,
    /// Move nodes to the newest image of their family
    #[arg(long, help_heading = "Nodes")]
    pub update_ami: bool,
    /// Extra nodes, or a percentage, while a self-managed group rolls [default: 1]
    #[arg(long, value_name = "N", help_heading = "Nodes")]
    pub max_surge: Option<Amount>,
    /// Unavailable nodes, or a percentage, meanwhile [default: its updateConfig, or 0]
    #[arg(long, value_name = "N", help_heading = "Nodes")]
    pub max_unavailable: Option<Amount>,
    /// How long one node's drain may take [default: 15m]
    #[arg(long, value_parser = humantime::parse_duration, value_name = "DURATION", help_heading = "Nodes")]
    pub drain_timeout: Option<Duration>,
    /// How long a new node may take to become Ready [default: 15m]
    #[arg(long, value_parser = humantime::parse_duration, value_name = "DURATION", help_heading = "Nodes")]
    pub node_timeout: Option<Duration>,
    /// How many groups of one cluster may have their nodes replaced at once [default: 1]
    #[arg(long, value_name = "N", help_heading = "Nodes")]
    pub max_parallel_groups: Option<NonZeroUsize>,
}

impl Reach {
    pub fn options(self) -> PlanOptions {
        PlanOptions {
            prune: self.prune,
            adopt: self.adopt,
            repair_drift: self.repair_drift,
            update_ami: self.update_ami,
            max_surge: self.max_surge,
            max_unavailable: self.max_unavailable,
            drain_timeout: self.drain_timeout,
            node_timeout: self.node_timeout,
            max_parallel_groups: self.max_parallel_groups,
            ..PlanOptions::default()
        }
    }
}

#[derive(Debug, Args)]
pub struct PlanArgs {
    #[command(flatten)]
    pub files: Files,
    #[command(flatten)]
    pub limits: Limits,
    #[command(flatten)]
    pub reach: Reach,
    /// Exit with 2 if there are changes
    #[arg(long)]
    pub detailed_exitcode: bool,
    /// Make no change set; the plan marks what it then cannot know
    #[arg(long)]
    pub read_only: bool,
    /// Also report resources that were changed outside CloudFormation
    #[arg(long)]
    pub drift: bool,
    /// Save the plan, for `apply --plan`
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct ApplyArgs {
    #[command(flatten)]
    pub files: Files,
    #[command(flatten)]
    pub limits: Limits,
    /// Run a plan that `plan --out` saved, unless it is stale; -f or --project says where its files are now
    #[arg(long, value_name = "FILE", conflicts_with_all = ["Reach", "Limits", "envs", "all_envs"])]
    pub plan: Option<PathBuf>,
    #[command(flatten)]
    pub reach: Reach,
    #[command(flatten)]
    pub permissions: Permissions,
}

#[derive(Debug, Args)]
pub struct DestroyArgs {
    #[command(flatten)]
    pub files: Files,
    #[command(flatten)]
    pub limits: Limits,
    /// Only show what would be deleted
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub permissions: Permissions,
}

#[derive(Debug, Args)]
pub struct StatusArgs {
    #[command(flatten)]
    pub files: Files,
    /// Exit with 2 if something is not healthy or, in a project, has changes pending
    #[arg(long)]
    pub detailed_exitcode: bool,
}

#[derive(Debug, Args)]
pub struct RenderArgs {
    #[command(flatten)]
    pub files: Files,
    /// The folder to write to: one file for each stack, under its environment and region
    #[arg(long, value_name = "DIR")]
    pub out_dir: PathBuf,
}

#[derive(Debug, Args)]
pub struct ExportArgs {
    /// The name of an EKS cluster, whoever made it
    pub cluster: String,
}

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("which").required(true)))]
pub struct OneCluster {
    /// The cluster's name
    #[arg(group = "which")]
    pub cluster: Option<String>,
    /// Files that describe one cluster
    #[arg(short = 'f', long = "file", value_name = "PATH", num_args = 1.., group = "which")]
    pub paths: Vec<PathBuf>,
}

#[derive(Debug, Args)]
pub struct KubeconfigArgs {
    #[command(flatten)]
    pub which: OneCluster,
    /// The file to merge into; - prints a kubeconfig instead [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "PATH")]
    pub kubeconfig: Option<PathBuf>,
    /// Leave the current context as it is
    #[arg(long)]
    pub keep_context: bool,
}

#[derive(Debug, Subcommand)]
pub enum SandboxCommand {
    /// Serve a new, empty sandbox until interrupted; prints its URL
    Serve {
        /// A loopback address; port 0 picks a free one
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4566")]
        listen: SocketAddr,
        /// Run a real etcd, kube-apiserver, kube-controller-manager and kube-scheduler, from PATH, for each cluster
        #[arg(long)]
        kubernetes: bool,
    },
}

fn region(text: &str) -> Result<String, &'static str> {
    keelctl_aws::is_region(text).then(|| text.to_owned()).ok_or("a region looks like us-west-2")
}
