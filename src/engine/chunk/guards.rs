//! Keeps a step's outputs from replacing what it needs.

use std::path::{Path, PathBuf};

use crate::{
    domain::{Error, Result},
    expr::Templated,
    item::{
        StepContext,
        reader::{Reader, Touched},
        writer::target_path,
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
    databases: Vec<(PathBuf, &'static str)>,
    context: &'a StepContext,
}

impl<'a> Needs<'a> {
    pub fn of(
        readers: impl Iterator<Item = &'a Reader>,
        written: impl Iterator<Item = &'a Templated<String>>,
        repository: Option<&Path>,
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
        let all = own.chain(repository.map(|file| (store::real_path(file), "the repository")));
        let databases = all.flat_map(|(file, role)| files_of(&file).map(|file| (file, role))).collect();
        Self { inputs, databases, context }
    }

    /// No output may replace a database that the step uses, or the repository. Nor may the rejects replace an input:
    /// they are published even when the step fails, and the restart needs that input.
    pub fn refuse_overwrites(&self, rejects: Option<&Path>) -> Result<()> {
        let context = self.context;
        let refuse = |role: &str, file: &Path, other: &str| {
            let shown = store::shown(context.folder(), file);
            Err(Error::fatal(format_args!("the {role} file {shown} is also {other}")).hint("give it another path"))
        };
        let mut inputs =
            self.inputs.iter().filter_map(|path| target_path(context.folder(), path, context.scope()).ok());
        if let Some(rejects) = rejects.filter(|rejects| inputs.any(|input| input == *rejects)) {
            return refuse("rejects", rejects, "this step's input");
        }
        match self.databases.iter().find(|(file, _)| context.targets.contains(file)) {
            Some((output, role)) => refuse("output", output, role),
            None => Ok(()),
        }
    }

    /// All that a split file may not replace. Its name comes from the data, so that includes the inputs.
    pub(super) fn with_inputs_and_outputs(&self) -> Vec<(PathBuf, &'static str)> {
        let inputs = self.inputs.iter().flat_map(|path| self.context.inputs(path)).flatten();
        let inputs = inputs.map(|input| (store::real_path(&input), "this step's input"));
        let outputs = self.context.targets.iter().map(|output| (output.clone(), "another output of this step"));
        inputs.chain(outputs).chain(self.databases.iter().cloned()).collect()
    }
}
