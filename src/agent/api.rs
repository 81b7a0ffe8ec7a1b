//! The API role's flags.

use std::net::SocketAddr;
use std::path::PathBuf;

use muster_agent::api::KubernetesApi;
use muster_net::OpenTls;
use muster_process::flags::listen_address;
use muster_process::serving::{Lifecycle, ServingArgs};

#[derive(clap::Args)]
#[command(next_help_heading = "API")]
pub(super) struct ApiArgs {
    /// Where the Kubernetes API server calls the webhooks and the allocation API, with TLS
    #[arg(long, env = "MUSTER_API_LISTEN", value_name = "ADDR", default_value = "[::]:9443", value_parser = listen_address)]
    pub(super) api_listen: SocketAddr,
    /// That port's certificate, as PEM [default: --tls-cert]
    #[arg(long, env = "MUSTER_API_TLS_CERT", value_name = "FILE", requires = "api_tls_key")]
    api_tls_cert: Option<PathBuf>,
    /// Its private key, as PEM [default: --tls-key]
    #[arg(
        long,
        env = "MUSTER_API_TLS_KEY",
        value_name = "FILE",
        allow_hyphen_values = true,
        hide_env_values = true,
        requires = "api_tls_cert"
    )]
    api_tls_key: Option<PathBuf>,
}

impl ApiArgs {
    pub(super) fn tls(&self, has_allocator: bool, serving: &ServingArgs) -> anyhow::Result<OpenTls> {
        anyhow::ensure!(
            has_allocator,
            "the api role allocates through the allocator role; give --roles allocator,api"
        );
        let own = self.api_tls_cert.clone().zip(self.api_tls_key.clone());
        let Some((cert, key)) = own.or(serving.tls_cert.clone().zip(serving.tls_key.clone())) else {
            anyhow::bail!("the API server calls only over TLS; give --api-tls-cert and --api-tls-key");
        };
        Ok(OpenTls::load(cert, key)?)
    }
}

pub(super) struct ApiRole(pub(super) KubernetesApi);

#[async_trait::async_trait]
impl Lifecycle for ApiRole {
    async fn ready(&self) {
        self.0.ready().await;
    }
}
