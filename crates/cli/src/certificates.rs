//! `muster certificates`: the charts' Job. Where a chart is only rendered, Helm can neither keep a CA nor read a
//! Secret, so this does in the cluster what `muster.generate` in the common chart does.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use muster_net::Certificate;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::issue::{self, KeyAndCertificate};
use crate::kubernetes::{ADMISSION, Cluster, Object, secret_entry};
use crate::progress::{Poller, say};

const CA_DAYS: u16 = 3650;
const FIRST_CLIENT_DAYS: u16 = 90;
const HOSTS: &str = "muster.dev/hosts";
/// In the CA's Secret: the one before it, which stays trusted.
const PREVIOUS: &str = "previous.crt";
/// For what is applied after the Job.
const WAIT: Duration = Duration::from_mins(5);

#[derive(clap::Args)]
pub struct Args {
    /// The cluster to change [default: the one this Pod runs in]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// That of the Secrets
    #[arg(long)]
    namespace: String,
    /// The Secret of the serving certificate
    #[arg(long)]
    secret: String,
    /// Make that Secret and NAME-ca if they are absent
    #[arg(long, value_name = "NAME", requires = "hosts")]
    generate: Option<String>,
    /// What the certificate must name, as JSON with `names` and `ips`
    #[arg(long)]
    hosts: Option<String>,
    /// How long it lasts
    #[arg(long, default_value_t = 1825)]
    days: u16,
    /// Also make the Secret NAME-client
    #[arg(long, requires = "generate")]
    first_client: bool,
    /// A MutatingWebhookConfiguration to put the CA in
    #[arg(long, value_name = "NAME")]
    mutating: Vec<String>,
    /// A ValidatingWebhookConfiguration to put it in
    #[arg(long, value_name = "NAME")]
    validating: Vec<String>,
    /// An APIService to put it in
    #[arg(long, value_name = "NAME")]
    api_service: Vec<String>,
}

#[derive(Deserialize)]
struct Hosts {
    names: Vec<String>,
    ips: Vec<String>,
}

struct Job {
    cluster: Cluster,
    args: Args,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let job = Job { cluster: Cluster::own(args.kubeconfig.as_deref()).await?, args };
    let id = job.secret(&job.args.secret);
    let Some((name, hosts)) = job.args.generate.as_ref().zip(job.args.hosts.as_ref()) else {
        let bundle = entry(&job.await_object(&id).await?, "ca.crt")?;
        return job
            .inject(&bundle.with_context(|| format!("put ca.crt in {id}, or set api.caBundle"))?)
            .await;
    };
    let old = job.cluster.find(&id).await?.unwrap_or_default();
    let (ca, previous) = job.ca(name, &old).await?;
    let bundle = ca.certificate.clone() + &previous;
    // First, so that the API server trusts whichever certificate a Pod has.
    job.inject(&bundle).await?;
    let serving = match pair(&old)? {
        Some(kept) if old["metadata"]["annotations"][HOSTS] == *hosts => kept,
        _ => {
            let Hosts { names, ips } = serde_json::from_str(hosts).context("--hosts")?;
            issue::server(&ca, name, &[names, ips].concat(), job.args.days, Timestamp::now())?
        }
    };
    job.save(&id, &serving, ("ca.crt", &bundle), json!({ HOSTS: hosts })).await?;
    if job.args.first_client {
        let id = job.secret(&format!("{name}-client"));
        let days = job.args.days.min(FIRST_CLIENT_DAYS);
        let client = match pair(&job.cluster.find(&id).await?.unwrap_or_default())? {
            Some(kept) => kept,
            None => issue::client(&format!("{name} first client"), days, Timestamp::now())?,
        };
        job.save(&id, &client, ("ca.crt", &bundle), json!({})).await?;
    }
    Ok(())
}

impl Job {
    fn secret(&self, name: &str) -> Object {
        Object::new("secrets", &self.args.namespace, name)
    }

    /// With the one before it, which signed `serving` if the CA's Secret has been deleted.
    async fn ca(&self, name: &str, serving: &Value) -> anyhow::Result<(KeyAndCertificate, String)> {
        let id = self.secret(&format!("{name}-ca"));
        let stored = self.cluster.find(&id).await?.unwrap_or_default();
        if let Some(ca) = pair(&stored)? {
            return Ok((ca, entry(&stored, PREVIOUS)?.unwrap_or_default()));
        }
        let previous = entry(serving, "ca.crt")?.map(|pem| Certificate::all_in("ca.crt", pem.as_bytes()));
        let previous =
            previous.transpose()?.into_iter().flatten().take(2).map(|it| it.pem()).collect::<String>();
        let ca = issue::ca(&format!("{name} CA"), CA_DAYS, Timestamp::now())?;
        self.save(&id, &ca, (PREVIOUS, &previous), json!({})).await?;
        Ok((ca, previous))
    }

    /// With server-side apply, since RBAC can then limit creation to a name.
    async fn save(
        &self,
        id: &Object,
        pair: &KeyAndCertificate,
        (key, more): (&str, &str),
        mut annotations: Value,
    ) -> anyhow::Result<()> {
        // It may once have been rendered, and so count as the release's.
        annotations["argocd.argoproj.io/sync-options"] = "Prune=false".into();
        let [certificate, private, more] =
            [&*pair.certificate, &pair.key, more].map(|it| BASE64_STANDARD.encode(it));
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": { "name": id.name, "annotations": annotations },
            "type": "kubernetes.io/tls",
            "data": { "tls.crt": certificate, "tls.key": private, key: more },
        });
        self.cluster.call("apply", id, "?fieldManager=muster&force=true", Some(&secret)).await?;
        say(format_args!("{id} is up to date"));
        Ok(())
    }

    async fn inject(&self, bundle: &str) -> anyhow::Result<()> {
        let bundle = BASE64_STANDARD.encode(bundle);
        let Args { mutating, validating, api_service, .. } = &self.args;
        for (resource, names) in
            [(ADMISSION[0], mutating), (ADMISSION[1], validating), ("apiservices", api_service)]
        {
            for id in names.iter().map(|name| Object::new(resource, "", name)) {
                let mut object = self.await_object(&id).await?;
                let mut patch = json!({ "spec": { "caBundle": bundle } });
                if let Some(webhooks) = object["webhooks"].as_array_mut() {
                    webhooks.iter_mut().for_each(|it| it["clientConfig"]["caBundle"] = json!(bundle));
                    let version = json!({ "resourceVersion": object["metadata"]["resourceVersion"] });
                    patch = json!({ "metadata": version, "webhooks": object["webhooks"] });
                }
                self.cluster.patch(&id, &patch).await?;
                say(format_args!("{id} trusts the CA"));
            }
        }
        Ok(())
    }

    async fn await_object(&self, id: &Object) -> anyhow::Result<Value> {
        let mut wait = Poller::new(WAIT);
        loop {
            if let Some(object) = self.cluster.find(id).await? {
                return Ok(object);
            }
            wait.again(format!("{id} does not exist")).await.map_err(|blocker| anyhow!(blocker))?;
        }
    }
}

fn entry(secret: &Value, key: &str) -> anyhow::Result<Option<String>> {
    Ok(secret_entry(secret, key)?.map(String::from_utf8).transpose()?)
}

fn pair(secret: &Value) -> anyhow::Result<Option<KeyAndCertificate>> {
    let both = entry(secret, "tls.crt")?.zip(entry(secret, "tls.key")?);
    Ok(both.map(|(certificate, key)| KeyAndCertificate { certificate, key }))
}
