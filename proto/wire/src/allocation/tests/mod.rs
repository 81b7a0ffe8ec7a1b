mod json;
mod properties;
mod router;
