//! Tests of the real binary, each in a folder and with a repository of its own. They share one test binary,
//! because linking is what takes the time.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod examples;
mod library;
mod manual;
mod postgres;
mod postgres_server;
mod remote;
mod cases;
mod crashes;
mod readers;
mod writers;
mod processors;
mod sql;
mod flow;
mod steps;
mod partitions;
mod launching;
mod restart;
mod properties;
mod commands;
mod released;
mod sandbox;
mod terminal;
mod slurm;
