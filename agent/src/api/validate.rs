//! Finds the faults for which a write is refused.

use std::collections::HashSet;

use muster_model::admission::{autopilot, autoscaler, fleet, game_server, types};
use muster_model::resources::{Fleet, GameServer, GameServerSet, GameServerSpec, Port, PortPolicy, State};
use muster_model::validation::{Invalid, quoted};
use serde::Deserialize;
use serde_json::Value;

use super::object::Kind;
use crate::{Architectures, CloudProduct};

#[derive(Default)]
pub struct Rules {
    /// The port ranges besides the default one.
    pub range_names: Vec<String>,
    pub cloud_product: CloudProduct,
    pub architectures: Architectures,
}

impl Rules {
    /// Why `object` would be refused if it were new. There is nothing to say of a kind that no webhook sees.
    pub fn faults_of(&self, object: &Value) -> Vec<Invalid> {
        Kind::deserialize(&object["kind"]).map(|kind| self.new_faults(kind, object, None)).unwrap_or_default()
    }

    /// An update answers only for the faults that it adds, so that whatever is stored can still be scaled.
    pub(super) fn new_faults(&self, kind: Kind, object: &Value, old: Option<&Value>) -> Vec<Invalid> {
        let faults = |object| self.faults(kind, object, old).unwrap_or_else(|unreadable| vec![unreadable]);
        let stored: HashSet<_> = old.into_iter().flat_map(faults).map(|fault| fault.to_string()).collect();
        faults(object).into_iter().filter(|fault| !stored.contains(&fault.to_string())).collect()
    }

    fn faults(&self, kind: Kind, object: &Value, old: Option<&Value>) -> Result<Vec<Invalid>, Invalid> {
        let (mut faults, spec) = match kind {
            // Its Pod is made already, so only what could break a client counts.
            Kind::GameServer if old.is_some() => {
                let faults = types::check_pod_template(&object["spec"]["template"]).into_iter();
                return Ok(faults.map(|fault| fault.within("spec")).collect());
            }
            Kind::GameServer => {
                let mut server: GameServer = kind.read(object)?;
                undo_draw(&mut server);
                if server.dev_address().is_some() {
                    return Ok(game_server::validate(&server));
                }
                (game_server::validate(&server), server.spec)
            }
            Kind::Fleet => {
                let fleet: Fleet = kind.read(object)?;
                (fleet::validate(&fleet), fleet.spec.template.spec)
            }
            Kind::GameServerSet => {
                let set: GameServerSet = kind.read(object)?;
                let old = old.and_then(|old| kind.read(old).ok());
                (fleet::validate_set(&set, old.as_ref()), set.spec.template.spec)
            }
            Kind::FleetAutoscaler => return Ok(autoscaler::validate(&kind.read(object)?)),
        };
        let mut of_spec = match self.cloud_product {
            CloudProduct::Generic => self.unknown_ranges(&spec).collect(),
            CloudProduct::GkeAutopilot => autopilot::validate(&spec),
        };
        of_spec.extend(self.architectures.fault(&spec.template));
        faults.extend(of_spec.into_iter().map(|fault| fault.within(kind.server_spec().unwrap_or_default())));
        if kind != Kind::GameServer {
            let metadata = object["spec"]["template"].get("metadata").filter(|it| !it.is_null());
            faults.extend(
                metadata.into_iter().flat_map(types::check_metadata).map(|it| it.within("spec.template")),
            );
            let scheduling = Deserialize::deserialize(&object["spec"]["scheduling"]).ok();
            let scheduling = scheduling.filter(|_| self.cloud_product == CloudProduct::GkeAutopilot);
            faults.extend(autopilot::validate_scheduling(scheduling).map(|fault| fault.within("spec")));
        }
        Ok(faults)
    }

    fn unknown_ranges(&self, spec: &GameServerSpec) -> impl Iterator<Item = Invalid> {
        let is_known =
            |name| name == Port::DEFAULT_RANGE || self.range_names.iter().any(|known| known == name);
        let ports = spec.ports.iter().enumerate();
        ports.filter(move |(_, port)| port.is_drawn() && !is_known(port.range())).map(|(index, port)| {
            let reason = format!("the agent has no --port-range named {}", quoted(port.range()));
            Invalid::new(format_args!("ports[{index}].range"), reason)
        })
    }
}

/// A set creates its servers in Creating, with port numbers that a user may not choose.
fn undo_draw(server: &mut GameServer) {
    let mut owners = server.metadata.owner_references.iter().flatten();
    if server.state() == Some(State::Creating) && owners.any(|owner| owner.kind == "GameServerSet") {
        for port in server.spec.ports.iter_mut().filter(|port| port.is_drawn()) {
            let drawn = port.host_port.take();
            if port.policy() == PortPolicy::Passthrough && port.container_port == drawn {
                port.container_port = None;
            }
        }
    }
}
