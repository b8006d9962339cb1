//! The user's databases. Each has a folder with its [`driver::Driver`], and a line in `address::DRIVERS`.

mod address;
mod bytes;
pub(crate) mod checkpoint;
mod dialect;
mod driver;
mod guesses;
mod iso_time;
mod load;
#[cfg(feature = "mysql")]
mod mysql;
mod phrases;
mod postgres;
mod sql;
mod sqlite;
mod standard_sql;
mod tls;

pub(crate) use address::Address;
pub(crate) use driver::{Column, Connection, Keyset, Load, Row, transaction};
pub(crate) use load::{LoadField, NewColumn, Rows, TableLoad};
pub(crate) use sql::{Sql, Statement, bind};
