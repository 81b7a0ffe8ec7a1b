//! The `muster` binary, run as a command or as a server.

use std::env;
use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use crate::process::Process;
use crate::{
    Authority, ControlPlane, Muster, Namespace, Policy, Scratch, TlsFiles, client_secret, eventually,
};

/// So that a busy machine does not pass for an outage. Tests of health set their own timeouts.
const GENEROUS: &str = "1m";

static BINARY: OnceLock<PathBuf> = OnceLock::new();

/// Names the `muster` to run, by its full path. It must come before the first launch.
pub fn use_binary(path: PathBuf) {
    BINARY.set(path).expect("the binary is chosen once");
}

/// Cargo puts it beside other binaries, and one folder above tests.
fn binary() -> &'static Path {
    BINARY.get_or_init(|| {
        let own = env::current_exe().unwrap();
        let mut places = own.ancestors().skip(1).take(2).map(|folder| folder.join("muster"));
        let found = places.find(|path| path.is_file());
        found.unwrap_or_else(|| panic!("there is no muster beside {}; build it first", own.display()))
    })
}

/// A cluster name that no other test has. Agents of one name are replicas, and forward to each other.
pub fn unique_name() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("cluster-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A command line. It runs in an empty folder with an empty environment.
pub struct Launch {
    arguments: Vec<OsString>,
    variables: Vec<(String, OsString)>,
    folder: Scratch,
}

impl Launch {
    pub fn new<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Self {
        let arguments = arguments.into_iter().map(Into::into).collect();
        Self { arguments, variables: Vec::new(), folder: Scratch::new() }
    }

    /// A subcommand that serves, on ports of its own choice.
    pub fn server(subcommand: &str) -> Self {
        Self::new([subcommand, "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"])
    }

    pub fn agent(plane: &ControlPlane) -> Self {
        let agent = Self::server("agent").flag("--cluster-name", unique_name()).flag("--roles", "allocator");
        agent.flag("--kubeconfig", plane.kubeconfig()).flag("--stall-timeout", GENEROUS).usual_tls()
    }

    /// An agent that only runs the game servers of one namespace.
    pub fn controller(plane: &ControlPlane, namespace: &Namespace) -> Self {
        let agent =
            Self::agent(plane).flag("--roles", "controller").flag("--watch-namespace", &namespace.name);
        agent.flag("--sidecar-image", "example.com/muster:1").without_tls()
    }

    pub fn gateway(plane: &ControlPlane) -> Self {
        Self::patient_gateway().flag("--kubeconfig", plane.kubeconfig())
    }

    pub fn gateway_with_files(policies: &Path) -> Self {
        Self::patient_gateway().flag("--policies", policies)
    }

    /// With these policies in namespace `default` and no others, so its metrics are one test's own.
    pub fn gateway_for(policies: &[Policy]) -> Self {
        let secret = client_secret(&Authority::usual().client());
        let items: Vec<_> = policies.iter().map(|policy| &policy.0).chain([&secret]).collect();
        let list = json!({ "apiVersion": "v1", "kind": "List", "items": items });
        let gateway = Self::patient_gateway();
        let file = gateway.folder.write("policies.json", list.to_string());
        gateway.flag("--policies", file)
    }

    /// Adds a flag, or changes its value.
    pub fn flag(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.without(name).argument(name).argument(value)
    }

    /// Removes a flag and its value.
    pub fn without(mut self, name: &str) -> Self {
        if let Some(at) = self.arguments.iter().position(|argument| argument == name) {
            self.arguments.drain(at..=at + 1);
        }
        self
    }

    pub fn argument(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.arguments.push(argument.as_ref().to_owned());
        self
    }

    pub fn variable(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.to_owned(), value.as_ref().to_owned()));
        self
    }

    pub fn tls(self, files: &TlsFiles) -> Self {
        self.flag("--tls-cert", &files.certificate)
            .flag("--tls-key", &files.key)
            .flag("--client-ca", &files.client_ca)
    }

    pub fn without_tls(self) -> Self {
        self.without("--tls-cert").without("--tls-key").without("--client-ca")
    }

    /// With the product's timeouts in place of the generous ones.
    pub fn default_timeouts(self) -> Self {
        self.without("--stall-timeout").without("--silence-timeout").without("--attempt-timeout")
    }

    /// Waits for the command to end.
    pub async fn run(self) -> Finished {
        let mut process = self.spawn();
        Finished { status: process.exited().await, stdout: process.stdout(), stderr: process.stderr() }
    }

    /// Waits for the server to be ready.
    pub async fn start(self) -> Muster {
        let muster = self.start_listening().await;
        eventually("muster to be ready", async || muster.is_ready().await, |ready| *ready).await;
        muster
    }

    /// Waits only for the server's ports to be open.
    pub async fn start_listening(self) -> Muster {
        let mut process = self.spawn();
        let announced = async || {
            process.assert_running();
            announced_addresses(&process)
        };
        let (address, admin) = eventually("muster's addresses", announced, Option::is_some).await.unwrap();
        Muster::new(address, admin, process, self.folder)
    }

    fn patient_gateway() -> Self {
        Self::server("gateway")
            .flag("--silence-timeout", GENEROUS)
            .flag("--attempt-timeout", GENEROUS)
            .usual_tls()
    }

    fn usual_tls(self) -> Self {
        let files = TlsFiles::write(&self.folder, Authority::usual());
        self.tls(&files)
    }

    /// Waits for nothing. The process runs in a folder that ends with `self`.
    pub fn spawn(&self) -> Process {
        let mut command = Command::new(binary());
        command.args(&self.arguments).current_dir(self.folder.path());
        command.env_clear().env("HOME", self.folder.path()).envs(self.variables.iter().cloned());
        Process::spawn(&format!("muster {}", self.arguments.join(OsStr::new(" ")).display()), &mut command)
    }
}

#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status.success(), "{self:#?}");
        self.stdout
    }

    /// The standard error of a command that must have failed, though not by a panic or signal.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(self.status.code().is_some_and(|code| code != 0 && code != 101), "{self:#?}");
        self.stderr
    }
}

/// The API's address and the admin port's. A lone controller has only the second, which stands for both.
fn announced_addresses(process: &Process) -> Option<(SocketAddr, SocketAddr)> {
    let log = process.stderr();
    let mut entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let entry = entries.find(|entry| entry["message"] == "listening")?;
    let address = |key: &str| entry[key].as_str().map(|text| text.parse().unwrap());
    Some((address("listen").or(address("admin"))?, address("admin")?))
}
