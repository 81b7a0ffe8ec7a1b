//! The values of the agent's chart that carry Agones' settings over.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use muster_model::quantity::Quantity;
use muster_model::resources::{ListLimit, Port};
use serde::Serialize;
use serde_json::Value;

use super::agones::{Agones, DEFAULT_SDK_ACCOUNT, variable_of};
use crate::kubernetes::{Cluster, Object, items, text};

const LIST_CAPACITY: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/lists/additionalProperties/properties/capacity/maximum";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Values {
    mode: &'static str,
    pub(super) game_namespaces: BTreeSet<String>,
    pub(super) games: Games,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    extra_args: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Games {
    pub(super) port_ranges: BTreeMap<String, String>,
    pub(super) max_list_capacity: i64,
    pub(super) cloud_product: String,
    /// False if the SDK's account has settings that the chart would remove.
    pub(super) create_service_account: bool,
    /// An earlier release may have turned it off.
    create_disruption_budget: bool,
    pub(super) other_service_accounts: BTreeSet<String>,
    sidecar: BTreeMap<&'static str, BTreeMap<&'static str, String>>,
}

impl Values {
    /// `accounts` are all that are named as Agones' SDK account or as Muster's.
    pub(super) async fn of(cluster: &Cluster, agones: &Agones, accounts: &[Value]) -> anyhow::Result<Self> {
        let definition = Object::new("customresourcedefinitions", "", "gameservers.agones.dev");
        let capacity = cluster.get(&definition).await?.pointer(LIST_CAPACITY).and_then(Value::as_f64);
        let allocator =
            cluster.find(&agones.object("deployments", "agones-allocator")).await?.unwrap_or_default();
        let status = Some(variable_of(&allocator, "HTTP_UNALLOCATED_STATUS_CODE"))
            .filter(|it| !["", "429"].contains(it));
        let own_accounts = accounts.iter().filter(|account| agones.owns(account));
        let cloud_product =
            Some(agones.variable("CLOUD_PRODUCT")).filter(|it| !it.is_empty()).unwrap_or("auto");
        let amounts = |kind: &str| {
            let amount = |name: &'static str| {
                (name, agones.variable(&format!("SIDECAR_{}_{kind}", name.to_uppercase())).to_owned())
            };
            // A request of 0 must override the chart's default.
            let counts = |amount: &str| amount.parse::<Quantity>().is_ok_and(|it| it.is_positive());
            ["cpu", "memory"]
                .map(amount)
                .into_iter()
                .filter(|(name, it)| counts(it) || (*name, kind, &**it) == ("cpu", "REQUEST", "0"))
                .collect()
        };
        let games = Games {
            port_ranges: port_ranges(agones)?,
            max_list_capacity: (capacity.unwrap_or_default() as i64).max(ListLimit::default().get()),
            cloud_product: cloud_product.into(),
            create_service_account: !accounts.iter().any(is_customised),
            create_disruption_budget: true,
            other_service_accounts: [agones.sdk_account()]
                .into_iter()
                .filter(|it| *it != DEFAULT_SDK_ACCOUNT)
                .map(Into::into)
                .collect(),
            sidecar: [("requests", amounts("REQUEST")), ("limits", amounts("LIMIT"))].into(),
        };
        Ok(Self {
            mode: "migrate",
            game_namespaces: own_accounts.map(|it| text(&it["metadata"]["namespace"]).into()).collect(),
            games,
            extra_args: Vec::from_iter(
                status.map(|status| format!("--http-unallocated-status-code={status}")),
            ),
        })
    }
}

fn port_ranges(agones: &Agones) -> anyhow::Result<BTreeMap<String, String>> {
    let named = Some(agones.variable("ADDITIONAL_PORT_RANGES")).filter(|it| !it.is_empty()).unwrap_or("{}");
    let mut ranges: BTreeMap<String, [u16; 2]> =
        serde_json::from_str(named).context("cannot read ADDITIONAL_PORT_RANGES of Agones' controller")?;
    let bound = |name| {
        agones.variable(name).parse().with_context(|| format!("cannot read {name} of Agones' controller"))
    };
    ranges.insert(Port::DEFAULT_RANGE.into(), [bound("MIN_PORT")?, bound("MAX_PORT")?]);
    Ok(ranges.into_iter().map(|(name, [first, last])| (name, format!("{first}-{last}"))).collect())
}

fn is_customised(account: &Value) -> bool {
    let is_bookkeeping =
        |key: &&String| key.contains("helm.sh/") || key.starts_with("kubectl.kubernetes.io/");
    let mut annotations = account["metadata"]["annotations"].as_object().into_iter().flat_map(|it| it.keys());
    account["metadata"]["name"] == DEFAULT_SDK_ACCOUNT
        && (!items(&account["imagePullSecrets"]).is_empty() || !annotations.all(|key| is_bookkeeping(&key)))
}
