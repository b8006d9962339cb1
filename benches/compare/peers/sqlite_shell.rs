//! The sqlite3 shell, importing through a view so that no staging table is written.

use std::process::Command;

use crate::command;
use crate::orders::{INPUT, SQLITE_OUTPUT};

/// Its name in the results.
pub const NAME: &str = "sqlite3 shell";

const INCOMING: &str = "
    CREATE TEMP VIEW incoming (id, customer, date, country, status, qty, price, note)
      AS VALUES (0, 0, 0, 0, 0, 0, 0, 0);
    CREATE TEMP TRIGGER finish INSTEAD OF INSERT ON incoming WHEN new.status <> 'cancelled' BEGIN
      INSERT INTO orders VALUES (new.id, new.customer, new.date, upper(new.country), new.status, new.qty, new.price,
        new.note, round(new.qty * new.price * 100) / 100);
    END";

/// Whether it is installed.
pub fn find() -> bool {
    let number = command::version("sqlite3", "--version").and_then(|line| line.split(' ').next().map(str::to_owned));
    super::announce(NAME, number, "apt-get install sqlite3")
}

/// Fills the table in one transaction.
pub fn command() -> Command {
    let mut command = Command::new("sqlite3");
    command.args(["-init", "/dev/null", "-bail", SQLITE_OUTPUT, INCOMING]);
    command.arg(format!(".import --csv --skip 1 --schema temp {INPUT} incoming"));
    command
}
