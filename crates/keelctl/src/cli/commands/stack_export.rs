//! `keelctl stack export`.

use std::fs;
use std::path::{Path, PathBuf};

use futures::future::try_join_all;
use keelctl_plan::{Failure, count, listed, shell_word};
use keelctl_stack::{Exported, Stacks, TakenSecrets, unexportable};
use serde_json::json;

use crate::Error;
use crate::cli::args::Global;
use crate::cli::context::Context;
use crate::cli::stack_args::ExportArgs;

/// The flags that the next command needs to reach the same account.
fn account_flags(global: &Global) -> String {
    match &global.profile {
        Some(profile) => format!(" --profile {}", shell_word(profile)),
        None if global.sandbox => " --sandbox".to_owned(),
        None => String::new(),
    }
}

pub async fn export(
    stacks: &Stacks,
    context: &Context<'_>,
    args: &ExportArgs,
) -> Result<(), Error> {
    let output = context.output;
    let mut names = args.names.clone();
    for live in if args.all { stacks.list().await? } else { Vec::new() } {
        match unexportable(&live) {
            None => names.push(live.name),
            // It comes with the stack around it.
            Some(_) if live.is_nested => {}
            Some(why) => output.warn(&format!("stack {} is left out: {why}", live.name)),
        }
    }
    names.sort();
    names.dedup();
    let taken = &TakenSecrets::default();
    let reads: Vec<_> = names.iter().map(|name| read(stacks, name, taken)).collect();
    let all = try_join_all(reads).await?;

    let files = all.iter().flat_map(|it| &it.files);
    let files: Vec<_> = files.map(|(path, text)| (args.out_dir.join(path), text)).collect();
    let is_other =
        |(path, text): &&(PathBuf, &String)| fs::read(path).is_ok_and(|it| it != text.as_bytes());
    let others = listed(files.iter().filter(is_other).map(|(path, _)| path.display()));
    if !others.is_empty() {
        let failure =
            Failure::new(format!("nothing is written, since that would overwrite {others}"));
        return Err(failure.hint("Give another --out-dir, or remove those files.").into());
    }
    for (path, text) in &files {
        write(path, text)
            .map_err(|error| Error::new(format!("cannot write {}: {error}", path.display())))?;
    }
    all.iter().flat_map(|it| &it.warnings).for_each(|warning| output.warn(warning));
    let (folder, paths) =
        (args.out_dir.display(), Vec::from_iter(files.iter().map(|it| it.0.to_string_lossy())));
    let text = match names.len() {
        0 => "There is no stack to export.\n".to_owned(),
        number => format!(
            "Wrote {} to {folder}. Next: keelctl apply -f {} --adopt{}\n",
            count(number, "stack"),
            shell_word(&folder.to_string()),
            account_flags(context.global)
        ),
    };
    output.result(&text, json!({"stacks": names, "files": paths}));
    let mut failures: Vec<_> = all.into_iter().filter_map(|it| it.failure).collect();
    let last = failures.pop();
    failures
        .iter()
        .for_each(|it| output.warn(&format!("{it}. {}", it.hint.as_deref().unwrap_or_default())));
    last.map_or(Ok(()), |failure| Err(failure.into()))
}

async fn read(stacks: &Stacks, name: &str, taken: &TakenSecrets) -> Result<Exported, Failure> {
    let live = stacks.require(name).await?;
    match unexportable(&live) {
        Some(why) => Err(Failure::new(format!("stack {name} cannot be exported: {why}"))),
        None => stacks.export_stack(&live, taken).await,
    }
}

fn write(path: &Path, text: &str) -> std::io::Result<()> {
    path.parent().into_iter().try_for_each(fs::create_dir_all)?;
    fs::write(path, text)
}
