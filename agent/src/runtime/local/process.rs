//! A child process that cannot outlive Muster.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::process::{Child, Command};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::group::Group;
use super::output::{Stream, relay};

/// A process that has left the group may hold the pipes open for good.
const LAST_OUTPUT: Duration = Duration::from_secs(1);

pub(super) struct Process {
    child: Child,
    group: Group,
    output: JoinSet<()>,
}

impl Process {
    /// On another thread: it blocks until the program is loaded, and a Fleet starts dozens at once.
    pub(super) async fn spawn(mut command: Command, output_prefix: String) -> io::Result<Self> {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let (group, mut child) = tokio::task::spawn_blocking(|| Group::spawn(command)).await??;
        let mut output = JoinSet::new();
        if let Some((out, error)) = child.stdout.take().zip(child.stderr.take()) {
            output.spawn(relay(out, output_prefix.clone(), Stream::Out));
            output.spawn(relay(error, output_prefix, Stream::Error));
        }
        Ok(Self { child, group, output })
    }

    pub(super) async fn exited(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Asks the group to stop.
    pub(super) async fn terminate(&mut self) {
        self.group.terminate().await;
    }

    /// Kills what is left of the group.
    pub(super) async fn end(self) -> io::Result<ExitStatus> {
        let Self { mut child, group, output } = self;
        // It may have left the group.
        child.start_kill().ok();
        group.kill().await?;
        timeout(LAST_OUTPUT, output.join_all()).await.ok();
        child.wait().await
    }
}
