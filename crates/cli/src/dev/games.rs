//! What the regions run: the demo, or the user's manifests, checked as an API server and its webhooks would.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail, ensure};
use muster_agent::runtime::LocalRuntime;
use muster_agent::store::{Key, Kind};
use muster_model::admission::{autoscaler, fleet, game_server};
use muster_model::fields;
use muster_model::labels::DEV_ADDRESS;
use muster_model::manifest::{self, Manifest};
use muster_model::resources::{Fleet, GameServer, GameServerSpec, Port};
use muster_model::spelling::nearest;
use muster_model::validation::{Invalid, is_dns_subdomain, quoted};
use muster_net::text_files;
use serde_json::{Value, json};

use super::ports::PER_REGION;
use super::region_name::RegionName;

pub(super) const DEMO: &str = include_str!("demo.yaml");
/// In a GameServer, and in a Fleet.
const CONTAINERS: [&str; 2] =
    ["/spec/template/spec/containers", "/spec/template/spec/template/spec/containers"];
const MAX_FILE_MIB: u64 = 16;
const KINDS: [(&str, Kind); 3] =
    [("GameServer", Kind::GameServer), ("Fleet", Kind::Fleet), ("FleetAutoscaler", Kind::FleetAutoscaler)];
/// The other kinds of the same API groups.
const KINDS_NOT_RUN: [&str; 3] = ["GameServerSet", "GameServerAllocation", "GameServerAllocationPolicy"];

#[derive(Default)]
pub(super) struct Games {
    entries: Vec<GameObject>,
    pub(super) port_ranges: BTreeSet<String>,
    /// In each region, at the start. A server without ports counts as one.
    ports_needed: usize,
    /// Where this differs from what a cluster would do.
    pub(super) notes: Vec<String>,
}

struct GameObject {
    /// File, line, kind and name.
    origin: String,
    kind: Kind,
    key: Key,
    object: Value,
    scope: RegionScope,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum RegionScope {
    EveryRegion,
    FirstRegion,
}

impl Games {
    pub(super) fn demo(manifests: &str) -> anyhow::Result<Self> {
        let command = own_command()?.to_string();
        Self::parse(&[("demo.yaml".into(), manifests.replace("[muster]", &command))])
    }

    /// From each file, and the YAML and JSON files of each directory.
    pub(super) fn read(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let files = paths.iter().map(|path| text_files::read_manifests(path, MAX_FILE_MIB));
        Self::parse(&files.collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn parse(files: &[(PathBuf, String)]) -> anyhow::Result<Self> {
        let mut games = Self::default();
        for (file, text) in files {
            let file = file.display();
            for manifest in manifest::parse(text).with_context(|| file.to_string())? {
                let line = manifest.line;
                let kind = manifest.kind().escape_debug();
                let origin = format!("{file}: line {line}: {kind:.80} {}", quoted(manifest.name()));
                match KINDS.iter().find(|(name, _)| manifest.is(name)) {
                    Some((_, kind)) => games.add(origin.clone(), *kind, manifest).context(origin)?,
                    None => {
                        check_kind(&manifest).with_context(|| origin.clone())?;
                        games.notes.push(format!("{origin} is skipped: that kind is not run here"));
                    }
                }
            }
        }
        for entry in games.entries.iter().filter(|entry| entry.kind == Kind::FleetAutoscaler) {
            let missing = || format!("{}: spec.fleetName: its namespace has no such Fleet", entry.origin);
            games.fleet_of(entry).with_context(missing)?;
        }
        if games.entries.is_empty() {
            let notes: String = games.notes.iter().map(|note| format!("\n{note}")).collect();
            let names: String =
                files.iter().map(|(name, _)| format!("\n{} has none", name.display())).collect();
            bail!("-f names no GameServer or Fleet{names}{notes}");
        }
        Ok(games)
    }

    fn add(&mut self, origin: String, kind: Kind, mut manifest: Manifest) -> anyhow::Result<()> {
        self.check_fields(&origin, kind, &mut manifest.object)?;
        let metadata = &manifest.object["metadata"];
        let name = match (&metadata["name"], &metadata["generateName"]) {
            (Value::Null, Value::String(prefix)) => json!(format!("{prefix}{}", self.entries.len() + 1)),
            (name, _) => name.clone(),
        };
        let name = name.as_str().filter(|name| is_dns_subdomain(name));
        let name = name.context("metadata.name: must be text of lower-case letters, digits, '-' and '.'")?;
        let namespace = muster_process::flags::namespace(manifest.namespace().unwrap_or("default"));
        let key = Key::new(&namespace.map_err(|why| anyhow!("metadata.namespace: {why}"))?, name);
        if let Some(twin) = self.entries.iter().find(|other| (other.kind, &other.key) == (kind, &key)) {
            bail!("the name is taken by {}", twin.origin);
        }
        // What a cluster added to an exported object is left behind.
        manifest.object = json!({
            "kind": KINDS.iter().find(|(_, it)| *it == kind).map(|(name, _)| name),
            "metadata": {
                "name": name, "namespace": metadata["namespace"],
                "labels": metadata["labels"], "annotations": metadata["annotations"],
            },
            "spec": manifest.object.get("spec").context("spec: is required")?,
        });
        run_demo_game_here(&mut manifest.object)?;
        let scope = match kind {
            Kind::GameServer => {
                let server: GameServer = manifest.decode()?;
                refuse(&game_server::validate(&server))?;
                self.place(&server.spec, server.dev_address().is_some(), 1)?
            }
            Kind::Fleet => {
                let fleet: Fleet = manifest.decode()?;
                refuse(&fleet::validate(&fleet))?;
                let replicas =
                    fleet.spec.replicas.try_into().ok().context("spec.replicas: must not be negative")?;
                let template = fleet.spec.template;
                let is_elsewhere =
                    template.metadata.is_some_and(|it| it.annotations.contains_key(DEV_ADDRESS));
                self.place(&template.spec, is_elsewhere, replicas)?
            }
            _ => {
                let scaler = manifest.decode()?;
                refuse(&autoscaler::validate(&scaler))?;
                self.notes.extend(autoscaler::warning(&scaler).map(|warning| format!("{origin}: {warning}")));
                RegionScope::EveryRegion
            }
        };
        if scope == RegionScope::FirstRegion {
            self.notes
                .push(format!("{origin} has a fixed port or address, so only {} has it", RegionName::FIRST));
        }
        self.entries.push(GameObject { origin, kind, key, object: manifest.object, scope });
        Ok(())
    }

    fn check_fields(&mut self, origin: &str, kind: Kind, object: &mut Value) -> anyhow::Result<()> {
        let schema = match kind {
            Kind::GameServer => &fields::GAME_SERVER,
            Kind::Fleet => &fields::FLEET,
            _ => &fields::AUTOSCALER,
        };
        let mut faults = Vec::new();
        for field in schema.unknown_fields(object) {
            if field.is_unambiguous {
                field.correct(object);
                let path = field.refusal().field;
                let meant = field.nearest;
                self.notes
                    .push(format!("{origin}: {path} is read as {meant}; a cluster would refuse or drop it"));
            } else {
                faults.push(field.refusal());
            }
        }
        refuse(&faults)
    }

    fn place(
        &mut self,
        spec: &GameServerSpec,
        is_elsewhere: bool,
        count: usize,
    ) -> anyhow::Result<RegionScope> {
        self.ports_needed = self.ports_needed.saturating_add(count.saturating_mul(spec.ports.len().max(1)));
        ensure!(
            self.ports_needed <= PER_REGION.into(),
            "too many servers for one machine: they need {} ports, and a region has {PER_REGION}",
            self.ports_needed
        );
        if is_elsewhere {
            return Ok(RegionScope::FirstRegion);
        }
        LocalRuntime::check(spec)?;
        self.port_ranges.extend(spec.ports.iter().map(|port| port.range().to_owned()));
        if spec.ports.iter().all(Port::is_drawn) {
            return Ok(RegionScope::EveryRegion);
        }
        ensure!(
            count <= 1,
            "{count} servers cannot share a fixed port on one machine; use portPolicy Dynamic"
        );
        Ok(RegionScope::FirstRegion)
    }

    fn fleet_of(&self, autoscaler: &GameObject) -> Option<&GameObject> {
        let key = Key::new(&autoscaler.key.namespace, autoscaler.object["spec"]["fleetName"].as_str()?);
        self.entries.iter().find(|entry| entry.kind == Kind::Fleet && entry.key == key)
    }

    pub(super) fn objects_in(&self, region: RegionName) -> Vec<(Kind, &Key, Value)> {
        let is_here = |entry: &&GameObject| {
            region == RegionName::FIRST
                || self.fleet_of(entry).unwrap_or(entry).scope == RegionScope::EveryRegion
        };
        let here = self.entries.iter().filter(is_here);
        here.map(|entry| (entry.kind, &entry.key, with_region(entry.object.clone(), region))).collect()
    }

    pub(super) fn autoscaled_fleets(&self) -> Vec<Key> {
        self.entries.iter().filter_map(|entry| Some(self.fleet_of(entry)?.key.clone())).collect()
    }

    pub(super) fn namespaces(&self) -> BTreeSet<&str> {
        self.entries.iter().map(|entry| &*entry.key.namespace).collect()
    }
}

/// A misspelt kind would leave its Fleet or autoscaler out.
fn check_kind(manifest: &Manifest) -> anyhow::Result<()> {
    let version = manifest.object["apiVersion"].as_str().unwrap_or_default();
    let is_agones = version.split('/').next().is_some_and(|group| group.ends_with("agones.dev"));
    if is_agones && !KINDS_NOT_RUN.iter().any(|kind| manifest.is(kind)) {
        let known = KINDS.iter().map(|(name, _)| *name).chain(KINDS_NOT_RUN);
        bail!(
            "kind: there is no such kind; the nearest is {}",
            nearest(manifest.kind(), known).unwrap_or_default()
        );
    }
    Ok(())
}

fn refuse(faults: &[Invalid]) -> anyhow::Result<()> {
    ensure!(faults.is_empty(), "{}", faults.iter().map(Invalid::to_string).collect::<Vec<_>>().join("; "));
    Ok(())
}

fn own_command() -> anyhow::Result<Value> {
    let program = std::env::current_exe().context("cannot find this program's own file")?;
    // In a command, `$$` is a plain `$`.
    Ok(json!([program.to_string_lossy().replace('$', "$$")]))
}

/// A container that runs the demo's game from Muster's image needs no command here, since this is that program.
fn run_demo_game_here(object: &mut Value) -> anyhow::Result<()> {
    const LOCAL: [&str; 3] = ["--ip=127.0.0.1", "--port=$(PORT)", "--region=$(MUSTER_REGION)"];
    for path in CONTAINERS {
        for container in object.pointer_mut(path).and_then(Value::as_array_mut).into_iter().flatten() {
            if container["command"].is_null() && container["args"][0] == "demo-game" {
                container["command"] = own_command()?;
                if let Value::Array(arguments) = &mut container["args"] {
                    arguments.extend(LOCAL.map(Value::from));
                }
            }
        }
    }
    Ok(())
}

fn with_region(mut object: Value, region: RegionName) -> Value {
    for path in CONTAINERS {
        let containers = object.pointer_mut(path).and_then(Value::as_array_mut).into_iter().flatten();
        for container in containers.filter_map(Value::as_object_mut) {
            if let Value::Array(variables) = container.entry("env").or_insert(json!([])) {
                variables.insert(0, json!({ "name": "MUSTER_REGION", "value": region.to_string() }));
            }
        }
    }
    object
}

#[cfg(test)]
mod tests {
    use super::*;

    fn demo_with(old: &str, new: &str) -> anyhow::Result<Games> {
        Games::parse(&[("a.yaml".into(), include_str!("demo.yaml").replace(old, new))])
    }

    #[test]
    fn a_fault_is_named_with_its_file_and_line() {
        let fixed = "portPolicy: None\n          containerPort: 7654";
        let cases = [
            (
                "command: [muster]\n              args: [demo-game,",
                "args: [",
                "line 2: Fleet \"demo\": container \"game\" needs a command",
            ),
            ("Passthrough", "Dynamic", "containerPort: is required"),
            ("portPolicy: Passthrough", fixed, "30 servers cannot share a fixed port"),
            ("replicas: 30", "replicas: -1", "spec.replicas"),
            ("replicas: 30", "replicas: 2000000000", "too many servers"),
            ("  name: demo", "  name: Demo", "metadata.name"),
            ("  name: demo", "  name: demo\n  namespace: A", "metadata.namespace"),
            ("fleetName: demo", "fleetName: other", "line 29: FleetAutoscaler \"demo\": spec.fleetName"),
            (
                "---",
                concat!("---\n", include_str!("demo.yaml"), "---"),
                "the name is taken by a.yaml: line 2",
            ),
            (include_str!("demo.yaml"), "kind: Service", "names no GameServer or Fleet"),
            (
                "kind: FleetAutoscaler",
                "kind: FleetAutoscaller",
                "no such kind; the nearest is FleetAutoscaler",
            ),
            ("replicas:", "Replicas:", "spec.Replicas: there is no such field; the nearest is replicas"),
            (
                "counters:",
                "counter:",
                "spec.template.spec.counter: there is no such field; the nearest is counters",
            ),
            ("image: muster", "envs: []", "containers[0].envs: there is no such field; the nearest is env"),
        ];
        for (old, new, want) in cases {
            let message = format!("{:#}", demo_with(old, new).err().unwrap());
            assert!(message.contains("a.yaml: line ") && message.contains(want), "{message}");
        }
    }

    #[test]
    fn a_slip_with_one_meaning_is_corrected_and_noted() {
        let games = demo_with("seconds: 1", "second: 7").unwrap();
        let objects = games.objects_in(RegionName::FIRST);
        assert_eq!(objects[1].2["spec"]["sync"]["fixedInterval"], json!({ "seconds": 7 }));
        assert!(games.notes[0].contains("fixedInterval.second is read as seconds"), "{:?}", games.notes);
    }

    #[test]
    fn a_fleet_with_a_fixed_port_takes_its_autoscaler_to_one_region() {
        let text = include_str!("demo.yaml").replace("replicas: 30", "replicas: 1");
        let text =
            text.replace("Passthrough", "Static\n          containerPort: 1\n          hostPort: 7654");
        let games = Games::parse(&[("a.yaml".into(), text)]).unwrap();
        assert_eq!(
            [RegionName::EuWest, RegionName::UsEast].map(|region| games.objects_in(region).len()),
            [2, 0]
        );
        assert!(games.notes[0].contains("only eu-west"));
    }
}
