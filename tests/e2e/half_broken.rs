//! Agents that are alive, but cannot allocate.
