//! The flags that say which documents a command is about.

use std::path::PathBuf;

use clap::Args;
use keelctl_session::{Inputs, is_account};

#[derive(Debug, Args)]
pub struct Files {
    /// Files or folders to read; - is stdin
    #[arg(short = 'f', long = "file", value_name = "PATH", num_args = 1..)]
    #[arg(conflicts_with_all = ["envs", "all_envs", "project"])]
    pub paths: Vec<PathBuf>,
    /// Environments of the project, in place of -f
    #[arg(long = "env", value_name = "NAME", num_args = 1.., value_delimiter = ',', help_heading = "Environments")]
    pub envs: Vec<String>,
    /// Every environment of the project
    #[arg(long, conflicts_with = "envs", help_heading = "Environments")]
    pub all_envs: bool,
    /// The project's file [default: keelctl.yaml]
    #[arg(long, value_name = "FILE", help_heading = "Environments")]
    pub project: Option<PathBuf>,
    /// Partial documents to lay over the others
    #[arg(long, value_name = "FILE", help_heading = "Environments")]
    overlay: Vec<PathBuf>,
    /// A YAML or JSON map of values for ${var.NAME}
    #[arg(long, value_name = "FILE", help_heading = "Environments")]
    var_file: Vec<PathBuf>,
    /// A value for ${var.NAME}, which wins over any file's
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable, help_heading = "Environments")]
    var: Vec<(String, String)>,
    /// Refuse credentials of any other AWS account
    #[arg(long, value_name = "ID", value_parser = account, help_heading = "Environments")]
    pub account: Option<String>,
}

impl Files {
    pub fn inputs(&self) -> Inputs {
        Inputs {
            overlays: self.overlay.clone(),
            var_files: self.var_file.clone(),
            vars: self.var.clone(),
        }
    }

    /// Whether the flags ask for a project.
    pub fn names_project(&self) -> bool {
        self.all_envs || !self.envs.is_empty() || self.project.is_some()
    }
}

/// The part of the files that a run is limited to.
#[derive(Debug, Default, Args)]
pub struct Limits {
    /// Only these addresses, and what they need; globs allowed
    #[arg(long, value_name = "ADDRESS", num_args = 1..)]
    pub target: Vec<String>,
    /// Not these addresses, nor what needs them; globs allowed
    #[arg(long, value_name = "ADDRESS", num_args = 1..)]
    pub exclude: Vec<String>,
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => Err("write it as NAME=VALUE"),
    }
}

fn account(text: &str) -> Result<String, &'static str> {
    is_account(text).then(|| text.to_owned()).ok_or("an account's number has twelve digits")
}
