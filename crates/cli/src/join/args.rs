//! The flags of `muster join`.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use muster_model::validation::{check_label_key, check_label_value, is_dns_subdomain};
use muster_net::text_files::read_pem;
use muster_net::{Address, Certificate, EndpointAddress};
use muster_process::flags::{duration, namespace};

const EXAMPLES: &str = "\
Examples:
  # Set up trust both ways, and write the region's policy
  muster join --region-context eu-west --gateway-context hub --weight 70
  # For a region that accepts no connection from outside
  muster join --region-context edge --gateway-context hub --link
  # Print the objects instead, for GitOps
  muster join --region-context eu-west --gateway-context hub --print";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The kubeconfig context of the cluster that runs the agent
    #[arg(long, env = "MUSTER_REGION_CONTEXT", value_name = "CONTEXT")]
    pub(super) region_context: String,
    /// The kubeconfig context of the cluster that runs the gateway
    #[arg(long, env = "MUSTER_GATEWAY_CONTEXT", value_name = "CONTEXT")]
    pub(super) gateway_context: String,
    /// The file that holds both contexts [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, env = "MUSTER_KUBECONFIG", value_name = "FILE")]
    pub(super) kubeconfig: Option<PathBuf>,
    /// The name of the policy and of its cluster [default: the agent's cluster name]
    #[arg(long, env = "MUSTER_NAME", value_parser = name)]
    pub(super) name: Option<String>,
    /// Where the gateway dials the agent; repeat for several [default: the Service's address]
    #[arg(long, env = "MUSTER_ENDPOINT", value_name = "ADDR", value_delimiter = ',', value_parser = endpoint)]
    pub(super) endpoint: Vec<Address>,
    /// Have the agent dial the gateway, for a region that accepts no connection. Both charts need link.enabled
    #[arg(long, env = "MUSTER_LINK", value_parser = BoolishValueParser::new())]
    pub(super) link: bool,
    /// With --link: where the agent dials; repeat for several [default: the address of the gateway's link Service]
    #[arg(long, env = "MUSTER_LINK_TO", value_name = "ADDR", value_delimiter = ',')]
    pub(super) link_to: Vec<Address>,
    /// Lower goes first [default: 1]
    #[arg(long, env = "MUSTER_PRIORITY", value_name = "N", value_parser = clap::value_parser!(i32).range(0..))]
    pub(super) priority: Option<i32>,
    /// The region's share among those of its priority [default: 100]
    #[arg(long, env = "MUSTER_WEIGHT", value_name = "N", value_parser = clap::value_parser!(i64).range(0..))]
    pub(super) weight: Option<i64>,
    /// A label for the policy; repeat for several [default: region=NAME]
    #[arg(long, env = "MUSTER_LABEL", value_name = "KEY=VALUE", value_delimiter = ',', value_parser = label)]
    pub(super) label: Vec<(String, String)>,
    /// Where to put the policy and its Secret [default: the first that the gateway reads]
    #[arg(long, env = "MUSTER_POLICY_NAMESPACE", value_name = "NAMESPACE", value_parser = namespace)]
    pub(super) policy_namespace: Option<String>,
    /// The game servers' namespace [default: the agent's only one, or the policy's]
    #[arg(long, env = "MUSTER_GAME_NAMESPACE", value_name = "NAMESPACE", value_parser = namespace)]
    pub(super) game_namespace: Option<String>,
    /// The agent's Service [default: the only one in its cluster]
    #[arg(long, env = "MUSTER_AGENT", value_name = "NAMESPACE/NAME", value_parser = service)]
    pub(super) agent: Option<(String, String)>,
    /// The gateway's Service [default: the only one in its cluster]
    #[arg(long, env = "MUSTER_GATEWAY", value_name = "NAMESPACE/NAME", value_parser = service)]
    pub(super) gateway: Option<(String, String)>,
    /// Change nothing, and print the objects for each cluster, with no private key
    #[arg(long, env = "MUSTER_PRINT", value_parser = BoolishValueParser::new())]
    pub(super) print: bool,
    /// As --print, and also print the Secret that holds the private key
    #[arg(long, env = "MUSTER_PRINT_KEY", value_parser = BoolishValueParser::new())]
    pub(super) print_key: bool,
    /// With --print: the certificate of a Secret that you supply yourself, as PEM
    #[arg(long, env = "MUSTER_CLIENT_CERT", value_name = "FILE")]
    pub(super) client_cert: Option<PathBuf>,
    /// Have the region trust this CA in place of one certificate, so that renewals need no further run. Supply the
    /// Secret muster-NAME yourself. Whoever the CA signs can allocate in the region
    #[arg(long, env = "MUSTER_GATEWAY_CA", value_name = "FILE", conflicts_with = "client_cert")]
    pub(super) gateway_ca: Option<PathBuf>,
    /// Replace the gateway's client certificate, without failing a call
    #[arg(long, env = "MUSTER_ROTATE", value_parser = BoolishValueParser::new())]
    pub(super) rotate: bool,
    /// How long calls made with an old certificate get to finish before trust in it ends
    #[arg(long, env = "MUSTER_DRAIN_TIME", value_name = "TIME", default_value = "10s", value_parser = duration)]
    pub(super) drain_time: Duration,
    /// Do not wait for the gateway to connect
    #[arg(long, env = "MUSTER_NO_CHECK", value_parser = BoolishValueParser::new())]
    pub(super) no_check: bool,
    /// The longest wait for each of: an address, the agents and the gateway
    #[arg(long, env = "MUSTER_TIMEOUT", value_name = "TIME", default_value = "3m", value_parser = duration)]
    pub(super) timeout: Duration,
}

impl Args {
    pub(super) fn only_prints(&self) -> bool {
        self.print || self.print_key
    }

    /// What the region is to trust, if a flag says so.
    pub(super) fn given_certificate(&self) -> anyhow::Result<Option<Certificate>> {
        let flags = [("--client-cert", &self.client_cert), ("--gateway-ca", &self.gateway_ca)];
        let Some((flag, Some(path))) = flags.into_iter().find(|(_, path)| path.is_some()) else {
            return Ok(None);
        };
        let mut all = Certificate::all_in(&format!("{flag} {}", path.display()), &read_pem(flag, path)?)?;
        anyhow::ensure!(self.gateway_ca.is_none() || all.len() == 1, "--gateway-ca takes a file with one CA");
        Ok(Some(all.swap_remove(0)))
    }

    /// clap's own rules would count a variable that is set to `false` as given.
    pub(super) fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(self.endpoint.len() <= 16, "a policy takes at most 16 endpoints");
        anyhow::ensure!(
            !self.link || self.endpoint.is_empty(),
            "with --link the gateway dials no --endpoint; --link-to says where the agent dials"
        );
        anyhow::ensure!(self.link || self.link_to.is_empty(), "--link-to goes with --link");
        anyhow::ensure!(
            !(self.rotate && (self.only_prints() || self.no_check)),
            "--rotate must watch each step take effect, so it cannot go with --print, --print-key or --no-check"
        );
        anyhow::ensure!(
            self.gateway_ca.is_none() || !(self.rotate || self.print_key),
            "with --gateway-ca the Secret is yours to supply and renew, so it cannot go with --rotate or --print-key"
        );
        anyhow::ensure!(
            self.client_cert.is_none() || (self.print && !self.print_key),
            "--client-cert goes with --print, and not with --print-key"
        );
        Ok(())
    }
}

pub(super) fn name(text: &str) -> Result<String, &'static str> {
    if is_dns_subdomain(text) && text.len() <= 63 {
        Ok(text.into())
    } else {
        Err("expected up to 63 lower-case letters, digits, dots and dashes")
    }
}

fn endpoint(text: &str) -> Result<Address, String> {
    if let Ok(EndpointAddress::Link(_)) = text.parse() {
        return Err("link:// cannot be dialled; give --link in place of --endpoint".into());
    }
    match text.parse::<Address>() {
        Ok(address) if address.asks_plaintext() => {
            Err("a joined region is dialled with TLS, not http://".into())
        }
        parsed => parsed.map_err(|error| error.to_string()),
    }
}

fn label(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    check_label_key(key).and(check_label_value(value))?;
    Ok((key.into(), value.into()))
}

fn service(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('/').and_then(|(left, right)| namespace(left).ok().zip(name(right).ok()));
    parts.ok_or("expected a Service, as NAMESPACE/NAME")
}
