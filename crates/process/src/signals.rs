//! The signals that ask a process to stop.

use std::io;

/// SIGTERM and SIGINT, or on Windows Ctrl-Break and Ctrl-C. They are caught from when this is made.
pub struct StopSignals {
    #[cfg(unix)]
    both: (tokio::signal::unix::Signal, tokio::signal::unix::Signal),
    #[cfg(windows)]
    both: (tokio::signal::windows::CtrlBreak, tokio::signal::windows::CtrlC),
}

impl StopSignals {
    #[cfg(unix)]
    pub fn catch() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self { both: (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?) })
    }

    #[cfg(windows)]
    pub fn catch() -> io::Result<Self> {
        use tokio::signal::windows::{ctrl_break, ctrl_c};
        Ok(Self { both: (ctrl_break()?, ctrl_c()?) })
    }

    pub async fn next(&mut self) {
        let (terminate, interrupt) = &mut self.both;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
