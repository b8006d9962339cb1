//! Sorts the server's errors by their numbers and SQLSTATE, as the two manuals' error references list them.

use super::bytes::Fields;
use crate::domain::{Error, ErrorKind};

/// The errors that the driver acts on.
pub(in crate::db::mysql) mod code {
    pub const NO_DATABASE: u16 = 1046;
    pub const UNKNOWN_DATABASE: u16 = 1049;
    pub const TABLE_DENIED: u16 = 1142;
    pub const NO_SUCH_TABLE: u16 = 1146;
    pub const DEADLOCK: u16 = 1213;
    pub const CANNOT_BE_PREPARED: u16 = 1295;
    pub const UNKNOWN_TIME_ZONE: u16 = 1298;
    pub const NO_SUCH_SAVEPOINT: u16 = 1305;
    pub const NOT_IN_XA_TRANSACTION: u16 = 1399;
    pub const BEING_DEFINED: u16 = 1684;
    pub const OVERFLOW: u16 = 1690;
    pub const READ_ONLY_TRANSACTION: u16 = 1792;
}

#[derive(Debug, thiserror::Error)]
#[error("error {0}")]
struct Refusal(u16);

pub(in crate::db::mysql) fn code_of(error: &Error) -> Option<u16> {
    error.source()?.downcast_ref::<Refusal>().map(|refusal| refusal.0)
}

/// The error in a packet that starts with 0xff.
pub(super) fn refusal(packet: &[u8]) -> Error {
    let mut fields = Fields(&packet[1..]);
    let number = fields.number(2).unwrap_or_default() as u16;
    let state = if fields.0.starts_with(b"#") { fields.take(6).map_or(&[][..], |state| &state[1..]) } else { &[] };
    let message = String::from_utf8_lossy(fields.0);
    // The row's number is that within one statement, which would only mislead.
    let message = message.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix(" at row ").unwrap_or(&message);
    let error = Error::new(kind(number, state), message).with_source(Refusal(number));
    advice(number).into_iter().fold(error, Error::hint)
}

fn kind(number: u16, state: &[u8]) -> ErrorKind {
    match (number, state) {
        // An ambiguous column has the SQLSTATE of a constraint, and a bad regular expression that of bad data.
        (1052 | 3685..=3700, _) => ErrorKind::Fatal,
        // Bad data, a constraint, a view's check, a trigger's SIGNAL.
        (_, [b'2', b'2' | b'3', ..] | [b'4', b'4' | b'5', ..])
        // An oversized row, a subquery with two rows, a cut value, no default, a wrong value, a view's check.
        | (1118 | 1242 | 1265 | 1364 | 1366 | 1369 | 1411, _)
        // No partition for the row, a CHECK, a character that the column lacks.
        | (1526 | 3819 | 3854 | 3988, _) => ErrorKind::Constraint,
        // A lost connection, a shutdown or start-up, too many clients, a deadlock or conflict.
        (_, [b'0', b'8', ..] | [b'4', b'0', ..])
        // A changed record, too many clients, a lock timeout, a limit of the account, a deadlock in XA.
        | (1020 | 1040 | 1203 | 1205 | 1226 | 1613 | 1614, _)
        // An interrupted query, too many transactions, a table under DDL, a killed or idle connection.
        | (1317 | 1637 | code::BEING_DEFINED | 1927 | 3169 | 4031, _) => ErrorKind::Transient,
        _ => ErrorKind::Fatal,
    }
}

fn advice(number: u16) -> Option<&'static str> {
    match number {
        1045 => Some("check the URL's user, and its password or MYSQL_PWD"),
        code::NO_DATABASE => Some("name one in the URL"),
        1148 | 3948 | 4166 => Some("LOAD DATA LOCAL is not supported; load the file with a chunk step"),
        code::NOT_IN_XA_TRANSACTION => Some("SQL that commits by itself needs `transaction: false`"),
        _ => None,
    }
}
