//! Fleets that grow for waiting calls.
