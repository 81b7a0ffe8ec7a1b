//! Labels, and the selectors that choose by them.

use std::collections::BTreeMap;

use crate::validation::{Invalid, check_label_key, check_label_value, entry};

pub type Labels = BTreeMap<String, String>;
pub type Annotations = BTreeMap<String, String>;

/// Keys under this prefix are Muster's own: requests cannot set them and replies do not show them.
pub const RESERVED_PREFIX: &str = "muster.dev/";
/// Kubernetes' limit on an object's annotations, keys and values together.
pub const MAX_ANNOTATION_BYTES: usize = 256 * 1024;
/// On a policy.
pub const REGION_LABEL: &str = "region";
pub const FLEET_LABEL: &str = "agones.dev/fleet";
pub const SET_LABEL: &str = "agones.dev/gameserverset";
/// On a FleetAutoscaler: its Buffer rules grow with demand.
pub const FOLLOW_DEMAND: &str = "muster.dev/follow-demand";
/// On Agones' controller, while it is taken over: the replicas that it had.
pub const AGONES_REPLICAS: &str = "muster.dev/agones-replicas";
pub const LAST_ALLOCATED: &str = "agones.dev/last-allocated";
pub const ERRORED_AT: &str = "agones.dev/errored-at";
pub const DEV_ADDRESS: &str = "agones.dev/dev-address";
pub const AUTOSCALER_MAY_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
/// Holds a GameServer until its Pod is gone.
pub const FINALIZER: &str = "agones.dev/controller";
pub const SDK_VERSION: &str = "agones.dev/sdk-version";
/// The Agones release whose SDK Muster serves.
pub const COMPATIBLE_VERSION: &str = "1.60.0";

/// The empty selector matches everything.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct LabelSelector {
    pub match_labels: Labels,
    pub match_expressions: Vec<Expression>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Expression {
    pub key: String,
    pub operator: Operator,
    pub values: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl LabelSelector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self
                .match_expressions
                .iter()
                .all(|expression| expression.holds_for(labels.get(&expression.key)))
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        validate_labels("matchLabels", &self.match_labels)?;
        self.match_expressions.iter().enumerate().try_for_each(|(n, expression)| {
            expression.validate().map_err(|error| error.within(format_args!("matchExpressions[{n}]")))
        })
    }
}

impl Expression {
    pub(crate) fn holds_for(&self, value: Option<&String>) -> bool {
        let listed = || value.is_some_and(|value| self.values.contains(value));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }

    fn validate(&self) -> Result<(), Invalid> {
        check_label_key(&self.key).map_err(|reason| Invalid::new("key", reason))?;
        match (self.operator, self.values.is_empty()) {
            (Operator::In | Operator::NotIn, true) => {
                Err(Invalid::new("values", "In and NotIn need at least one value"))
            }
            (Operator::Exists | Operator::DoesNotExist, false) => {
                Err(Invalid::new("values", "Exists and DoesNotExist take no values"))
            }
            _ => self.values.iter().enumerate().try_for_each(|(n, value)| {
                check_label_value(value).map_err(|reason| Invalid::new(format_args!("values[{n}]"), reason))
            }),
        }
    }
}

pub(crate) fn validate_labels(field: &str, labels: &Labels) -> Result<(), Invalid> {
    labels.iter().try_for_each(|(key, value)| {
        check_label_key(key)
            .and_then(|()| check_label_value(value))
            .map_err(|reason| Invalid::new(entry(field, key), reason))
    })
}
