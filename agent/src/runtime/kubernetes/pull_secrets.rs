//! Adds the SDK server's pull secrets to a Pod, beside those of its game.

use std::time::Duration;

use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{Api, Client};
use moka::sync::Cache;
use serde_json::{Value, json};

use crate::store::Key;

const ACCOUNT_MEMORY: Duration = Duration::from_secs(5);
const MAX_ACCOUNTS: u64 = 1024;

pub(super) struct PullSecrets {
    client: Client,
    own: Vec<Value>,
    of_accounts: Cache<Key, Vec<Value>>,
}

impl PullSecrets {
    /// `None` if there are no `names`.
    pub(super) fn new(client: Client, names: &[String]) -> Option<Self> {
        let own =
            Vec::from_iter(names.iter().filter(|it| !it.is_empty()).map(|name| json!({ "name": name })));
        let of_accounts = Cache::builder().max_capacity(MAX_ACCOUNTS).time_to_live(ACCOUNT_MEMORY).build();
        (!own.is_empty()).then_some(Self { client, own, of_accounts })
    }

    /// Kubernetes gives a Pod its account's secrets only if it names none itself, so those are named here too.
    pub(super) async fn add_to(&self, pod: &mut Value, namespace: &str) -> kube::Result<()> {
        let spec = &mut pod["spec"];
        let mut secrets = spec["imagePullSecrets"].as_array().cloned().unwrap_or_default();
        if secrets.is_empty() {
            let named = |field: &&str| spec[*field].as_str().filter(|name| !name.is_empty());
            let account = ["serviceAccountName", "serviceAccount"].iter().find_map(named);
            secrets = self.of_account(Key::new(namespace, account.unwrap_or("default"))).await?;
        }
        secrets.extend(Vec::from_iter(self.own.iter().filter(|it| !secrets.contains(it)).cloned()));
        spec["imagePullSecrets"] = secrets.into();
        Ok(())
    }

    async fn of_account(&self, account: Key) -> kube::Result<Vec<Value>> {
        if let Some(known) = self.of_accounts.get(&account) {
            return Ok(known);
        }
        let accounts = Api::<ServiceAccount>::namespaced(self.client.clone(), &account.namespace);
        // The API server will refuse the Pod, and name the missing account.
        let Some(found) = accounts.get_opt(&account.name).await? else { return Ok(Vec::new()) };
        let secrets = Vec::from_iter(found.image_pull_secrets.into_iter().flatten().map(|it| json!(it)));
        self.of_accounts.insert(account, secrets.clone());
        Ok(secrets)
    }
}
