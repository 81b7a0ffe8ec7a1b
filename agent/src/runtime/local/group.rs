//! A game and its own children, which end together however Muster ends.

use std::io;

use tokio::process::{Child, Command};

/// The process group of a small shell that reads a pipe from Muster. Even after SIGKILL the pipe closes, and the
/// shell kills the group.
#[cfg(unix)]
pub(super) struct Group {
    guard: Child,
    guard_stdin: tokio::process::ChildStdin,
}

#[cfg(unix)]
impl Group {
    pub(super) fn spawn(mut command: Command) -> io::Result<(Self, Child)> {
        use std::process::Stdio;

        const GUARD: &str = "trap '' TERM; while read -r _; do kill -TERM 0; done; kill -KILL 0";
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", GUARD]).process_group(0);
        let mut guard = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let id = guard.id().and_then(|id| i32::try_from(id).ok());
        let (id, guard_stdin) =
            id.zip(guard.stdin.take()).ok_or_else(|| io::Error::other("its guard has ended"))?;
        Ok((Self { guard, guard_stdin }, command.process_group(id).spawn()?))
    }

    pub(super) async fn terminate(&mut self) {
        tokio::io::AsyncWriteExt::write_all(&mut self.guard_stdin, b"\n").await.ok();
    }

    pub(super) async fn kill(self) -> io::Result<()> {
        let Self { mut guard, guard_stdin } = self;
        drop(guard_stdin);
        guard.wait().await.map(drop)
    }
}

/// A job object, whose processes Windows ends when its last handle closes.
#[cfg(windows)]
pub(super) struct Group(Option<win32job::Job>);

#[cfg(windows)]
impl Group {
    pub(super) fn spawn(mut command: Command) -> io::Result<(Self, Child)> {
        let job = win32job::Job::create_with_limit_info(
            win32job::ExtendedLimitInfo::new().limit_kill_on_job_close(),
        )?;
        let child = command.spawn()?;
        if let Some(handle) = child.raw_handle() {
            job.assign_process(handle as isize)?;
        }
        Ok((Self(Some(job)), child))
    }

    /// Windows has no signal that asks one process to stop.
    pub(super) async fn terminate(&mut self) {
        self.0 = None;
    }

    pub(super) async fn kill(self) -> io::Result<()> {
        Ok(())
    }
}
