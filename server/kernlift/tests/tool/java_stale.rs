//! Tests of java stale.
