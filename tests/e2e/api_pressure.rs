//! An API server that throttles, cuts watches or is down.
