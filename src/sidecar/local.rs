//! The GameServer of a sidecar that has no cluster.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use jiff::Timestamp;
use muster_model::manifest;
use muster_model::resources::GameServer;
use muster_net::text_files;
use muster_sdk::Session;
use serde_json::json;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// More than an API server stores.
const MAX_FILE_MIB: u64 = 4;

pub(super) fn built_in() -> anyhow::Result<GameServer> {
    let mut server = parse(include_str!("gameserver.yaml"))?;
    server.metadata.creation_timestamp = Some(Timestamp::now().into());
    Ok(server)
}

/// With a uid that a client can know only by asking.
pub(super) fn for_test() -> anyhow::Result<GameServer> {
    let mut server = built_in()?;
    server.metadata.uid = Some(Timestamp::now().subsec_nanosecond().to_string());
    Ok(server)
}

/// A session that takes on the file's GameServer, now and whenever the file changes.
pub(super) async fn from_file(path: &Path) -> anyhow::Result<Arc<Session>> {
    let text = read(path).await?;
    let session = Session::local(parse(&text).with_context(|| path.display().to_string())?);
    tokio::spawn(follow(path.to_owned(), text, session.clone()));
    Ok(session)
}

async fn follow(path: PathBuf, text: String, session: Arc<Session>) {
    let file = path.display();
    let mut last = Ok(text);
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let current = read(&path).await.map_err(|error| error.to_string());
        if current == last {
            continue;
        }
        match current.clone().and_then(|text| parse(&text).map_err(|error| format!("{error:#}"))) {
            Ok(server) => {
                session.replace(server);
                tracing::info!(%file, "reloaded the GameServer");
            }
            Err(error) => tracing::warn!(%file, error, "keeping the GameServer as it was"),
        }
        last = current;
    }
}

async fn read(path: &Path) -> anyhow::Result<String> {
    let path = path.to_owned();
    Ok(tokio::task::spawn_blocking(move || text_files::read(&path, MAX_FILE_MIB)).await??)
}

fn parse(text: &str) -> anyhow::Result<GameServer> {
    let mut manifests = manifest::parse(text)?;
    manifests.retain(|manifest| manifest.is("GameServer"));
    let [manifest] = &mut manifests[..] else { bail!("expected one GameServer, found {}", manifests.len()) };
    // No Pod is made, so the file need not describe one.
    for (parent, field) in [("", "metadata"), ("", "spec"), ("/spec", "template")] {
        if let Some(fields) = manifest.object.pointer_mut(parent).and_then(|parent| parent.as_object_mut()) {
            fields.entry(field).or_insert(json!({}));
        }
    }
    manifest.decode().with_context(|| format!("line {}", manifest.line))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_holds_one_game_server_in_any_usual_form() {
        let cases = [
            ("\u{feff}---\r\nkind: GameServer\r\nmetadata:\r\n  name: a\r\n---\r\n", Ok("a")),
            (r#"{"kind":"List","items":[{"kind":"GameServer","metadata":{"name":"b"}}]}"#, Ok("b")),
            ("kind: ConfigMap\n---\nkind: GameServer", Ok("")),
            ("", Err("found 0")),
            ("kind: GameServer\n---\nkind: GameServer", Err("found 2")),
            ("kind: ConfigMap\n---\nkind: GameServer\nspec: 7", Err("line 3: spec")),
            ("kind: GameServer\nstatus: {state: Dozing}", Err("status.state")),
        ];
        for (text, want) in cases {
            match (parse(text), want) {
                (Ok(server), Ok(name)) => assert_eq!(server.metadata.name.unwrap_or_default(), name),
                (Err(error), Err(part)) => assert!(format!("{error:#}").contains(part), "{error:#}"),
                (got, _) => panic!("{text:?} gave {got:?}"),
            }
        }
    }
}
