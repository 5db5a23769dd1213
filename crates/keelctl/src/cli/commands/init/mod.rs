//! `init`: a project that applies as it stands.

mod answers;
mod files;

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use keelctl_plan::{Failure, listed, shell_word};
use serde_json::json;

use self::answers::Answers;
use crate::Error;
use crate::cli::args::Global;
use crate::cli::init_args::InitArgs;
use crate::cli::view::Output;

pub fn init(global: &Global, output: &Output, args: &InitArgs) -> Result<(), Error> {
    let folder = &args.folder;
    let taken = files::paths().map(|it| folder.join(it)).filter(|it| it.symlink_metadata().is_ok());
    let taken = listed(taken.map(|it| it.display().to_string()));
    if !taken.is_empty() {
        let failure = Failure::refused(format!("nothing is written, since these exist: {taken}"));
        return Err(failure.hint("Give another folder, or move them away.").into());
    }
    let answers = Answers::gather(args, global.region.as_deref(), output)?;
    let mut written = Vec::new();
    for (path, text) in files::render(&answers) {
        let path = folder.join(path);
        if let Err(error) = write_new(&path, &text) {
            // Half a project would keep the next try from starting.
            written.iter().for_each(|it| drop(fs::remove_file(it)));
            return Err(Error::new(format!("cannot write {}: {error}", path.display())));
        }
        written.push(path);
    }
    let names: Vec<_> =
        written.iter().map(|it| it.strip_prefix(".").unwrap_or(it).display().to_string()).collect();
    names.iter().for_each(|name| output.line(name));
    let enter = match folder == Path::new(".") {
        true => String::new(),
        false => format!("  cd {}\n", shell_word(&folder.to_string_lossy())),
    };
    output.say(&format!(
        "\nNext, with AWS credentials and `helm`:\n{enter}  keelctl plan --env dev\n  keelctl apply --env dev\n\
         The top of {} says what the workflow needs.",
        files::WORKFLOW
    ));
    output.result("", json!({"files": names}));
    Ok(())
}

fn write_new(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    OpenOptions::new().write(true).create_new(true).open(path)?.write_all(text.as_bytes())
}
