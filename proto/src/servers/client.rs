//! The call to an agent.

use muster_model::listing::{Page, PageRequest};
use tonic::Status;

use super::convert;
use crate::generated::agent::servers_client::ServersClient;
use crate::protocol::Transport;

/// A page of the greatest limit, and one server as large as Kubernetes stores.
const MAX_PAGE_BYTES: usize = 8 << 20;

pub async fn list(connection: impl Transport, request: &PageRequest) -> Result<Page, Status> {
    let mut client = ServersClient::new(connection).max_decoding_message_size(MAX_PAGE_BYTES);
    Ok(convert::page_from(client.list(convert::request_to(request)).await?.into_inner()))
}
