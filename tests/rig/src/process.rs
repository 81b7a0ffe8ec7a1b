//! A child process that cannot outlive the tests.

use std::fs::{self, File};
use std::process::{Child, Command, ExitStatus, Stdio};

use crate::scratch::LastWill;
use crate::{Scratch, Usage, eventually};

/// Killed on drop. If the test is failing, the end of its output is shown.
pub struct Process {
    name: String,
    child: Child,
    /// Absent once the child is reaped, since its id may then go to another process.
    killer: Option<LastWill>,
    output: Scratch,
}

impl Process {
    pub fn spawn(name: &str, command: &mut Command) -> Self {
        let output = Scratch::new();
        let file = |name| File::create(output.path().join(name)).unwrap();
        let child = command.stdin(Stdio::null()).stdout(file("stdout")).stderr(file("stderr")).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        let killer = Some(LastWill::new(r#"kill -KILL "$1""#, child.id().to_string()));
        Self { name: name.to_owned(), child, killer, output }
    }

    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    pub fn usage(&self) -> Option<Usage> {
        Usage::of(self.child.id())
    }

    /// `signal` is a name such as `TERM`.
    pub fn signal(&mut self, signal: &str) {
        self.assert_running();
        let kill = format!("kill -{signal} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success(), "{kill}");
    }

    pub fn assert_running(&mut self) {
        if let Some(status) = self.exit_status() {
            panic!("{} ended early with {status}", self.name);
        }
    }

    pub async fn exited(&mut self) -> ExitStatus {
        let what = format!("{} to exit", self.name);
        eventually(&what, async || self.exit_status(), Option::is_some).await.unwrap()
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().unwrap()?;
        self.killer = None;
        Some(status)
    }

    fn read(&self, stream: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path().join(stream)).unwrap_or_default()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        self.killer = None;
        let _ = self.child.wait();
        if std::thread::panicking() {
            let output = self.stdout() + &self.stderr();
            let lines: Vec<_> = output.lines().collect();
            let tail = lines[lines.len().saturating_sub(30)..].join("\n");
            eprintln!("---- the last output of {} ----\n{tail}", self.name);
        }
    }
}
