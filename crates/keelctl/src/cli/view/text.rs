//! Making text fit for a terminal.

use std::io::Write;
use std::time::Duration;

use textwrap::core::Word;
use textwrap::{Options, WordSeparator, WordSplitter};

/// `text` with nothing that a terminal would obey: no escape, newline or change of direction.
pub fn safe(text: &str) -> String {
    let is_obeyed =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|c| if is_obeyed(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// Like [`safe`], but line breaks stay.
pub fn safe_lines(text: &str) -> String {
    text.split('\n').map(safe).collect::<Vec<_>>().join("\n")
}

/// The width to lay text out in.
pub fn width(terminal: &console::Term) -> usize {
    terminal.size_checked().map_or(80, |(_, columns)| usize::from(columns).clamp(40, 110))
}

/// Breaks `text` at spaces only, and not in a command between backticks, so that an ARN, an address
/// or a command can be copied whole.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let options = Options::new(width)
        .break_words(false)
        .word_separator(WordSeparator::Custom(words))
        .word_splitter(WordSplitter::NoHyphenation)
        .wrap_algorithm(textwrap::WrapAlgorithm::FirstFit);
    textwrap::wrap(text, options).into_iter().map(String::from).collect()
}

fn words(line: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    let (mut is_quoted, mut unseen) = (false, line.matches('`').count());
    let pieces = line.split_inclusive(move |character| {
        if character == '`' {
            unseen -= 1;
            is_quoted = !is_quoted && unseen > 0;
        }
        character == ' ' && !is_quoted
    });
    Box::new(pieces.map(Word::from))
}

/// `0.4s`, `12s`, `9m05s`, `1h02m`.
pub fn duration(elapsed: Duration) -> String {
    match elapsed.as_secs() {
        0..10 => format!("{:.1}s", elapsed.as_secs_f32()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// There is nowhere to report that stderr is closed, and the work must go on.
pub fn to_stderr(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_command_is_never_broken() {
        let lines = super::wrap("Run `keelctl stack delete shop` and then ` try again", 12);
        assert_eq!(lines, ["Run", "`keelctl stack delete shop`", "and then `", "try again"]);
    }
}
