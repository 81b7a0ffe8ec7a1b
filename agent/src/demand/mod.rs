//! Carries demand between the allocator and the controller, which may be in different Pods.
//!
//! They share a `record`, in the annotations of one Lease that nobody holds. The controller's `exchange` writes
//! there the Fleets that it `offers` to scale, and each allocator replica's `publisher` writes the `entries` of
//! the gateways that call it. Each keeps a `cache` of the record.

mod cache;
mod entries;
mod exchange;
mod offers;
mod publisher;
mod record;
#[cfg(test)]
mod tests;

pub(crate) use exchange::Exchange;
pub(crate) use publisher::Publisher;
