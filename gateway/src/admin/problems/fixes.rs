//! What to do about each problem.

use muster_model::admin_api::{CertificateRole, DownCause, FleetStock};
use muster_model::shortage::ShortageCause;

pub(super) const POLICY_SOURCE: &str = "Mend the file, or the gateway's access to its API server. \
    Do not restart the gateway first: its last good policies are only in memory.";
pub(super) const NO_POLICY: &str =
    "Add a cluster with `muster join`, or check --policies and --watch-namespace.";
pub(super) const TLS_FILES: &str = "Mend the files before the gateway restarts, or it will not start.";
pub(super) const CALLERS_FILE: &str =
    "Mend the --callers file before the gateway restarts, or it will not start.";
pub(super) const AGENT_CALLERS_FILE: &str =
    "Mend the file before the agent restarts, or it will not start. Its log has the cause.";
pub(super) const BUSY: &str = "Undrain or add a cluster, let requests use more of them, or give its API server and etcd more CPU and faster disks.";
pub(super) const BROKEN_POLICY: &str =
    "Mend the policy or its Secret, or delete it. The change applies at once.";
pub(super) const POLICY_WARNING: &str = "Mend or remove that annotation. The policy is in use without it.";
pub(super) const EMPTY_TARGET: &str = "Correct spec.connectionInfo.namespace, or create a Fleet there. \
    If it has one, check the agent's --watch-namespace and --callers.";
pub(super) const HANDSHAKE: &str = "Run `muster join` again, or mend the policy's Secret and serverCa. \
    Until then restart neither the gateway nor the agent.";
pub(super) const REFUSED_CLIENT: &str = "If the client is yours, renew its certificate, or add its issuer to \
    --client-ca. If not, close the port to that address.";

pub(super) fn of_outage(cause: DownCause, address: &str) -> &'static str {
    match cause {
        // To expect the name that it showed would hand the link to whoever that is.
        DownCause::ServerName | DownCause::ServerCertificate if address.starts_with("link://") => {
            "Check that the real agent runs, and that its certificate is current, has the link's name and is from the \
             policy's CA. This connection may be a stranger's, so do not change the policy to fit it."
        }
        DownCause::Silent | DownCause::Unreachable => {
            "Check that the agent's Pods run, and that the network and its firewalls let the gateway and the agent meet."
        }
        DownCause::UnknownHost => "Correct the policy's allocationEndpoints, or the DNS record.",
        DownCause::ConnectionRefused => {
            "Check that the agent's Pods are Ready, and the port in the policy's allocationEndpoints."
        }
        DownCause::NoLink => {
            "Check that the agent's Pods run, and that its --link-to reaches every gateway replica. Its log says why not."
        }
        DownCause::ClientCertificate => {
            "Run `muster join --rotate`, or put a certificate that the agent's --client-ca trusts in the policy's Secret."
        }
        DownCause::ServerCertificate => {
            "Renew the agent's certificate if it has expired. If its CA has changed, run `muster join` again, \
             or put the new CA in the policy's serverCa."
        }
        DownCause::ServerName => {
            "Add the endpoint's host to the agent's certificate, or annotate the policy with muster.dev/server-name."
        }
        DownCause::Protocol => {
            "Check the endpoint's port, the policy's muster.dev/plaintext, and that any proxy passes HTTP/2 on."
        }
        DownCause::BehindProxy => "Check the proxy's route, and that the Pods behind it are Ready.",
        DownCause::NotServing => {
            "Read the allocator's log: it is starting or stopping, or its health check fails."
        }
        DownCause::Stalled => {
            "Check the cluster's API server, and read the agent's log for a missing right or CRD."
        }
        DownCause::WritesRefused => "Mend the admission rule that refuses the agent, or the agent's RBAC.",
        DownCause::StaleWatch => {
            "Look for a proxy that buffers or cuts watches between the agent and its API server."
        }
        DownCause::CallerDenied => "Add this gateway's certificate to the agent's --callers file.",
        DownCause::Ejected => "Read the errors in `muster explain` and in the allocator's log.",
    }
}

pub(super) fn of_shortage(cause: ShortageCause, fleet: &FleetStock) -> String {
    let FleetStock { namespace, name, .. } = fleet;
    let pods = format!("`kubectl -n {namespace} describe gameservers,pods`");
    let events = format!("`kubectl -n {namespace} events --types=Warning`");
    let (action, look) = match cause {
        ShortageCause::Crashing => (
            "Mend the game, or roll its template back",
            format!("`kubectl -n {namespace} logs POD --all-containers`"),
        ),
        ShortageCause::ImagePull => ("Correct the image's name, push it, or add a pull secret", pods),
        ShortageCause::Unschedulable => {
            ("Add nodes, or ease the template's requests, selectors and tolerations", events)
        }
        ShortageCause::NoFreePort => ("Add nodes, or widen the controller's port range", events),
        ShortageCause::Quota => {
            ("Raise the quota", format!("`kubectl -n {namespace} describe resourcequota`"))
        }
        ShortageCause::Refused => {
            ("Mend the template, or the quota or admission rule that refuses it", events)
        }
        ShortageCause::NeverReady => {
            ("Check that the image can be pulled, and that the game calls Ready", pods)
        }
        ShortageCause::NotCreated => {
            ("Check that a controller runs and serves this namespace, and read its log", events)
        }
        ShortageCause::Unusable => {
            ("Check the nodes, the controller and the agent's log", "`kubectl get nodes`".into())
        }
        ShortageCause::Other
        | ShortageCause::ScaledToZero
        | ShortageCause::AllInUse
        | ShortageCause::Starting => {
            ("Mend what holds it back", format!("`kubectl -n {namespace} describe fleet {name}`"))
        }
    };
    format!("{action}. In that cluster, {look} tells more.")
}

/// What to call it, and its fix.
pub(super) fn of_certificate(role: CertificateRole) -> (&'static str, &'static str) {
    match role {
        CertificateRole::Serving => {
            ("its serving certificate", "Renew --tls-cert. New files apply without a restart.")
        }
        CertificateRole::ClientCa => (
            "its client CA",
            "Add its successor to --client-ca and renew its clients' certificates. Then remove it.",
        ),
        CertificateRole::Client => {
            ("its client certificate", "Run `muster join --rotate`, or renew tls.crt in the policy's Secret.")
        }
        CertificateRole::ServerCa => (
            "its server CA",
            "Renew the agent's CA. Then run `muster join` again, or put the new CA in the policy's serverCa.",
        ),
        CertificateRole::Server => ("the cluster's certificate", "Renew the agent's --tls-cert."),
        CertificateRole::Unknown => ("a certificate", "Renew it."),
    }
}
