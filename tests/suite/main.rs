//! Tests of the real binary, each in a folder and with a repository of its own. They share one test binary,
//! because linking is what takes the time.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod cases;
mod commands;
mod crashes;
mod examples;
mod flow;
mod launching;
mod library;
mod manual;
mod partitions;
mod postgres;
mod postgres_server;
mod processors;
mod properties;
mod readers;
mod released;
mod remote;
mod restart;
mod sandbox;
mod slurm;
mod sql;
mod steps;
mod terminal;
mod writers;
