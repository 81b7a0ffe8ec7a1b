//! Calls that wait for a server.
