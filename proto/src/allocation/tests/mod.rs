mod admission;
mod json;
mod memory;
mod properties;
mod resource;
mod router;
