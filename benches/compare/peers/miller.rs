//! Miller, as a chain of verbs, which it runs on separate cores.

use std::process::Command;

use crate::command;
use crate::orders::INPUT;

/// Its name in the results.
pub const NAME: &str = "Miller";

/// Whether it is installed.
pub fn find() -> bool {
    super::announce(NAME, command::version("mlr", "--version"), "apt-get install miller")
}

/// Prints the finished rows. Miller has no decimals, but at these sizes a float rounded to cents is exact.
pub fn command() -> Command {
    let mut command = Command::new("mlr");
    command.env("MLRRC", "__none__").args(["--csv", "filter", r#"$status != "cancelled""#, "then", "put"]);
    command.args([r#"$country = toupper($country); $total = fmtnum($qty * $price, "%.2f")"#, INPUT]);
    command
}
