//! Reads the command line, and explains the mistakes that clap would misread.

use std::{ffi::OsString, path::Path};

use clap::{
    CommandFactory, Parser,
    error::{ContextKind, ErrorKind},
};

use super::{CommandResult, arguments::Arguments};
use crate::{domain::text::suggest, engine::OperatorError};

/// clap would take a misspelt command for a job file, and complain about the word after it.
pub(super) fn parse_arguments() -> CommandResult<Arguments> {
    Arguments::try_parse_from(with_folder_for_command(std::env::args_os().collect())).or_else(|error| {
        let words: Vec<String> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
        let is_command = |word: &str| {
            word.starts_with('-') || word == "help" || Arguments::command().find_subcommand(word).is_some()
        };
        let unknown = error.get(ContextKind::InvalidArg).filter(|_| error.kind() == ErrorKind::UnknownArgument);
        let takes_params =
            words.iter().any(|word| matches!(&**word, "run" | "restart" | "rerun" | "preview" | "backfill"));
        let has_value = |flag: &String| {
            let is_followed = words.windows(2).any(|pair| pair[0] == *flag && !pair[1].starts_with('-'));
            words.iter().any(|word| word.starts_with(&format!("{flag}=")))
                || (takes_params && is_followed && error.get(ContextKind::SuggestedArg).is_none())
        };
        let dashed = unknown.map(ToString::to_string).filter(has_value);
        match (words.first(), dashed) {
            (Some(word), _) if error.use_stderr() && !is_command(word) && is_no_path(Path::new(word)) => {
                Err(unknown_word(word))
            }
            (_, Some(flag)) => {
                let name = flag.trim_start_matches('-');
                Err(OperatorError::invalid(format_args!(
                    "there is no option {flag}; a job's parameter is written {name}=VALUE"
                )))
            }
            _ => error.exit(),
        }
    })
}

/// Version 0.1.0 opened the console on a folder of any of these names, and such a command line still does.
const LATER_COMMANDS: [&str; 9] =
    ["backfill", "due", "man", "new", "pause", "resume", "scheduler", "schedules", "test"];

fn with_folder_for_command(mut words: Vec<OsString>) -> Vec<OsString> {
    let is_console_option = |at: &usize| {
        words[*at - 1] == "--db"
            || matches!(words[*at].as_encoded_bytes(), b"--db" | b"--read-only" | [b'-', b'-', b'd', b'b', b'=', ..])
    };
    if let [only] = (1..words.len()).filter(|at| !is_console_option(at)).collect::<Vec<_>>()[..]
        && LATER_COMMANDS.iter().any(|name| words[only] == *name)
        && Path::new(&words[only]).is_dir()
    {
        words[only] = Path::new(".").join(&words[only]).into();
    }
    words
}

pub(super) fn is_no_path(word: &Path) -> bool {
    !word.exists() && word.extension().is_none()
}

pub(super) fn unknown_word(word: &str) -> OperatorError {
    let commands = Arguments::command();
    let hint =
        suggest(word, commands.get_subcommands().filter(|command| !command.is_hide_set()).map(clap::Command::get_name));
    OperatorError::invalid(format_args!("`{word}` is not a job file, a folder or a command; {hint}"))
}
