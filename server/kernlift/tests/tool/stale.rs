//! Tests of stale.
