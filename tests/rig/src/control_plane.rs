//! A real etcd and kube-apiserver. Nothing schedules, runs or collects Pods unless a test adds a `Kubelet`.

use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use http::{Method, StatusCode};
use muster_model::manifest;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::api::Api;
use crate::process::Process;
use crate::{Authority, Launch, Namespace, ReservedPort, Scratch, TlsFiles, Usage, eventually};

const TOKEN: &str = "admin-token";

pub struct ControlPlane {
    apiserver: Option<Process>,
    etcd: Process,
    port: ReservedPort,
    etcd_ports: [ReservedPort; 2],
    tls: TlsFiles,
    folder: Scratch,
}

impl ControlPlane {
    /// The one that most tests share, each in namespaces of its own.
    pub async fn shared() -> &'static Self {
        static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();
        PLANE.get_or_init(Self::start).await
    }

    /// Another shared one, for tests of two clusters.
    pub async fn second() -> &'static Self {
        static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();
        PLANE.get_or_init(Self::start).await
    }

    /// A private one, for a test that stops it, fills it or changes its CRDs. It costs seconds.
    pub async fn start() -> Self {
        Self::start_with(&["--unsafe-no-fsync"]).await
    }

    /// A private one whose etcd waits for the disk, as a real cluster's does.
    pub async fn start_durable() -> Self {
        Self::start_with(&[]).await
    }

    async fn start_with(etcd_flags: &[&str]) -> Self {
        let folder = Scratch::new();
        let etcd_ports = [ReservedPort::new(), ReservedPort::new()];
        let [client, peer] = etcd_ports.each_ref().map(|port| format!("http://{}", port.address));
        let mut etcd = Command::new(program("etcd"));
        etcd.env_clear().current_dir(folder.path()).arg("--data-dir=etcd").args(etcd_flags);
        etcd.args(["--listen-client-urls", &client, "--advertise-client-urls", &client]);
        etcd.args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer]);
        etcd.arg(format!("--initial-cluster=default={peer}"));
        // etcd 3.4 calls itself experimental on Arm, and wants to be told so.
        etcd.envs(cfg!(target_arch = "aarch64").then_some(("ETCD_UNSUPPORTED_ARCH", "arm64")));

        let mut plane = Self {
            apiserver: None,
            etcd: Process::spawn("etcd", &mut etcd),
            port: ReservedPort::new(),
            etcd_ports,
            tls: TlsFiles::write(&folder, Authority::usual()),
            folder,
        };
        plane.write_credentials();
        plane.restart().await;
        plane.install_crds().await;
        plane
    }

    /// It signs the certificate, named `front-proxy`, with which API servers call aggregated APIs.
    pub fn proxy_authority() -> &'static Authority {
        static AUTHORITY: LazyLock<Authority> = LazyLock::new(|| Authority::new("proxies"));
        &AUTHORITY
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }

    pub async fn api(&self) -> Api {
        Api::connect(&self.kubeconfig()).await
    }

    /// A new namespace, whose name starts with `prefix`.
    pub async fn namespace(&self, prefix: &str) -> Namespace {
        Namespace::create(self.kubeconfig(), prefix).await
    }

    /// Of the API server and of etcd.
    pub fn usage(&self) -> Option<[Usage; 2]> {
        Some([self.apiserver.as_ref()?.usage()?, self.etcd.usage()?])
    }

    /// Kills the API server. etcd keeps its data.
    pub fn stop(&mut self) {
        self.apiserver = None;
    }

    /// Starts a new API server on the same port, and waits until it is ready.
    pub async fn restart(&mut self) {
        self.stop();
        let mut apiserver = Process::spawn("kube-apiserver", &mut self.apiserver_command());
        let api = self.api().await;
        let readiness = async || {
            apiserver.assert_running();
            api.call(Method::GET, "/readyz", &Value::Null).await.map(|answer| answer.status)
        };
        eventually("the API server", readiness, |status| matches!(status, Ok(StatusCode::OK))).await.unwrap();
        self.apiserver = Some(apiserver);
    }

    /// Freezes the API server: connections stay open, and nothing is answered.
    pub fn pause(&mut self) {
        self.apiserver.as_mut().unwrap().signal("STOP");
    }

    pub fn resume(&mut self) {
        self.apiserver.as_mut().unwrap().signal("CONT");
    }

    fn apiserver_command(&self) -> Command {
        let mut command = Command::new(program("kube-apiserver"));
        command.env_clear().current_dir(self.folder.path());
        command.arg(format!("--etcd-servers=http://{}", self.etcd_ports[0].address));
        command.arg(format!("--secure-port={}", self.port.address.port()));
        for flag in ["--tls-cert-file", "--service-account-key-file"] {
            command.arg(flag).arg(&self.tls.certificate);
        }
        for flag in ["--tls-private-key-file", "--service-account-signing-key-file"] {
            command.arg(flag).arg(&self.tls.key);
        }
        command.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=198.18.0.0/24",
            "--service-account-issuer=https://localhost",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--disable-admission-plugins=ServiceAccount",
            "--proxy-client-cert-file=proxy.crt",
            "--proxy-client-key-file=proxy.key",
            "--requestheader-client-ca-file=proxy-ca.crt",
            "--requestheader-allowed-names=front-proxy",
            "--requestheader-username-headers=X-Remote-User",
        ]);
        command
    }

    fn write_credentials(&self) {
        let proxy = Self::proxy_authority().client_named("front-proxy");
        self.folder.write("proxy.crt", proxy.certificate);
        self.folder.write("proxy.key", proxy.key);
        self.folder.write("proxy-ca.crt", Self::proxy_authority().certificate());
        self.folder.write("tokens.csv", format!("{TOKEN},admin,1,system:masters\n"));
        let server = format!("https://{}", self.port.address);
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "admin" } }],
            "clusters": [{ "name": "test", "cluster": { "server": server, "certificate-authority": self.tls.client_ca } }],
            "users": [{ "name": "admin", "user": { "token": TOKEN } }],
        });
        self.folder.write("kubeconfig", kubeconfig.to_string());
    }

    async fn install_crds(&self) {
        let api = self.api().await;
        for crd in manifest::parse(&Launch::new(["crds"]).run().await.success()).unwrap() {
            let path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions?fieldValidation=Strict";
            api.create(path, &crd.object).await;
            let (plural, group) = crd.name().split_once('.').unwrap();
            let path = format!("/apis/{group}/v1/{plural}");
            let list = async || api.call(Method::GET, &path, &Value::Null).await.unwrap();
            eventually(crd.name(), list, |answer| answer.status == 200).await;
        }
    }
}

fn program(name: &str) -> PathBuf {
    let assets = env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
    let search_path = env::var_os("PATH").unwrap_or_default();
    let mut places = assets.into_iter().chain(env::split_paths(&search_path)).map(|folder| folder.join(name));
    let found = places.find(|path| path.is_file()).and_then(|path| std::path::absolute(path).ok());
    found.unwrap_or_else(|| {
        panic!("{name} is not in KUBEBUILDER_ASSETS or PATH; use tests/run, which installs it")
    })
}
