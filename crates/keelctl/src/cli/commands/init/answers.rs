//! What `init` needs to know: from a flag, else from a question, else a default.

use std::io::IsTerminal;

use keelctl_plan::Failure;

use crate::cli::init_args::{Account, InitArgs, account, name};
use crate::cli::view::Output;

const USUAL_NAME: &str = "platform";
const USUAL_REGION: &str = "us-west-2";

pub struct Answers {
    pub name: String,
    pub region: String,
    pub dev: Account,
    pub prod: Account,
}

fn region(text: &str) -> Result<String, String> {
    let rule = || format!("a region looks like {USUAL_REGION}");
    keelctl_aws::is_region(text).then(|| text.to_owned()).ok_or_else(rule)
}

/// Asks questions, if there is someone to answer them.
struct Asker<'a>(Option<&'a Output>);

impl Asker<'_> {
    /// `usual` is the default, as it is shown and as it is.
    fn ask<T>(
        &self,
        given: Option<T>,
        question: &str,
        (shown, usual): (&str, T),
        parse: fn(&str) -> Result<T, String>,
    ) -> Result<T, Failure> {
        let (None, Some(output)) = (&given, self.0) else { return Ok(given.unwrap_or(usual)) };
        loop {
            output.prompt(&format!("{question} [{shown}]: "));
            let line = std::io::stdin().lines().next().and_then(Result::ok);
            let line =
                line.ok_or_else(|| Failure::refused("not answered, so nothing is written"))?;
            match parse(line.trim()) {
                _ if line.trim().is_empty() => return Ok(usual),
                Ok(answer) => return Ok(answer),
                Err(rule) => output.warn(&rule),
            }
        }
    }
}

impl Answers {
    pub fn gather(
        args: &InitArgs,
        given_region: Option<&str>,
        output: &Output,
    ) -> Result<Self, Failure> {
        let asker = Asker(Some(output).filter(|_| !args.yes && std::io::stdin().is_terminal()));
        let folder = std::path::absolute(&args.folder).unwrap_or_default();
        let of_folder = folder
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase()
            .replace(['_', ' ', '.'], "-");
        let usual_name = name(&of_folder).unwrap_or_else(|_| USUAL_NAME.to_owned());
        let mut of_process = ["AWS_REGION", "AWS_DEFAULT_REGION"]
            .into_iter()
            .filter_map(|it| std::env::var(it).ok());
        let usual_region =
            of_process.find_map(|it| region(&it).ok()).unwrap_or(USUAL_REGION.to_owned());
        let ask_account = |given: &Option<Account>, environment: &str| {
            let question = format!("Account number for {environment}, or a role's ARN");
            asker.ask(
                given.clone(),
                &question,
                ("that of the credentials", Account::default()),
                account,
            )
        };
        Ok(Self {
            name: asker.ask(
                args.name.clone(),
                "Project name",
                (&usual_name, usual_name.clone()),
                name,
            )?,
            region: asker.ask(
                given_region.map(str::to_owned),
                "Region",
                (&usual_region, usual_region.clone()),
                region,
            )?,
            dev: ask_account(&args.dev_account, "dev")?,
            prod: ask_account(&args.prod_account, "prod")?,
        })
    }
}
