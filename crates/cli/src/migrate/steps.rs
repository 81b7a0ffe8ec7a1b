//! The steps of a plan. Each may be taken twice, and none is done until its effect is seen.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use serde_json::{Value, json};

use super::agent::{Agent, Manifest};
use super::agones::Agones;
use super::switches::{self, Switch};
use super::writes::{apply, edit};
use super::{probes, schema};
use crate::kubernetes::{ADMISSION, Cluster, Object, items};
use crate::progress::Poller;

/// While Muster's webhooks are registered and out of reach, nobody can make a server.
const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct Site<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) agones: &'a Agones,
    pub(super) agent: &'a Agent,
    pub(super) timeout: Duration,
}

pub(super) enum Step<'a> {
    AwaitAgent,
    AwaitExtensions,
    KeepCopy,
    ExtendDefinitions,
    RegisterAgent,
    UnregisterAgent,
    AgonesWebhooks(Switch),
    AgonesApi(Switch),
    AgonesController(Switch),
    VerifyTakeover,
    Adopt(&'a Manifest),
    Delete(Object),
}

impl fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::AwaitAgent => "Wait until Muster's agent is ready",
            Self::AwaitExtensions => "Wait until Agones' extensions are ready",
            Self::KeepCopy => "Store what an undo needs",
            Self::ExtendDefinitions => "Add Muster's fields to Agones' definitions",
            Self::RegisterAgent => {
                "Register Muster's webhooks and admission policies, and see that they answer"
            }
            Self::UnregisterAgent => {
                "Remove Muster's webhooks and admission policies, and see that Agones' answer"
            }
            Self::AgonesWebhooks(Switch::Off) => "Turn Agones' webhooks off",
            Self::AgonesWebhooks(Switch::On) => "Turn Agones' webhooks on",
            Self::AgonesApi(Switch::Off) => "Lead the GameServerAllocation API to Muster",
            Self::AgonesApi(Switch::On) => "Lead the GameServerAllocation API back to Agones",
            Self::AgonesController(Switch::Off) => {
                "Scale Agones' controller to 0, upon which Muster's starts"
            }
            Self::AgonesController(Switch::On) => {
                "Scale Agones' controller up, upon which Muster's stands down"
            }
            Self::VerifyTakeover => "See that Muster's webhooks, API and controller are at work",
            Self::Adopt(manifest) => return write!(f, "Give {} to Muster's release", manifest.id),
            Self::Delete(object) => return write!(f, "Delete {object}"),
        })
    }
}

impl Step<'_> {
    pub(super) async fn take(&self, site: &Site<'_>) -> anyhow::Result<()> {
        let Site { cluster, agones, agent, .. } = *site;
        match self {
            Self::AwaitAgent => {
                site.until(async || probes::is_available(cluster, &agent.deployment()).await).await
            }
            Self::AwaitExtensions => {
                let extensions = agones.object("deployments", "agones-extensions");
                site.until(async || probes::is_available(cluster, &extensions).await).await
            }
            Self::KeepCopy => apply(cluster, &agent.copy).await,
            Self::ExtendDefinitions => {
                for ours in &agent.definitions {
                    edit(cluster, &ours.id, |theirs| schema::extend_definition(theirs, &ours.body)).await?;
                }
                Ok(())
            }
            Self::RegisterAgent => site.register_agent().await,
            Self::UnregisterAgent => {
                site.unregister_agent().await?;
                // Agones can be installed without them.
                if site.agones_webhooks().await?.iter().all(|(resource, _)| *resource != ADMISSION[1]) {
                    return Ok(());
                }
                site.until(async || probes::agones_admits(cluster, site.game_namespace()).await).await
            }
            Self::AgonesWebhooks(switch) => site.switch_webhooks(*switch).await,
            Self::AgonesApi(switch) => site.switch_api(*switch).await,
            Self::AgonesController(switch) => site.switch_controller(*switch).await,
            Self::VerifyTakeover => site.verify_takeover().await,
            Self::Adopt(manifest) if manifest.body["kind"] == "APIService" => {
                apply(cluster, manifest).await?;
                edit(cluster, &manifest.id, switches::forget_way_back).await
            }
            Self::Adopt(manifest) => apply(cluster, manifest).await,
            Self::Delete(object) => cluster.delete(object).await,
        }
    }
}

impl Site<'_> {
    fn game_namespace(&self) -> &str {
        self.agent.settings.game_namespaces.first().map_or("default", String::as_str)
    }

    async fn register_agent(&self) -> anyhow::Result<()> {
        let mut is_first_time = false;
        for manifest in &self.agent.admission {
            is_first_time |= self.cluster.find(&manifest.id).await?.is_none();
            apply(self.cluster, manifest).await?;
        }
        let briefly = Site { timeout: self.timeout.min(WEBHOOK_TIMEOUT), ..*self };
        let answered =
            briefly.until(async || probes::muster_admits(self.cluster, self.game_namespace()).await).await;
        // Agones' controller is held up by them too.
        if answered.is_err() && (is_first_time || self.agones.controller["spec"]["replicas"] != 0) {
            self.switch_webhooks(Switch::On).await?;
            self.unregister_agent().await?;
            return answered.context("Muster's webhooks did not answer, and were removed again");
        }
        answered
    }

    async fn unregister_agent(&self) -> anyhow::Result<()> {
        for manifest in &self.agent.admission {
            self.cluster.delete(&manifest.id).await?;
        }
        self.cluster.delete(&probes::probe_set(self.game_namespace())).await
    }

    /// The configurations that hold any, each with its resource.
    async fn agones_webhooks(&self) -> anyhow::Result<Vec<(&'static str, Value)>> {
        let mut found = Vec::new();
        for resource in [ADMISSION[0], ADMISSION[1]] {
            let all = self.cluster.list(&Object::new(resource, "", ""), "").await?.into_iter();
            let theirs = all.filter(|it| items(&it["webhooks"]).iter().any(|it| self.agones.serves(it)));
            found.extend(theirs.map(|configuration| (resource, configuration)));
        }
        Ok(found)
    }

    async fn switch_webhooks(&self, switch: Switch) -> anyhow::Result<()> {
        let change = |configuration: &mut Value| {
            let webhooks = configuration["webhooks"].as_array_mut().into_iter().flatten();
            webhooks.filter(|it| self.agones.serves(it)).for_each(|it| switches::webhook(it, switch));
        };
        for (resource, found) in self.agones_webhooks().await? {
            edit(self.cluster, &Object::of(resource, &found), change).await?;
        }
        Ok(())
    }

    /// Agones can be installed without an APIService. Then there is no way back, and an undo leaves none.
    async fn switch_api(&self, switch: Switch) -> anyhow::Result<()> {
        let (cluster, api) = (self.cluster, &self.agent.api_service);
        match (switch, cluster.find(&api.id).await?) {
            (Switch::Off, None) => apply(cluster, api).await?,
            (Switch::Off, Some(_)) => {
                edit(cluster, &api.id, |it| switches::lead_to_agent(it, &api.body)).await?
            }
            (Switch::On, None) => return Ok(()),
            (Switch::On, Some(_)) => edit(cluster, &api.id, |it| switches::lead_back(it, &api.body)).await?,
        }
        if switch == Switch::On && switches::leads_to(&cluster.get(&api.id).await?, &api.body) {
            return cluster.delete(&api.id).await;
        }
        self.until(async || probes::api_answers(cluster, &api.id).await).await
    }

    async fn switch_controller(&self, switch: Switch) -> anyhow::Result<()> {
        let Self { cluster, agones, .. } = *self;
        edit(cluster, &agones.deployment(), |deployment| switches::controller(deployment, switch)).await?;
        if switch == Switch::On {
            return self.until(async || probes::agones_controls(cluster, agones).await).await;
        }
        self.until(async || probes::agones_has_stopped(cluster, agones).await).await?;
        // A replica that took it while stopping would hold Muster's controller back until it expires.
        if cluster.find(&agones.lease()).await?.is_some() {
            cluster.patch(&agones.lease(), &json!({ "spec": { "holderIdentity": "" } })).await?;
        }
        Ok(())
    }

    async fn verify_takeover(&self) -> anyhow::Result<()> {
        let (cluster, namespace, api) = (self.cluster, self.game_namespace(), &self.agent.api_service);
        let is_stopped = cluster.get(&self.agones.deployment()).await?["spec"]["replicas"] == 0;
        let leads_to_agent = switches::leads_to(&cluster.get(&api.id).await?, &api.body);
        ensure!(is_stopped && leads_to_agent, "Agones is in charge; run `muster migrate takeover`");
        self.until(async || probes::muster_admits(cluster, namespace).await).await?;
        self.until(async || probes::api_answers(cluster, &api.id).await).await?;
        // An interrupted run may have left one, whose status proves nothing.
        cluster.delete(&probes::probe_set(namespace)).await?;
        let outcome = self.until(async || probes::muster_controls(cluster, namespace).await).await;
        cluster.delete(&probes::probe_set(namespace)).await.and(outcome)
    }

    async fn until(&self, probe: impl AsyncFn() -> anyhow::Result<Option<String>>) -> anyhow::Result<()> {
        let mut wait = Poller::new(self.timeout);
        while let Some(obstacle) = probe().await? {
            wait.again(obstacle).await.map_err(|obstacle| anyhow!(obstacle))?;
        }
        Ok(())
    }
}
