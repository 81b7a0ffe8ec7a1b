//! The older spellings of selectors and of the metadata patch. Nothing else knows of them.

use std::mem::take;

use muster_model::request::{MetadataPatch, Selector};
use muster_model::validation::Invalid;

use super::incoming::{MAX_SELECTORS, at_most, patch, selector, selectors};
use crate::generated::allocation as pb;

/// Never empty. As in Agones, the older selectors are validated even when they go unused.
pub(super) fn take_selectors(request: &mut pb::AllocationRequest) -> Result<Vec<Selector>, Invalid> {
    const PREFERRED: &str = "preferredGameServerSelectors";
    let current = selectors("gameServerSelectors", take(&mut request.game_server_selectors))?;
    // The required selector takes the last place.
    at_most(PREFERRED, request.preferred_game_server_selectors.len(), MAX_SELECTORS - 1)?;
    let mut older = selectors(PREFERRED, take(&mut request.preferred_game_server_selectors))?;
    let required = selector(request.required_game_server_selector.take().unwrap_or_default())
        .map_err(|error| error.within("requiredGameServerSelector"))?;
    if !current.is_empty() {
        return Ok(current);
    }
    older.push(required);
    Ok(older)
}

/// The two patches are never merged, and the unused one is not validated.
pub(super) fn take_patch(request: &mut pb::AllocationRequest) -> Result<MetadataPatch, Invalid> {
    match request.metadata.take() {
        Some(current) => patch("metadata", current),
        None => patch("metaPatch", request.meta_patch.take().unwrap_or_default()),
    }
}
