//! Finds the fields of a manifest that its kind does not have, as `kubectl apply` does.

use std::sync::LazyLock;

use k8s_openapi::api::core::v1::{PodTemplateSpec, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::resources::{AutoscalerSpec, FleetSpec, GameServerSpec, PolicySpec};
use crate::spelling::{nearest, resembles};
use crate::validation::{Invalid, entry, quoted};

const MAX_FOUND: usize = 10;

/// What Pods have gained since the oldest Kubernetes that Muster supports, under the field that holds it.
const NEWER_POD_FIELDS: [(&str, &[&str]); 16] = [
    ("spec", &["evictionResponders", "hostnameOverride", "schedulingGroup", "workloadRef"]),
    ("containers", &["restartPolicyRules"]),
    ("initContainers", &["restartPolicyRules"]),
    ("valueFrom", &["fileKeyRef"]),
    ("volumeMounts", &["bindMountOptions"]),
    ("httpGet", &["protocol"]),
    ("grpc", &["mode"]),
    ("emptyDir", &["mode"]),
    ("sources", &["podCertificate"]),
    ("items", &["user"]),
    ("serviceAccountToken", &["user"]),
    ("clusterTrustBundle", &["user"]),
    ("secret", &["defaultUser"]),
    ("configMap", &["defaultUser"]),
    ("projected", &["defaultUser"]),
    ("downwardAPI", &["defaultUser"]),
];

/// The fields of one kind.
pub struct Schema(LazyLock<Value>);

pub static GAME_SERVER: Schema = Schema(LazyLock::new(|| resource(game_server_spec())));
pub static FLEET: Schema = Schema(LazyLock::new(|| {
    let mut spec = schema_of::<FleetSpec>();
    spec["properties"]["template"] =
        json!({ "properties": { "metadata": schema_of::<ObjectMeta>(), "spec": game_server_spec() } });
    resource(spec)
}));
pub static AUTOSCALER: Schema = Schema(LazyLock::new(|| resource(schema_of::<AutoscalerSpec>())));
pub static POLICY: Schema = Schema(LazyLock::new(|| resource(schema_of::<PolicySpec>())));
pub static SECRET: Schema = Schema(LazyLock::new(schema_of::<Secret>));

#[derive(Debug, PartialEq, Eq)]
pub struct UnknownField {
    /// The mapping that holds it. Empty at the top.
    pub parent: String,
    pub name: String,
    pub nearest: &'static str,
    /// The mapping can hold one field only, lacks it, and has this slip of it instead.
    pub is_unambiguous: bool,
    pointer: String,
}

impl Schema {
    /// The first few. A cluster's own `status` is not looked at.
    pub fn unknown_fields(&'static self, object: &Value) -> Vec<UnknownField> {
        let mut found = Vec::new();
        walk(object, &self.0, "", "", &mut found);
        found
    }
}

impl UnknownField {
    pub fn refusal(&self) -> Invalid {
        let is_plain =
            (1..=64).contains(&self.name.len()) && self.name.chars().all(|c| c.is_ascii_alphanumeric());
        let name = if is_plain { self.name.clone() } else { quoted(&self.name) };
        let reason = format_args!("there is no such field; the nearest is {}", self.nearest);
        Invalid::new(joined(&self.parent, &name), reason)
    }

    /// Renames it to the nearest field, in the object where it was found.
    pub fn correct(&self, object: &mut Value) {
        if let Some(fields) = object.pointer_mut(&self.pointer).and_then(Value::as_object_mut)
            && let Some(value) = fields.remove(&self.name)
        {
            fields.insert(self.nearest.into(), value);
        }
    }
}

fn walk(value: &Value, schema: &'static Value, path: &str, pointer: &str, found: &mut Vec<UnknownField>) {
    // An optional field is a choice of its own schema and null.
    let schema = schema.get("anyOf").and_then(|choices| choices.get(0)).unwrap_or(schema);
    let below = |key: &str| format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
    match (value, schema["properties"].as_object()) {
        (Value::Array(items), _) if schema["items"].is_object() => {
            for (n, item) in items.iter().enumerate() {
                walk(item, &schema["items"], &format!("{path}[{n}]"), &below(&n.to_string()), found);
            }
        }
        (Value::Object(entries), None) if schema["additionalProperties"].is_object() => {
            for (key, value) in entries {
                walk(value, &schema["additionalProperties"], &entry(path, key), &below(key), found);
            }
        }
        (Value::Object(fields), Some(known)) => {
            for (name, value) in fields {
                if let Some(schema) = known.get(name) {
                    walk(value, schema, &joined(path, name), &below(name), found);
                } else if found.len() < MAX_FOUND
                    && let Some(nearest) = nearest(name, known.keys().map(String::as_str))
                {
                    let is_unambiguous = known.len() == 1 && fields.len() == 1 && resembles(name, nearest);
                    let parent = path.into();
                    let pointer = pointer.into();
                    found.push(UnknownField { parent, name: name.clone(), nearest, is_unambiguous, pointer });
                }
            }
        }
        _ => {}
    }
}

fn joined(parent: &str, field: &str) -> String {
    if parent.is_empty() { field.into() } else { format!("{parent}.{field}") }
}

pub fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().into()
}

fn resource(spec: Value) -> Value {
    let metadata = schema_of::<ObjectMeta>();
    json!({ "properties": { "apiVersion": {}, "kind": {}, "metadata": metadata, "spec": spec, "status": {} } })
}

fn game_server_spec() -> Value {
    let mut spec = schema_of::<GameServerSpec>();
    let mut pod = schema_of::<PodTemplateSpec>();
    add_newer_fields("template", &mut pod);
    spec["properties"]["template"] = pod;
    spec
}

fn add_newer_fields(name: &str, schema: &mut Value) {
    if let Some(item) = schema.get_mut("items") {
        return add_newer_fields(name, item);
    }
    let Some(fields) = schema.get_mut("properties").and_then(Value::as_object_mut) else {
        return;
    };
    fields.iter_mut().for_each(|(name, schema)| add_newer_fields(name, schema));
    let newer = NEWER_POD_FIELDS.iter().filter(|(parent, _)| *parent == name).flat_map(|(_, newer)| *newer);
    fields.extend(newer.map(|field| (field.to_string(), json!({}))));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest;

    fn object(text: &str) -> Value {
        manifest::parse(&format!("kind: A\n{text}")).unwrap().remove(0).object
    }

    #[test]
    fn an_unknown_field_is_named_with_its_path_and_the_nearest_known_one() {
        let cases = [
            (&FLEET, "replicas: 3", "replicas", None),
            (&FLEET, "metadata: {lables: {}}", "metadata.lables", Some("labels")),
            (&FLEET, "spec: {Replicas: 3}", "spec.Replicas", Some("replicas")),
            (
                &FLEET,
                "spec: {template: {metadata: {label: {}}}}",
                "spec.template.metadata.label",
                Some("labels"),
            ),
            (
                &FLEET,
                "spec: {template: {spec: {counter: {}}}}",
                "spec.template.spec.counter",
                Some("counters"),
            ),
            (
                &FLEET,
                "spec: {strategy: {rollingUpdate: {surge: 1}}}",
                "spec.strategy.rollingUpdate.surge",
                None,
            ),
            (&GAME_SERVER, "spec: {lists: {a: {value: []}}}", r#"spec.lists["a"].value"#, Some("values")),
            (&GAME_SERVER, "spec: {health: {disable: true}}", "spec.health.disable", Some("disabled")),
            (&GAME_SERVER, "spec: {hostnameOverride: a}", "spec.hostnameOverride", None),
            (
                &GAME_SERVER,
                "spec: {template: {spec: {containers: [{}, {envs: []}]}}}",
                "spec.template.spec.containers[1].envs",
                Some("env"),
            ),
            (
                &AUTOSCALER,
                "spec: {policy: {chain: [{schedule: {policy: {buffer: {minReplica: 1}}}}]}}",
                "spec.policy.chain[0].schedule.policy.buffer.minReplica",
                Some("minReplicas"),
            ),
            (&POLICY, "spec: {'weight ': 1}", r#"spec."weight ""#, Some("weight")),
            (&SECRET, "stringdata: {}", "stringdata", Some("stringData")),
        ];
        for (schema, text, path, nearest) in cases {
            let [found] = schema.unknown_fields(&object(text)).try_into().expect(text);
            assert_eq!(found.refusal().field, path);
            assert!(nearest.is_none_or(|want| found.nearest == want), "{found:?}");
        }
    }

    #[test]
    fn what_a_cluster_takes_or_adds_is_known() {
        let text = "\
metadata: {uid: a, labels: {any: b}, managedFields: [{fieldsV1: {'f:spec': {}}}]}
status: {later: 1}
spec:
  immutableReplicas: 1
  template:
    spec:
      hostnameOverride: a
      nodeSelector: {any: b}
      volumes: [{name: a, secret: {secretName: a, defaultUser: 1}}]
      containers:
      - resources: {limits: {example.com/gpu: 1}}
        restartPolicyRules: [{action: Restart}]
        livenessProbe: {httpGet: {port: 1, protocol: HTTP2}}";
        assert_eq!(GAME_SERVER.unknown_fields(&object(text)), []);
    }

    #[test]
    fn only_a_slip_of_a_mappings_one_field_is_unambiguous() {
        let cases = [
            ("players: {intialCapacity: 4}", true),
            ("players: {intialCapacity: 4, initialCapacity: 5}", false),
            ("players: {most: 4}", false),
            ("player: {initialCapacity: 4}", false),
        ];
        for (spec, want) in cases {
            let mut server = object(&format!("spec: {{{spec}}}"));
            let found = GAME_SERVER.unknown_fields(&server).remove(0);
            assert_eq!(found.is_unambiguous, want, "{spec}");
            found.correct(&mut server);
            assert_eq!(server["spec"], json!({ "players": { "initialCapacity": 4 } }));
        }
    }
}
