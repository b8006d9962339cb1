//! Tests of the real binary, each in a folder and with a repository of its own. They share one test binary,
//! because linking is what takes the time.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod advice;
mod atomic;
mod cases;
mod chains;
mod commands;
mod crashes;
mod dice;
mod disturbances;
mod examples;
mod flow;
mod launching;
mod library;
mod manual;
mod memory;
mod migrations;
mod oracle;
mod parquet;
mod partitions;
mod postgres;
mod postgres_server;
mod postgres_values;
mod power_cuts;
mod processors;
mod properties;
mod readers;
mod released;
mod remote;
mod restart;
mod round_trips;
mod sandbox;
mod secrets;
mod sets;
mod slurm;
mod spellings;
mod spills;
mod sql;
mod sqlite_values;
mod steps;
mod terminal;
mod threads;
mod workbooks;
mod writers;
mod xml_reader;
