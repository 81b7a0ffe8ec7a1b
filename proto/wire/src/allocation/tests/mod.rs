mod json;
mod properties;
mod resource;
mod router;
