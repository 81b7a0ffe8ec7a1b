//! Policies where they are kept, for the commands that change their annotations.

mod annotate;
mod files;
mod source;
mod stored;
mod uptake;

pub(crate) use source::{Edit, SourceArgs};
pub(crate) use stored::{StoredPolicy, leading_to};
pub(crate) use uptake::{Uptake, statuses_showing};
