//! A child process that cannot outlive Muster.
//!
//! It runs in the process group of a small shell that reads a pipe from Muster. However Muster ends, even by
//! SIGKILL, the pipe closes and the shell kills the group, the game's own children included.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::{Child, ChildStdin, Command};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::output::{Stream, relay};

const GUARD: &str = "trap '' TERM; while read -r _; do kill -TERM 0; done; kill -KILL 0";
/// A process that has left the group may hold the pipes open for good.
const LAST_OUTPUT: Duration = Duration::from_secs(1);

pub(super) struct Process {
    child: Child,
    guard: Child,
    guard_stdin: ChildStdin,
    output: JoinSet<()>,
}

impl Process {
    /// On another thread: it blocks until the program is loaded, and a Fleet starts dozens at once.
    pub(super) async fn spawn(command: Command, output_prefix: String) -> io::Result<Self> {
        let mut process = tokio::task::spawn_blocking(|| Self::spawn_guarded(command)).await??;
        if let Some((out, error)) = process.child.stdout.take().zip(process.child.stderr.take()) {
            process.output.spawn(relay(out, output_prefix.clone(), Stream::Out));
            process.output.spawn(relay(error, output_prefix, Stream::Error));
        }
        Ok(process)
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
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = command.process_group(group).kill_on_drop(true).spawn()?;
        Ok(Self { child, guard, guard_stdin, output: JoinSet::new() })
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
        let Self { mut child, mut guard, guard_stdin, output } = self;
        drop(guard_stdin);
        // It may have left the group.
        child.start_kill().ok();
        guard.wait().await?;
        timeout(LAST_OUTPUT, output.join_all()).await.ok();
        child.wait().await
    }
}
