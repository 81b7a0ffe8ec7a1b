//! `muster crds`.

use std::io::{ErrorKind, Write};

pub(crate) fn print() -> anyhow::Result<()> {
    let mut text = String::new();
    for crd in muster_model::resources::crds() {
        text += "---\n";
        text += &serde_saphyr::to_string(&crd)?;
    }
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
