//! Finds the faults for which a write is refused.

use std::collections::HashSet;

use muster_model::admission::{autoscaler, fleet, game_server};
use muster_model::resources::{Fleet, GameServer, GameServerSet, GameServerSpec, Port, PortPolicy, State};
use muster_model::validation::{Invalid, quoted};
use serde_json::Value;

use super::object::Kind;

pub(super) struct Rules {
    /// The port ranges besides the default one.
    pub(super) range_names: Vec<String>,
}

impl Rules {
    /// An update answers only for the faults that it adds, so that whatever is stored can still be scaled.
    pub(super) fn new_faults(&self, kind: Kind, object: &Value, old: Option<&Value>) -> Vec<Invalid> {
        let faults = |object| self.faults(kind, object, old).unwrap_or_else(|unreadable| vec![unreadable]);
        let stored: HashSet<_> = old.into_iter().flat_map(faults).map(|fault| fault.to_string()).collect();
        faults(object).into_iter().filter(|fault| !stored.contains(&fault.to_string())).collect()
    }

    fn faults(&self, kind: Kind, object: &Value, old: Option<&Value>) -> Result<Vec<Invalid>, Invalid> {
        let (mut faults, spec) = match kind {
            Kind::GameServer => {
                let mut server: GameServer = kind.read(object)?;
                undo_draw(&mut server);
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
        faults.extend(
            self.unknown_ranges(&spec).map(|fault| fault.within(kind.server_spec().unwrap_or_default())),
        );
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
