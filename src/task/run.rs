use std::io::Read;

use indexmap::IndexMap;

use super::{Outcome, Tasklet};
use crate::{
    domain::{At, Error, Result, text::excerpt},
    expr::Templated,
    item::StepContext,
    process::{Command, Running},
};

/// The step context is stored whole with every save, so it must stay small.
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

pub(crate) struct Run<'a> {
    pub command: &'a Command,
    pub exit_status_for: &'a IndexMap<u8, Templated<String>>,
}

/// Puts the `key=value` lines in the step context, and gives the exit status if one was written.
fn take_output(path: &std::path::Path, step: &StepContext) -> Result<Option<String>> {
    let (mut text, mut exit_status, mut fault) = (String::new(), None, None);
    match std::fs::File::open(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        file => file?.take(MAX_OUTPUT_BYTES + 1).read_to_string(&mut text)?,
    };
    if text.len() as u64 > MAX_OUTPUT_BYTES {
        return Err(
            Error::fatal("it is over 1 MiB").hint("write data to a file of its own, and pass on the file's name")
        );
    }
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        match line.split_once('=').map(|(key, value)| (key.trim(), value)) {
            Some(("exit_status", status)) => exit_status = Some(status.trim().to_string()),
            Some((key, value)) if !key.is_empty() => step.set(key, value),
            _ => fault = Some(Error::fatal(format_args!("the line `{}` is not key=value", excerpt(line)))),
        }
    }
    fault.map_or(Ok(exit_status.filter(|status| !status.is_empty())), Err)
}

impl Tasklet for Run<'_> {
    fn execute(&mut self, step: &StepContext) -> Result<Outcome> {
        let output = step.shell.supervisor.temporary_file().at("can't make a file for $BATCH_OUTPUT")?;
        let shell = step.shell.with_env([("BATCH_OUTPUT".into(), output.display().to_string())]);
        let exit = Running::start(&shell, &self.command.arguments(step.scope())?)?.wait(&step.stop);
        let written = take_output(&output, step).at("$BATCH_OUTPUT");
        let exit = exit?;
        let mapped = exit.code().and_then(|code| self.exit_status_for.get(&u8::try_from(code).ok()?));
        let mapped = mapped.map(|status| status.get(step.scope())).transpose()?;
        if mapped.is_none() {
            exit.check()?;
        }
        Ok(written?.or(mapped).map_or(Outcome::Done, Outcome::ExitStatus))
    }
}
