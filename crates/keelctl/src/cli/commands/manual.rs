//! `completions` and `man`, both made from the definitions of the arguments.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::Error;
use crate::cli::args::Cli;
use crate::cli::view::Output;

pub fn completions(output: &Output, shell: Shell) -> Result<(), Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "keelctl", &mut script);
    output.document(&String::from_utf8_lossy(&script));
    Ok(())
}

pub fn man_pages(output: &Output, folder: &Path) -> Result<(), Error> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
        .map_err(|error| Error::new(format!("cannot write to {}: {error}", folder.display())))?;
    output.line(&format!("Wrote the man pages to {}.", folder.display()));
    Ok(())
}
