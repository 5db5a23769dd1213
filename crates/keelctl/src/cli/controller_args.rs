//! The flags of `keelctl controller`: the archived Flux controller's, and a few more.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser as Boolish;
use clap::{ArgAction, Args, ValueEnum};
use humantime::parse_duration;
use keelctl_controller::{Listen, RoleRule};

/// As in Go, a switch may be given a value, and the last of a repeated flag wins.
#[derive(Debug, Args)]
#[command(args_override_self = true)]
pub struct ControllerArgs {
    /// Print the CustomResourceDefinition, and exit
    #[arg(long)]
    pub print_crd: bool,
    /// The way to the cluster [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "PATH")]
    pub kubeconfig: Option<PathBuf>,
    /// The region of objects that name none [default: --region, or $AWS_REGION]
    #[arg(long, value_name = "REGION")]
    pub aws_region: Option<String>,
    /// Tags for all stacks
    #[arg(long, value_name = "KEY=VALUE,…", value_delimiter = ',', value_parser = pair)]
    pub stack_tags: Vec<(String, String)>,

    /// The other regions that objects may name; globs allowed
    #[arg(long, value_name = "REGION,…", value_delimiter = ',')]
    pub allowed_regions: Vec<String>,
    /// The roles that objects may name, in all namespaces or in one; globs allowed
    #[arg(long, value_name = "[NAMESPACE=]ARN,…", value_delimiter = ',')]
    pub allowed_roles: Vec<RoleRule>,
    /// Let the keelctl/adopt annotation take over a stack that no object owns
    #[arg(long, default_value_t = false, default_missing_value = "true", num_args = 0..=1, require_equals = true, action = ArgAction::Set, value_parser = Boolish::new(), hide_possible_values = true, value_name = "BOOL")]
    pub allow_adoption: bool,
    /// Keep objects to the sources and stack outputs of their own namespace
    #[arg(long, default_value_t = false, default_missing_value = "true", num_args = 0..=1, require_equals = true, action = ArgAction::Set, value_parser = Boolish::new(), hide_possible_values = true, value_name = "BOOL")]
    pub no_cross_namespace_refs: bool,
    /// If false, watch only $RUNTIME_NAMESPACE
    #[arg(long, default_value_t = true, default_missing_value = "true", num_args = 0..=1, require_equals = true, action = ArgAction::Set, value_parser = Boolish::new(), hide_possible_values = true, value_name = "BOOL")]
    pub watch_all_namespaces: bool,
    /// Take only the objects with these labels, as one shard
    #[arg(long, value_name = "SELECTOR")]
    pub watch_label_selector: Option<String>,

    /// How many changed objects are planned at once
    #[arg(long, default_value_t = 4, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub concurrent: u16,
    /// How often to look at a dependency that is not ready
    #[arg(long, default_value = "30s", value_parser = parse_duration, value_name = "DURATION")]
    pub requeue_dependency: Duration,
    /// How long plans under way may take after a signal
    #[arg(long, default_value = "600s", value_parser = parse_duration, value_name = "DURATION")]
    pub graceful_shutdown_timeout: Duration,
    /// How often an artifact's download is repeated
    #[arg(long, default_value_t = 9, value_name = "N")]
    pub http_retry: usize,
    /// The largest artifact, packed or unpacked
    #[arg(long, default_value_t = 256 << 20, value_name = "BYTES")]
    pub max_artifact_size: u64,

    /// Act only while holding the Lease
    #[arg(long, default_value_t = false, default_missing_value = "true", num_args = 0..=1, require_equals = true, action = ArgAction::Set, value_parser = Boolish::new(), hide_possible_values = true, value_name = "BOOL")]
    pub enable_leader_election: bool,
    /// Free the Lease on a signal, so that a standby need not wait
    #[arg(long, default_value_t = true, default_missing_value = "true", num_args = 0..=1, require_equals = true, action = ArgAction::Set, value_parser = Boolish::new(), hide_possible_values = true, value_name = "BOOL")]
    pub leader_election_release_on_cancel: bool,
    /// How long a standby waits for a silent leader
    #[arg(long, default_value = "35s", value_parser = parse_duration, value_name = "DURATION")]
    pub leader_election_lease_duration: Duration,
    /// How long a leader that cannot renew carries on
    #[arg(long, default_value = "30s", value_parser = parse_duration, value_name = "DURATION")]
    pub leader_election_renew_deadline: Duration,
    /// The pause between attempts on the Lease
    #[arg(long, default_value = "5s", value_parser = parse_duration, value_name = "DURATION")]
    pub leader_election_retry_period: Duration,

    /// Where /metrics is served; 0 is nowhere
    #[arg(long, default_value = ":8080", value_name = "ADDR")]
    pub metrics_addr: Listen,
    /// Where /healthz and /readyz are served; 0 is nowhere
    #[arg(long, default_value = ":9440", value_name = "ADDR")]
    pub health_addr: Listen,
    /// Flux's notification endpoint
    #[arg(long, value_name = "URL")]
    pub events_addr: Option<String>,
    /// The format of the log
    #[arg(long, value_enum, default_value_t = LogEncoding::Json, value_name = "FORMAT")]
    pub log_encoding: LogEncoding,
    /// How much is logged; debug adds each AWS call
    #[arg(long, default_value = "info", value_parser = ["trace", "debug", "info", "warn", "error"], value_name = "LEVEL")]
    pub log_level: String,
    /// No effect, as in Flux on any cluster with API priority and fairness
    #[arg(long = "kube-api-qps", value_name = "N")]
    _kube_api_qps: Option<f32>,
    /// No effect, as with --kube-api-qps
    #[arg(long = "kube-api-burst", value_name = "N")]
    _kube_api_burst: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum LogEncoding {
    Json,
    Console,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}
