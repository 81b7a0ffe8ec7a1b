//! Standard input, read in a way that never suspends a background job.

use std::io::{self, BufRead, BufReader, Read};

const LONGEST_LINE: u64 = 256;

/// Each blocks until it is typed. They end with the input.
pub(super) fn lines() -> impl Iterator<Item = String> {
    let mut input = BufReader::new(Foreground);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).ok().filter(|length| *length > 0)?;
        Some(String::from_utf8_lossy(&line).into_owned())
    })
}

struct Foreground;

impl Read for Foreground {
    #[cfg(windows)]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        io::stdin().read(buffer)
    }

    /// It waits in `poll` and not in `read`, since Ctrl-Z and `bg` can come during the wait.
    #[cfg(unix)]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        use rustix::event::{PollFd, PollFlags, poll};
        use rustix::process::getpgrp;
        use rustix::termios::tcgetpgrp;

        const BACKGROUND_PAUSE: std::time::Duration = std::time::Duration::from_millis(250);
        let input = io::stdin();
        loop {
            poll(&mut [PollFd::new(&input, PollFlags::IN)], None)?;
            if !tcgetpgrp(&input).is_ok_and(|foreground| foreground != getpgrp()) {
                return Ok(rustix::io::read(&input, buffer)?);
            }
            std::thread::sleep(BACKGROUND_PAUSE);
        }
    }
}
