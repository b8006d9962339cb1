//! DuckDB's native shell on all cores, told the file's layout so that it sniffs nothing.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::command;
use crate::orders::{CSV_OUTPUT, INPUT, JSON_LINES_INPUT, PARQUET_OUTPUT};
use crate::set_work::{PAYMENTS, Work};

/// Its name in the results.
pub const NAME: &str = "DuckDB";

/// Its name when it is set up to save memory.
pub const FRUGAL: &str = "DuckDB, small buffers";

/// How it is told to use memory.
#[derive(Clone, Copy)]
pub enum Memory {
    /// As it likes.
    Default,
    /// As little as still does the work.
    Frugal,
}

impl Memory {
    /// The options of `read_csv`, each with a comma before it.
    fn buffers(self) -> &'static str {
        match self {
            Self::Default => "",
            Self::Frugal => ", buffer_size = 2097152",
        }
    }
}

/// The shell's path, unless it is missing.
pub fn find() -> Option<PathBuf> {
    // The `duckdb` that pip puts on the PATH is a Python script, whose start-up would count against DuckDB.
    let locate = "import duckdb_cli; print(duckdb_cli.__path__[0] + '/duckdb')";
    let shell = command::output(Command::new("python3").args(["-c", locate])).unwrap_or_else(|_| "duckdb".to_owned());
    super::announce(NAME, command::version(&shell, "--version"), "pip install duckdb-cli").then(|| shell.into())
}

/// Writes the finished rows to a CSV file. Fields that only pass through stay text, as they do for batch-tui.
pub fn finish_csv(shell: &Path, memory: Memory) -> Command {
    let orders = read_csv(INPUT, &order_columns("VARCHAR", true), memory);
    // Every thread needs buffers of its own.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    copy(shell, &finished(&orders), matches!(memory, Memory::Frugal).then_some(32 * cores.max(2)))
}

/// The same from JSON Lines.
pub fn finish_json_lines(shell: &Path) -> Command {
    let columns = order_columns("BIGINT", true);
    let orders = format!("read_json('{JSON_LINES_INPUT}', format = 'newline_delimited', columns = {{{columns}}})");
    copy(shell, &finished(&orders), None)
}

/// Copies the orders to a Parquet file, with the types and the compression that batch-tui gives it.
pub fn csv_to_parquet(shell: &Path) -> Command {
    let columns = order_columns("BIGINT", true).replace("'date': 'VARCHAR'", "'date': 'DATE'");
    let orders = read_csv(INPUT, &columns, Memory::Default);
    execute(shell, &format!("COPY (FROM {orders}) TO '{PARQUET_OUTPUT}' (COMPRESSION zstd)"))
}

/// Copies a Parquet file to a CSV file.
pub fn parquet_to_csv(shell: &Path, path: &str) -> Command {
    copy(shell, &format!("FROM read_parquet('{path}')"), None)
}

/// Writes the result of a piece of work on the whole set, in at most `megabytes`.
pub fn set_work(shell: &Path, work: Work, megabytes: usize, memory: Memory) -> Command {
    let orders = |id, with_amounts| read_csv(INPUT, &order_columns(id, with_amounts), memory);
    let query = match work {
        // Its sort is not stable. The ids are in input order.
        Work::Sort => format!("SELECT * FROM {} ORDER BY customer, id", orders("BIGINT", false)),
        Work::Group => format!(
            "SELECT customer, count(*) AS orders, sum(qty * price) AS revenue FROM {} GROUP BY customer ORDER BY customer",
            orders("VARCHAR", true)
        ),
        Work::Join => format!(
            "SELECT o.*, paid_on, amount FROM {} o LEFT JOIN {} ON order_id = id ORDER BY id",
            orders("BIGINT", false),
            read_csv(PAYMENTS, "'order_id': 'BIGINT', 'paid_on': 'VARCHAR', 'amount': 'VARCHAR'", memory)
        ),
    };
    copy(shell, &query, Some(megabytes))
}

fn order_columns(id: &str, with_amounts: bool) -> String {
    let (qty, price) = if with_amounts { ("INTEGER", "DECIMAL(8, 2)") } else { ("VARCHAR", "VARCHAR") };
    format!(
        "'id': '{id}', 'customer': 'VARCHAR', 'date': 'VARCHAR', 'country': 'VARCHAR', 'status': 'VARCHAR',
         'qty': '{qty}', 'price': '{price}', 'note': 'VARCHAR'"
    )
}

fn read_csv(path: &str, columns: &str, memory: Memory) -> String {
    let layout = r#"auto_detect = false, header = true, delim = ',', quote = '"', escape = '"'"#;
    format!("read_csv('{path}', {layout}, columns = {{{columns}}}{})", memory.buffers())
}

fn finished(orders: &str) -> String {
    format!(
        "SELECT * REPLACE (upper(country) AS country), qty * price AS total FROM {orders} WHERE status <> 'cancelled'"
    )
}

fn copy(shell: &Path, query: &str, megabytes: Option<usize>) -> Command {
    let limit = megabytes.map(|limit| format!("SET memory_limit = '{limit}MB'; ")).unwrap_or_default();
    execute(shell, &format!("{limit}COPY ({query}) TO '{CSV_OUTPUT}' (HEADER)"))
}

fn execute(shell: &Path, sql: &str) -> Command {
    let mut command = Command::new(shell);
    command.args(["-init", "/dev/null", "-bail", "-c", sql]);
    command
}
