//! A child process that cannot outlive Muster.
//!
//! It runs in the process group of a small shell that reads a pipe from Muster. However Muster ends, even by
//! SIGKILL, the pipe closes and the shell kills the group, the game's own children included.

use std::io;
use std::process::{ExitStatus, Stdio};

use tokio::io::AsyncWriteExt;
use tokio::process::{Child, ChildStdin, Command};

const GUARD: &str = "trap '' TERM; while read -r _; do kill -TERM 0; done; kill -KILL 0";

pub(super) struct Process {
    child: Child,
    guard: Child,
    guard_stdin: ChildStdin,
}

impl Process {
    /// On another thread: it blocks until the program is loaded, and a Fleet starts dozens at once.
    pub(super) async fn spawn(command: Command) -> io::Result<Self> {
        tokio::task::spawn_blocking(|| Self::spawn_guarded(command)).await?
    }

    fn spawn_guarded(mut command: Command) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", GUARD])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut guard = shell.spawn()?;
        let group = guard.id().and_then(|id| i32::try_from(id).ok());
        let (group, guard_stdin) =
            group.zip(guard.stdin.take()).ok_or_else(|| io::Error::other("its guard has ended"))?;
        let child = command.process_group(group).stdin(Stdio::null()).kill_on_drop(true).spawn()?;
        Ok(Self { child, guard, guard_stdin })
    }

    pub(super) async fn exited(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Sends SIGTERM to the group.
    pub(super) async fn terminate(&mut self) {
        self.guard_stdin.write_all(b"\n").await.ok();
    }

    /// Kills what is left of the group.
    pub(super) async fn end(self) -> io::Result<ExitStatus> {
        let Self { mut child, mut guard, guard_stdin } = self;
        drop(guard_stdin);
        // It may have left the group.
        child.start_kill().ok();
        guard.wait().await?;
        child.wait().await
    }
}
