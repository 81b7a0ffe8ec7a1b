//! A game's output, passed on line by line behind its name.

use std::io::{self, Write};

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::Semaphore;

/// A longer line is passed on in parts.
const LONGEST_LINE: usize = 4096;

/// A terminal that is slow or paused holds up one thread and the games that write, and never Muster.
static WRITER: Semaphore = Semaphore::const_new(1);

#[derive(Clone, Copy)]
pub(super) enum Stream {
    Out,
    Error,
}

/// Until every process that holds the pipe has closed it.
pub(super) async fn relay(mut pipe: impl AsyncRead + Unpin, prefix: String, stream: Stream) {
    let mut lines = Lines { prefix, pending: Vec::new() };
    let mut chunk = [0; 1024];
    while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
        write(stream, lines.push(&chunk[..length])).await;
    }
    write(stream, lines.finish()).await;
}

async fn write(stream: Stream, text: String) {
    if text.is_empty() {
        return;
    }
    let turn = WRITER.acquire().await;
    let written = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        match stream {
            Stream::Out => io::stdout().write_all(text.as_bytes()),
            Stream::Error => io::stderr().write_all(text.as_bytes()),
        }
    });
    written.await.ok();
}

struct Lines {
    prefix: String,
    pending: Vec<u8>,
}

impl Lines {
    /// Gives the lines that these bytes complete.
    fn push(&mut self, bytes: &[u8]) -> String {
        let mut text = String::new();
        for &byte in bytes {
            // A character of several bytes is left whole.
            let slack = if byte & 0xc0 == 0x80 { 3 } else { 0 };
            if byte == b'\n' || self.pending.len() >= LONGEST_LINE + slack {
                self.end_line(&mut text);
            }
            if byte != b'\n' {
                self.pending.push(byte);
            }
        }
        text
    }

    fn finish(mut self) -> String {
        let mut text = String::new();
        if !self.pending.is_empty() {
            self.end_line(&mut text);
        }
        text
    }

    /// Control characters could overwrite the prefix, or other games' lines.
    fn end_line(&mut self, text: &mut String) {
        let line = String::from_utf8_lossy(&self.pending);
        let printable = |c: char| if c.is_control() && c != '\t' { char::REPLACEMENT_CHARACTER } else { c };
        text.push_str(&self.prefix);
        text.extend(line.trim_end_matches('\r').chars().map(printable).chain(['\n']));
        self.pending.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_is_whole_prefixed_and_bounded_however_it_arrives() {
        let long = "a".repeat(LONGEST_LINE - 1);
        let cases = [
            ("one\r\n\ntwo\tend".to_owned(), "> one\n> \n> two\tend\n".to_owned()),
            ("\u{1b}[2J\rx\n".into(), "> \u{fffd}[2J\u{fffd}x\n".into()),
            (format!("{long}b\n"), format!("> {long}b\n")),
            (format!("{long}😀b"), format!("> {long}😀\n> b\n")),
        ];
        for (written, want) in cases {
            for size in [1, 1024] {
                let mut lines = Lines { prefix: "> ".into(), pending: Vec::new() };
                let text = String::from_iter(written.as_bytes().chunks(size).map(|it| lines.push(it)));
                assert_eq!(text + &lines.finish(), want);
            }
        }
    }
}
