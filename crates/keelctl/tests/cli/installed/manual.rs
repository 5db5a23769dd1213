//! The manual: each guide does what it says, and each link and quoted message is real.
//!
//! In a guide, a block with a `title` is a file, and a `diff` with one is an edit of that file. Each line
//! of an `sh` block is run, and so is each `$` line of a `console` block, which must then print the lines
//! under it. There, `…` stands for any text. `<!-- $ COMMAND -->` sets up what a reader would have already.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

use crate::support::{Home, Ran, Server, check_each, repository};

fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(repository().join(folder)).sort_by_file_name();
    let paths = entries.into_iter().map(|it| it.unwrap().into_path());
    paths.filter(|it| it.extension().is_some_and(|it| it == extension)).collect()
}

fn run(home: &Home, line: &str) -> Ran {
    let (command, code) = line.split_once("# exits ").unwrap_or((line, "0"));
    let command = command.replace("--sandbox", "--sandbox --time-scale 0.0005");
    let path = format!("{}:/usr/bin:/bin", home.path("bin").display());
    let mut shell = home.command("sh");
    Server::start(shell.args(["-c", &command]).env("PATH", path))
        .finish()
        .exits(code.parse().unwrap())
}

fn follow(guide: &Path) {
    let (home, text) = (Home::offline(), fs::read_to_string(guide).unwrap());
    fs::create_dir(home.path("bin")).unwrap();
    symlink(env!("CARGO_BIN_EXE_keelctl"), home.path("bin/keelctl")).unwrap();
    let blocks =
        Regex::new(r#"(?ms)^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$|^<!-- \$ (.*?) -->$"#)
            .unwrap();
    let mut last: Option<Ran> = None;
    for block in blocks.captures_iter(&text) {
        let [language, title, body, setup] =
            [1, 2, 3, 4].map(|at| block.get(at).map_or("", |it| it.as_str()));
        match (language, title) {
            ("", _) => drop(run(&home, setup)),
            ("diff", _) => {
                let lines = |sign| body.lines().filter_map(move |it| it.strip_prefix(sign));
                assert_eq!(lines('-').count(), lines('+').count());
                lines('-').zip(lines('+')).for_each(|(old, new)| home.edit(title, old, new));
            }
            ("sh", "") => body.lines().for_each(|line| last = Some(run(&home, line))),
            ("console", "") => {
                for line in body.lines() {
                    if let Some(command) = line.strip_prefix("$ ") {
                        last = Some(run(&home, command));
                    }
                    for piece in line.split('…').filter(|_| !line.starts_with("$ ")) {
                        last = last
                            .map(|it| it.says(&Vec::from_iter(piece.split_whitespace()).join(" ")));
                    }
                }
            }
            (_, "") => {}
            _ => home.write(title, body),
        }
    }
    assert!(last.is_some(), "it has no command");
}

#[test]
fn each_guide_can_be_followed() {
    check_each(2, &files("docs/guides", "md"), |it| it.display().to_string(), |it| follow(it));
}

/// The page's headings, as GitHub names them in a link.
fn anchors(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap().to_lowercase();
    let headings =
        text.lines().filter(|it| it.starts_with('#')).map(|it| it.trim_start_matches('#').trim());
    let is_kept = |c: &char| c.is_alphanumeric() || "-_ ".contains(*c);
    headings.map(|it| it.chars().filter(is_kept).collect::<String>().replace(' ', "-")).collect()
}

#[test]
fn each_link_leads_somewhere() {
    let top = ["README", "ARCHITECTURE", "CONTRIBUTING", "CHANGELOG"]
        .map(|it| repository().join(format!("{it}.md")));
    let (link, mut broken) = (Regex::new(r"\]\(([^)#:\s]*)(?:#([^)\s]+))?\)").unwrap(), Vec::new());
    for page in files("docs", "md").into_iter().chain(top) {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target =
                if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has_anchor =
                |anchor: regex_lite::Match| anchors(&target).iter().any(|it| it == anchor.as_str());
            if !target.exists() || !found.get(2).is_none_or(has_anchor) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn each_message_in_troubleshooting_is_one_of_ours() {
    let mut sources = files("crates", "rs");
    sources.retain(|it| it.components().all(|part| part.as_os_str() != "tests"));
    let source: String = sources.iter().map(|it| fs::read_to_string(it).unwrap()).collect();
    let page = fs::read_to_string(repository().join("docs/troubleshooting.md")).unwrap();
    let messages: Vec<_> =
        page.lines().filter_map(|it| it.strip_prefix("### `")?.strip_suffix('`')).collect();
    assert!(messages.len() > 10);
    assert_eq!(Vec::from_iter(messages.into_iter().filter(|it| !source.contains(it))), [""; 0]);
}
