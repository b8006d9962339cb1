//! DuckDB's native shell on all cores, told the file's layout so that it sniffs nothing.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::command;
use crate::orders::{CSV_OUTPUT, INPUT};

/// Its name in the results.
pub const NAME: &str = "DuckDB";

/// The shell's path, unless it is missing.
pub fn find() -> Option<PathBuf> {
    // The `duckdb` that pip puts on the PATH is a Python script, whose start-up would count against DuckDB.
    let locate = "import duckdb_cli; print(duckdb_cli.__path__[0] + '/duckdb')";
    let shell = command::output(Command::new("python3").args(["-c", locate])).unwrap_or_else(|_| "duckdb".to_owned());
    super::announce(NAME, command::version(&shell, "--version"), "pip install duckdb-cli").then(|| shell.into())
}

/// Writes the finished rows to a CSV file. Fields that only pass through stay text, as they do for batch-tui.
pub fn command(shell: &Path) -> Command {
    let copy = format!(
        "COPY (
           SELECT * REPLACE (upper(country) AS country), qty * price AS total
           FROM read_csv('{INPUT}', auto_detect = false, header = true, delim = ',', quote = '\"', escape = '\"',
             columns = {{'id': 'VARCHAR', 'customer': 'VARCHAR', 'date': 'VARCHAR', 'country': 'VARCHAR',
               'status': 'VARCHAR', 'qty': 'INTEGER', 'price': 'DECIMAL(8, 2)', 'note': 'VARCHAR'}})
           WHERE status <> 'cancelled'
         ) TO '{CSV_OUTPUT}' (HEADER)"
    );
    let mut command = Command::new(shell);
    command.args(["-init", "/dev/null", "-bail", "-c", &copy]);
    command
}
