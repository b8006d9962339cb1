//! `man`: a manual page for the program and for each command, from the same text as `--help`.

use std::{fs, path::Path};

use clap::{Command, CommandFactory};

use super::{CommandResult, arguments::Arguments, output::print};
use crate::domain::{At, text::counted};

pub(super) fn write_pages(folder: &Path) -> CommandResult<()> {
    let mut program = Arguments::command().disable_help_subcommand(true);
    program.build();
    let commands = program.get_subcommands().filter(|command| !command.is_hide_set());
    let pages: Vec<&Command> = [&program].into_iter().chain(commands).collect();
    fs::create_dir_all(folder).at(folder.display())?;
    for page in &pages {
        clap_mangen::Man::new((*page).clone()).generate_to(folder).at(folder.display())?;
    }
    print(&format!("wrote {} to {}\n", counted(pages.len() as u64, "page"), folder.display()))
}
