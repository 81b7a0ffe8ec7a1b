//! Printing for people and scripts, where any text may have come from a user.

use std::io::{self, ErrorKind, Write};

use comfy_table::Table;
use comfy_table::presets::NOTHING;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

#[derive(Debug, clap::Args)]
pub(crate) struct OutputArgs {
    /// What to print
    #[arg(
        short = 'o',
        long = "output",
        env = "MUSTER_OUTPUT",
        value_name = "FORMAT",
        ignore_case = true,
        default_value = "text"
    )]
    pub(crate) format: Format,
}

/// Unlike `println!`, it does not panic on a closed pipe.
pub(crate) fn say(text: impl std::fmt::Display) {
    writeln!(io::stdout(), "{text}").ok();
}

/// On one line, and with nothing that a terminal would obey.
pub(crate) fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if is_terminal_control(c) { if c.is_whitespace() { ' ' } else { '\u{fffd}' } } else { c })
        .collect()
}

/// JSON itself leaves some control characters as they are.
pub(crate) fn json_line(value: &impl serde::Serialize) -> serde_json::Result<String> {
    let mut line = String::new();
    for c in serde_json::to_string(value)?.chars() {
        if is_terminal_control(c) { line += &format!("\\u{:04x}", u32::from(c)) } else { line.push(c) }
    }
    Ok(line + "\n")
}

/// Control characters, and those that turn the direction of writing.
fn is_terminal_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub(crate) fn table<const N: usize>(
    titles: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(NOTHING).set_header(titles);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt() + "\n"
}

/// False if the reader has left, as `head` does.
pub fn show(text: &str) -> io::Result<bool> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_steers_the_terminal_and_json_keeps_its_meaning() {
        let text = "é\u{1b}[2J\r\n\u{9b}\u{202e}.";
        assert_eq!(printable(text), "é\u{fffd}[2J  \u{fffd}\u{fffd}.");
        let line = json_line(&text).unwrap();
        assert!(!line.trim_end().contains(is_terminal_control), "{line:?}");
        assert_eq!(serde_json::from_str::<String>(&line).unwrap(), text);
    }
}
