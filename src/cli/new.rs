//! `new`: a job for a file.

use std::{fs, io::Write, path::Path};

use super::{
    CommandResult,
    arguments::NewOptions,
    output::{as_typed, note, print},
};
use crate::{
    domain::At,
    draft::{Request, draft},
    engine::OperatorError,
};

pub(super) fn write_job(options: &NewOptions) -> CommandResult<()> {
    let NewOptions { file, into, encoding, output } = options;
    if let Some(taken) = output.as_ref().filter(|output| output.symlink_metadata().is_ok()) {
        return Err(OperatorError::invalid(format_args!("{} exists, and is never overwritten", taken.display())));
    }
    let folder = output.as_deref().and_then(Path::parent);
    let drafted = draft(&Request { file, into: into.as_deref(), encoding: encoding.as_deref(), folder })?;
    drafted.warnings.iter().for_each(|warning| note(format!("warning: {warning}")));
    let Some(output) = output else { return print(&drafted.yaml) };
    let created = folder.map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::File::create_new(output));
    created.and_then(|mut created| created.write_all(drafted.yaml.as_bytes())).at(output.display())?;
    note(format!("wrote {}; run it with: batch-tui {}", output.display(), as_typed(output)));
    Ok(())
}
