//! The objects under review, as their senders wrote them.

use muster_model::resources::drop_null_fields;
use muster_model::validation::Invalid;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Typed Go clients send these as `""` or 0 when they are unset, and the schemas allow neither.
const EMPTY_WHEN_UNSET: &[&str] =
    &["container", "logLevel", "order", "portPolicy", "protocol", "safe", "scheduling", "state", "type"];
const ZERO_WHEN_UNSET: &[&str] =
    &["containerPort", "failureThreshold", "grpcPort", "hostPort", "httpPort", "seconds"];
/// Users choose the keys of these.
const FREE_FORM: &[&str] = &["annotations", "config", "labels", "metadata"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub(super) enum Kind {
    GameServer,
    GameServerSet,
    Fleet,
    FleetAutoscaler,
}

impl Kind {
    /// Where it keeps the spec of a GameServer.
    pub(super) fn server_spec(self) -> Option<&'static str> {
        match self {
            Self::GameServer => Some("spec"),
            Self::GameServerSet | Self::Fleet => Some("spec.template.spec"),
            Self::FleetAutoscaler => None,
        }
    }

    pub(super) fn pod_template(self) -> Option<String> {
        self.server_spec().map(|spec| format!("{spec}.template"))
    }

    /// The object without the values that stand for "unset". Its Pod template loses only its nulls.
    pub(super) fn without_blanks(self, object: &Value) -> Value {
        let mut tidy = object.clone();
        remove_blanks(&mut tidy);
        if let Some(at) = self.pod_template().as_deref().map(pointer)
            && let Some((template, sent)) = tidy.pointer_mut(&at).zip(object.pointer(&at))
        {
            template.clone_from(sent);
            drop_null_fields(template);
        }
        tidy
    }

    pub(super) fn read<T: DeserializeOwned>(self, object: &Value) -> Result<T, Invalid> {
        let mut object = self.without_blanks(object);
        // The other kinds' status is a subresource, which this write does not change.
        if let Some(fields) = object.as_object_mut().filter(|_| self != Self::GameServer) {
            fields.remove("status");
        }
        serde_path_to_error::deserialize(&object).map_err(|error| match error.path().iter().next() {
            Some(_) => Invalid::new(error.path(), error.inner()),
            None => Invalid::new(format_args!("{self:?}"), error.inner()),
        })
    }
}

/// The JSON pointer for a dotted path.
pub(super) fn pointer(path: &str) -> String {
    format!("/{}", path.replace('.', "/"))
}

fn remove_blanks(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|name, field| {
            let name = name.as_str();
            if !FREE_FORM.contains(&name) {
                remove_blanks(field);
            }
            !(*field == "" && EMPTY_WHEN_UNSET.contains(&name)
                || *field == 0 && ZERO_WHEN_UNSET.contains(&name))
        }),
        Value::Array(items) => items.iter_mut().for_each(remove_blanks),
        _ => {}
    }
}
