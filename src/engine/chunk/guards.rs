//! Keeps a step's outputs from replacing what it needs.

use std::path::{Path, PathBuf};

use super::sink::RejectsSink;
use crate::{
    domain::{At, Error, Result},
    engine::run::Run,
    expr::Templated,
    item::{
        StepContext,
        reader::{Reader, Touched},
    },
    store,
};

/// A SQLite file, those that SQLite keeps beside it, and a repository's key.
fn files_of(database: &Path) -> [PathBuf; 5] {
    ["", "-wal", "-shm", "-journal", "-key"].map(|suffix| {
        let mut name = database.as_os_str().to_owned();
        name.push(suffix);
        name.into()
    })
}

/// What a step needs besides its outputs.
pub(in crate::engine) struct Needs<'a> {
    inputs: Vec<&'a Templated<String>>,
    /// Each with what it is to the step.
    files: Vec<(PathBuf, &'static str)>,
    context: &'a StepContext,
}

impl<'a> Needs<'a> {
    pub fn of(
        readers: impl Iterator<Item = &'a Reader>,
        written: impl Iterator<Item = &'a Templated<String>>,
        run: &Run,
        context: &'a StepContext,
    ) -> Self {
        let (mut inputs, mut databases) = (Vec::new(), written.collect::<Vec<_>>());
        for reader in readers {
            match reader.touches() {
                Touched::Database(db) => databases.push(db),
                Touched::Files(path) => inputs.push(path),
                Touched::Nothing | Touched::Unknown => {}
            }
        }
        // What can't be worked out is reported by the component that needs it.
        let files = databases.into_iter().filter_map(|db| context.address(db).ok()?.file().map(PathBuf::from));
        let own = files.map(|file| (file, "this step's database"));
        let repository = run.host.as_ref().map(|host| host.operator.repository.path());
        let all = own.chain(repository.map(|file| (store::real_path(file), "the repository")));
        let databases = all.flat_map(|(file, role)| files_of(&file).map(|file| (file, role)));
        let files = databases.chain([(store::real_path(&run.job.file), "the job file")]).collect();
        Self { inputs, files, context }
    }

    /// No output may replace a database that the step uses, the repository or the job file.
    pub fn refuse_overwrites(&self) -> Result<()> {
        match self.files.iter().find(|(file, _)| self.context.targets.contains(file)) {
            Some((output, role)) => Err(self.clash("output", output, role)),
            None => Ok(()),
        }
    }

    /// The rejects are published even when the step fails, and the restart needs its inputs. A glob passes over the
    /// step's outputs, which is harmless only if the file there is the rejects of an earlier run.
    pub(super) fn check_rejects(&self, rejects: &Path) -> Result<()> {
        let stores = self.context.stores();
        let is_other_file = || match stores.stat(rejects)? {
            Some(_) => stores.or_outage(stores.input(rejects).map(|file| !RejectsSink::has_written(file))),
            None => Ok(false),
        };
        match self.is_named(rejects) || (self.is_matched(rejects) && is_other_file().at(stores.shown(rejects))?) {
            true => Err(self.clash("rejects", rejects, "this step's input")),
            false => Ok(()),
        }
    }

    /// It looks like any input, so no glob may match it: a mended one would be passed over and replaced.
    pub(super) fn check_resubmit(&self, resubmit: &Path, reader: &Reader) -> Result<()> {
        if self.is_named(resubmit) || self.is_matched(resubmit) {
            return Err(self.clash("`resubmit`", resubmit, "this step's input"));
        }
        let Touched::Files(path) = reader.touches() else { return Ok(()) };
        let named = path.get(self.context.scope()).and_then(|path| self.context.stores().locate(&path));
        match named.is_ok_and(|input| input.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir())) {
            true => Err(Error::fatal("`resubmit` has to read the input again, which a pipe doesn't allow")),
            false => Ok(()),
        }
    }

    /// Each input's `path` as it is written, and as it is located.
    fn patterns(&self) -> impl Iterator<Item = (String, PathBuf)> {
        let written = self.inputs.iter().filter_map(|path| path.get(self.context.scope()).ok());
        written.filter_map(|pattern| self.context.stores().locate(&pattern).ok().map(|located| (pattern, located)))
    }

    fn is_named(&self, file: &Path) -> bool {
        self.patterns().any(|(_, located)| store::real_path(&located) == file)
    }

    /// Whether an input's glob matches the file or a link to it, or will once it exists.
    fn is_matched(&self, file: &Path) -> bool {
        let (folder, stores) = (self.context.folder(), self.context.stores());
        let finds =
            |glob: &str| stores.matching(glob).into_iter().flatten().any(|found| store::real_path(&found) == file);
        self.patterns().any(|(pattern, located)| match store::is_url(&located) {
            true => store::would_match(folder, &located.to_string_lossy(), file),
            false => store::would_match(folder, &pattern, file) || (file.exists() && finds(&pattern)),
        })
    }

    fn clash(&self, role: &str, file: &Path, other: &str) -> Error {
        let shown = store::shown(self.context.folder(), file);
        Error::fatal(format_args!("the {role} file {shown} is also {other}")).hint("give it another path")
    }

    /// All that a split file may not replace. Its name comes from the data, so that includes the inputs.
    pub(super) fn with_inputs_and_outputs(&self) -> Vec<(PathBuf, &'static str)> {
        let inputs = self.inputs.iter().flat_map(|path| self.context.inputs(path)).flatten();
        let inputs = inputs.map(|input| (store::real_path(&input), "this step's input"));
        let outputs = self.context.targets.iter().map(|output| (output.clone(), "another output of this step"));
        inputs.chain(outputs).chain(self.files.iter().cloned()).collect()
    }
}
