//! More calls than the regions can write.
