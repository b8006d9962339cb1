//! Keeps a step's outputs from replacing what it needs.

use std::path::{Path, PathBuf};

use crate::{
    domain::{Error, Result},
    item::{Chunk, StepContext, reader::Touched, writer::target_path},
    store,
};

/// Whether it is the SQLite file, one that SQLite keeps beside it, or a repository's key.
fn belongs_to(file: &Path, database: &Path) -> bool {
    let suffix = file.as_os_str().as_encoded_bytes().strip_prefix(database.as_os_str().as_encoded_bytes());
    matches!(suffix, Some(b"" | b"-wal" | b"-shm" | b"-journal" | b"-key"))
}

/// No output may replace a database that the step uses, or the repository. Nor may the rejects replace an input:
/// they are published even when the step fails, and the restart needs that input.
pub(super) fn refuse_overwrites(
    options: &Chunk,
    rejects: Option<&Path>,
    repository: Option<&Path>,
    context: &StepContext,
) -> Result<()> {
    let refuse = |role: &str, file: &Path, other: &str| {
        let shown = store::shown(context.folder(), file);
        Err(Error::fatal(format_args!("the {role} file {shown} is also {other}")).hint("give it another path"))
    };
    let mut databases: Vec<_> = options.write.iter().filter_map(|route| route.writer.options.db()).collect();
    for reader in options.readers() {
        match reader.touches() {
            Touched::Database(db) => databases.push(db),
            Touched::Files(path) => {
                let input = target_path(context.folder(), path, context.scope()).ok();
                if let Some(rejects) = rejects.filter(|rejects| input.as_deref() == Some(rejects)) {
                    return refuse("rejects", rejects, "this step's input");
                }
            }
            Touched::Nothing | Touched::Unknown => {}
        }
    }
    // What can't be worked out is reported by the component that needs it.
    let files = databases.into_iter().filter_map(|db| context.address(db).ok()?.file().map(PathBuf::from));
    let guarded = files.map(|file| (file, "this step's database"));
    for (database, what) in guarded.chain(repository.map(|file| (store::real_path(file), "the repository"))) {
        if let Some(output) = context.targets.iter().find(|output| belongs_to(output, &database)) {
            return refuse("output", output, what);
        }
    }
    Ok(())
}
