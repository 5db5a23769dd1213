//! How problems are shown, and that no input makes showing them unsafe.

#![allow(clippy::unwrap_used)]

mod common;

use common::{Config, HEADER, KINDS, read};
use keelctl_manifest::template::Template;
use keelctl_manifest::{Problem, Problems, parse};
use miette::{GraphicalReportHandler, GraphicalTheme};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn render(problem: &Problem) -> String {
    let mut text = String::new();
    let handler = GraphicalReportHandler::new_themed(GraphicalTheme::none());
    handler.render_report(&mut text, problem).unwrap();
    text
}

fn first_problem(body: &str) -> Problem {
    read(body).1.iter().next().unwrap().clone()
}

#[test]
fn a_snippet_is_the_faulty_line_alone() {
    let problem =
        first_problem("tags: {a: secret}\r\ngroups: [{name: é, sise: 1}]\r\nscript: [secret]");
    let text = render(&problem);
    assert!(text.contains("[c.yaml:4:20]"), "{text}");
    assert!(
        text.contains(" 4 | groups: [{name: é, sise: 1}]\n   :                    ^^^^\n"),
        "{text}"
    );
    assert!(!text.contains("secret") && !format!("{problem:?}").contains("secret"), "{text}");
    assert!(!render(&problem.without_snippet()).contains("name: é"));
}

#[test]
fn a_long_line_is_cut() {
    let long = "é".repeat(5000);
    let text = render(&first_problem(&format!("groups: [{{name: {long}, size: {long}}}]")));
    assert!(text.chars().count() < 800, "{text}");
}

#[test]
fn a_problem_serialises_flat() {
    assert_eq!(
        serde_json::json!(first_problem("verison: 1").warning()),
        serde_json::json!({
            "severity": "warning", "message": "unknown field `verison`",
            "help": "did you mean `version`?", "file": "c.yaml", "line": 3, "column": 1,
        })
    );
}

#[test]
fn repeats_are_dropped_and_the_list_is_capped() {
    let mut problems = Problems::default();
    for number in (0..150).chain(0..150) {
        problems.push(Problem::new(number.to_string()).warning());
    }
    assert!(!problems.has_errors());
    problems.push(Problem::new("an error beyond the cap"));
    assert!(problems.has_errors());
    assert_eq!(problems.iter().count(), 101);
    assert_eq!(problems.iter().last().unwrap().message(), "and 51 more, not shown");
}

const PIECES: &[&str] = &[
    "\n",
    "\n",
    "\n  ",
    "\n- ",
    "\r\n",
    "\r",
    "\t",
    " ",
    ": ",
    ": ",
    ", ",
    "[",
    "]",
    "{",
    "}",
    "{{",
    "}}",
    "'",
    "\"",
    "\"\\e[31m\"",
    "\u{1b}[2J",
    "\u{202e}",
    "\u{feff}",
    "é",
    "界",
    "#",
    "|",
    ">",
    "? ",
    "&a ",
    "*a",
    "<<",
    "!Ref ",
    "!!str ",
    "---",
    "${",
    "<",
    "0x",
    "1",
    "~",
    "\ngroups: ",
    "\ntags: ",
    "\npolicy: ",
    "\naddress: ",
    "\nversion: ",
    "name",
    "size",
    "taints",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_input_panics_or_reaches_the_terminal_raw(
        pieces in prop::collection::vec(prop::sample::select(PIECES), 0..14),
    ) {
        let text = format!("{HEADER}{}", pieces.concat());
        let (documents, mut problems) = parse("c.yaml", &text, KINDS);
        for document in documents {
            document.clone().merge(document, &mut problems).read::<Config>(&mut problems);
        }
        let template_problem = Template::parse("t.yaml", &text).err();
        for problem in problems.iter().chain(&template_problem) {
            let is_raw = |c: char| c == '\u{202e}' || (c.is_control() && c != '\n');
            prop_assert!(!render(problem).contains(is_raw));
        }
    }
}
