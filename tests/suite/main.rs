//! Tests of the real binary, each in a folder and with a repository of its own. They share one test binary,
//! because linking is what takes the time.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod sandbox;
