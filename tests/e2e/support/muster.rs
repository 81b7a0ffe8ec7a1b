//! The `muster` binary, run as a command or as a server.

use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Command, ExitStatus};

use serde_json::Value;

use super::caller::http_get;
use super::process::Process;
use super::{Authority, Caller, ControlPlane, Scratch, TlsFiles, eventually};

/// A command line. It runs in an empty folder with an empty environment.
pub(crate) struct Launch {
    arguments: Vec<OsString>,
    variables: Vec<(String, OsString)>,
    folder: Scratch,
}

impl Launch {
    pub(crate) fn new<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Self {
        let arguments = arguments.into_iter().map(Into::into).collect();
        Self { arguments, variables: Vec::new(), folder: Scratch::new() }
    }

    /// A subcommand that serves, on ports of its own choice.
    pub(crate) fn server(subcommand: &str) -> Self {
        Self::new([subcommand, "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"])
    }

    pub(crate) fn agent(plane: &ControlPlane) -> Self {
        let agent = Self::server("agent").flag("--cluster-name", "test").flag("--roles", "allocator");
        agent.flag("--kubeconfig", plane.kubeconfig()).usual_tls()
    }

    pub(crate) fn gateway(plane: &ControlPlane) -> Self {
        Self::server("gateway").flag("--kubeconfig", plane.kubeconfig()).usual_tls()
    }

    pub(crate) fn gateway_with_files(policies: &Path) -> Self {
        Self::server("gateway").flag("--policies", policies).usual_tls()
    }

    /// Adds a flag, or changes its value.
    pub(crate) fn flag(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.without(name).argument(name).argument(value)
    }

    /// Removes a flag and its value.
    pub(crate) fn without(mut self, name: &str) -> Self {
        if let Some(at) = self.arguments.iter().position(|argument| argument == name) {
            self.arguments.drain(at..=at + 1);
        }
        self
    }

    pub(crate) fn argument(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.arguments.push(argument.as_ref().to_owned());
        self
    }

    pub(crate) fn variable(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.to_owned(), value.as_ref().to_owned()));
        self
    }

    pub(crate) fn tls(self, files: &TlsFiles) -> Self {
        self.flag("--tls-cert", &files.certificate)
            .flag("--tls-key", &files.key)
            .flag("--client-ca", &files.client_ca)
    }

    pub(crate) fn without_tls(self) -> Self {
        self.without("--tls-cert").without("--tls-key").without("--client-ca")
    }

    /// Waits for the command to end.
    pub(crate) async fn run(self) -> Finished {
        let mut process = self.spawn();
        Finished { status: process.exited().await, stdout: process.stdout(), stderr: process.stderr() }
    }

    /// Waits for the server to be ready.
    pub(crate) async fn start(self) -> Muster {
        let mut process = self.spawn();
        let announced = async || {
            process.assert_running();
            announced_addresses(&process)
        };
        let (address, admin) = eventually("muster's addresses", announced, Option::is_some).await.unwrap();
        let muster = Muster { address, admin, process, _folder: self.folder };
        eventually("muster to be ready", async || muster.is_ready().await, |ready| *ready).await;
        muster
    }

    fn usual_tls(self) -> Self {
        let files = TlsFiles::write(&self.folder, Authority::usual());
        self.tls(&files)
    }

    fn spawn(&self) -> Process {
        let mut command = Command::new(env!("CARGO_BIN_EXE_muster"));
        command.args(&self.arguments).current_dir(self.folder.path());
        command.env_clear().env("HOME", self.folder.path()).envs(self.variables.iter().cloned());
        Process::spawn(&format!("muster {}", self.arguments.join(OsStr::new(" ")).display()), &mut command)
    }
}

#[derive(Debug)]
pub(crate) struct Finished {
    pub(crate) status: ExitStatus,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Finished {
    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub(crate) fn success(self) -> String {
        assert!(self.status.success(), "{self:#?}");
        self.stdout
    }

    /// The standard error of a command that must have failed, though not by a panic or signal.
    #[track_caller]
    pub(crate) fn failure(self) -> String {
        assert!(self.status.code().is_some_and(|code| code != 0 && code != 101), "{self:#?}");
        self.stderr
    }
}

/// A running server, killed on drop.
pub(crate) struct Muster {
    pub(crate) address: SocketAddr,
    admin: SocketAddr,
    process: Process,
    _folder: Scratch,
}

impl Muster {
    /// With a client certificate from the usual authority.
    pub(crate) fn caller(&self) -> Caller {
        Caller::tls(self.address, Authority::usual(), Some(&Authority::usual().client()))
    }

    pub(crate) async fn is_ready(&self) -> bool {
        http_get(self.admin, "/ready").await.is_ok_and(|reply| reply.status() == 200)
    }

    /// Waits for a metric to have this value.
    pub(crate) async fn reports(&self, metric: &str, value: u32) {
        let what = format!("{metric} to be {value}");
        eventually(&what, async || self.metric(metric).await, |seen| *seen == Some(value.into())).await;
    }

    /// The sum of a metric's series, if it has any.
    pub(crate) async fn metric(&self, name: &str) -> Option<f64> {
        let page = http_get(self.admin, "/metrics").await.unwrap().into_body();
        let lines = str::from_utf8(&page).unwrap().lines();
        let series = lines.filter(|line| line.split(['{', ' ']).next() == Some(name));
        series
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .reduce(|sum, value| sum + value)
    }

    /// Waits for a log line that holds `text`.
    pub(crate) async fn logged(&self, text: &str) {
        let found = async || self.log().contains(text);
        eventually(&format!("{text:?} in the log"), found, |found| *found).await;
    }

    pub(crate) fn stdout(&self) -> String {
        self.process.stdout()
    }

    pub(crate) fn log(&self) -> String {
        self.process.stderr()
    }

    /// Sends SIGTERM, and waits until the server has noticed.
    pub(crate) async fn terminate(&mut self) {
        self.process.signal("TERM");
        eventually("muster to stop being ready", async || self.is_ready().await, |ready| !ready).await;
    }

    pub(crate) async fn exited(&mut self) -> ExitStatus {
        self.process.exited().await
    }
}

/// The API's address and the admin port's.
fn announced_addresses(process: &Process) -> Option<(SocketAddr, SocketAddr)> {
    let log = process.stderr();
    let mut entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let entry = entries.find(|entry| entry["message"] == "listening")?;
    let address = |key: &str| entry[key].as_str().unwrap().parse().unwrap();
    Some((address("listen"), address("admin")))
}
