//! A container's `command`, `args` and `env` as a command line.

use std::collections::BTreeMap;

use muster_model::resources::{Container, GameServer, Variable};
use muster_model::validation::quoted;
use tokio::process::Command;

pub(super) const NODE: &str = "localhost";
pub(super) const ADDRESS: &str = "127.0.0.1";
/// Expansion can double a value's length with each variable.
const LONGEST_TEXT: usize = 128 * 1024;

type Variables = BTreeMap<String, String>;

pub(super) fn build(
    server: &GameServer,
    game: &Container,
    [grpc, http]: [u16; 2],
) -> Result<Command, String> {
    let mut variables = port_variables(server);
    for variable in game.env.iter().filter(|variable| !is_optional(variable)) {
        variables.insert(variable.name.clone(), value_of(variable, server, &variables)?);
    }
    variables.insert("AGONES_SDK_GRPC_PORT".into(), grpc.to_string());
    variables.insert("AGONES_SDK_HTTP_PORT".into(), http.to_string());

    let Some((program, rest)) = game.command.split_first() else {
        return Err(format!(
            "container {} needs a command: no image is run on this machine",
            quoted(&game.name)
        ));
    };
    let mut command = Command::new(expand(program, &variables)?);
    for argument in rest.iter().chain(&game.args) {
        command.arg(expand(argument, &variables)?);
    }
    command.envs(variables);
    if let Some(folder) = &game.working_dir {
        command.current_dir(folder);
    }
    Ok(command)
}

/// Nothing maps a host port to a container port here, so the game must listen on the host port itself.
fn port_variables(server: &GameServer) -> Variables {
    let mut variables = Variables::new();
    for port in &server.spec.ports {
        let Some(number) = port.host_port.or(port.container_port) else { continue };
        let name = port.name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        for name in ["PORT".to_owned(), format!("PORT_{name}")] {
            variables.entry(name).or_insert(number.to_string());
        }
    }
    variables
}

/// A kubelet leaves it unset when its Secret or ConfigMap is absent, as they all are here.
fn is_optional(variable: &Variable) -> bool {
    let mut sources = variable.value_from.iter().filter_map(|it| it.as_object()).flat_map(|it| it.values());
    sources.any(|source| source["optional"] == true)
}

fn value_of(variable: &Variable, server: &GameServer, earlier: &Variables) -> Result<String, String> {
    let Some(source) = &variable.value_from else {
        return expand(variable.value.as_deref().unwrap_or_default(), earlier);
    };
    match source["fieldRef"]["fieldPath"].as_str().unwrap_or_default() {
        "metadata.name" => Ok(server.metadata.name.clone().unwrap_or_default()),
        "metadata.namespace" => Ok(server.metadata.namespace.clone().unwrap_or_default()),
        "spec.nodeName" => Ok(NODE.into()),
        "status.podIP" | "status.hostIP" => Ok(ADDRESS.into()),
        _ => {
            Err(format!("variable {} has a valueFrom that only a cluster can supply", quoted(&variable.name)))
        }
    }
}

/// As in Kubernetes: `$(NAME)` is replaced if it is known, and `$$` is a plain `$`.
fn expand(mut text: &str, variables: &Variables) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once('$') {
        let reference = after.strip_prefix('(').and_then(|rest| rest.split_once(')'));
        let known = reference.and_then(|(name, rest)| Some((variables.get(name)?.as_str(), rest)));
        let (value, rest) = known.unwrap_or(("$", after.strip_prefix('$').unwrap_or(after)));
        expanded.extend([before, value]);
        text = rest;
        if expanded.len() > LONGEST_TEXT {
            return Err("an argument or variable expands to more than 128 KiB".into());
        }
    }
    Ok(expanded + text)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn arguments(container: Value) -> Result<Vec<String>, String> {
        let ports = json!([{ "name": "game", "hostPort": 7001 }, { "name": "voice-udp", "hostPort": 7002 }]);
        let server = json!({ "metadata": { "name": "a" }, "spec": { "template": {}, "ports": ports } });
        let server = serde_json::from_value(server).unwrap();
        let game = serde_json::from_value(container).unwrap();
        let command = build(&server, &game, [1, 2])?;
        Ok(command.as_std().get_args().map(|argument| argument.display().to_string()).collect())
    }

    #[test]
    fn references_are_expanded_as_in_kubernetes() {
        let env = json!([
            { "name": "WHO", "valueFrom": { "fieldRef": { "fieldPath": "metadata.name" } } },
            { "name": "BOTH", "value": "$(WHO):$(PORT)" },
        ]);
        let args = ["$(PORT_VOICE_UDP)", "$(AGONES_SDK_HTTP_PORT)", "$$(PORT)", "$(NONE)", "$(", "a$"];
        let seen = arguments(json!({ "command": ["game", "$(BOTH)"], "args": args, "env": env }));
        assert_eq!(seen.unwrap(), ["a:7001", "7002", "2", "$(PORT)", "$(NONE)", "$(", "a$"]);
    }

    #[test]
    fn an_optional_variable_from_a_secret_is_left_unset() {
        let source = json!({ "secretKeyRef": { "name": "extras", "key": "token", "optional": true } });
        let env = json!([{ "name": "TOKEN", "valueFrom": source }]);
        let seen = arguments(json!({ "command": ["game", "$(TOKEN)"], "env": env }));
        assert_eq!(seen.unwrap(), ["$(TOKEN)"]);
    }

    #[test]
    fn what_cannot_run_here_is_refused() {
        let secret = json!([{ "name": "KEY", "valueFrom": { "secretKeyRef": {} } }]);
        let doubling = vec![json!({ "name": "PORT", "value": "$(PORT)$(PORT)" }); 64];
        for (env, want) in [(json!([]), "needs a command"), (secret, "KEY"), (json!(doubling), "128 KiB")] {
            assert!(arguments(json!({ "env": env })).unwrap_err().contains(want), "{want}");
        }
    }
}
