use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{Components, Use, path_pattern};
use crate::{
    db::Address,
    domain::{Context, Error, Result, Stop, Value},
    expr::{Name, Scope, Templated},
    process::Shell,
    store::{self, Stores},
};

/// What a component can see of its step: parameters, the step context, the log and stop requests.
/// It is cheap to clone, so a component may keep the one that `open` gives it.
#[derive(Clone)]
pub struct StepContext {
    pub(crate) name: Arc<str>,
    pub(crate) shell: Arc<Shell>,
    pub(crate) scope: Arc<dyn Scope + Send + Sync>,
    pub(crate) components: Arc<dyn Components>,
    pub(crate) stop: Stop,
    /// [`Self::stores`] gives them their stop.
    pub(crate) stores: Stores,
    /// The files that the step writes.
    pub(crate) targets: Arc<[PathBuf]>,
    pub(crate) values: Arc<Mutex<Context>>,
}

impl StepContext {
    /// The step's recorded name: its id, followed by `:NAME` inside a partition.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The job file's folder, to which relative paths are relative.
    pub fn folder(&self) -> &Path {
        &self.shell.folder
    }

    /// A job parameter.
    pub fn param(&self, name: &str) -> Result<Value<'static>> {
        self.scope.value(&Name::Param(name.into()))
    }

    /// One of this partition's values.
    pub fn partition(&self, name: &str) -> Result<Value<'static>> {
        self.scope.value(&Name::Partition(name.into()))
    }

    /// A value of the step context; null if it isn't set.
    pub fn get(&self, key: &str) -> Value<'static> {
        self.values.lock().get_or_null(key)
    }

    /// Sets a value of the step context, which is stored with each commit and which later steps can read.
    pub fn set<'v>(&self, key: &str, value: impl Into<Value<'v>>) {
        self.values.lock().set(key, value);
    }

    /// Adds a line to the step's log.
    pub fn log(&self, line: impl std::fmt::Display) {
        self.shell.log.line(&line.to_string());
    }

    /// Tells the user of something doubtful that doesn't fail the step.
    pub(crate) fn warn(&self, warning: impl std::fmt::Display) {
        self.shell.log.warn(&warning.to_string());
    }

    /// Whether the step was asked to stop, or has timed out. Long work should look now and then, and return.
    pub fn is_stopping(&self) -> bool {
        self.stop.is_requested()
    }

    /// For a reader whose preamble and footer are not the step's.
    pub(crate) fn apart(&self) -> Self {
        Self { values: Arc::default(), ..self.clone() }
    }

    pub(crate) fn scope(&self) -> &dyn Scope {
        &*self.scope
    }

    /// Gives back a path or a URL, unless a test keeps the step from it.
    pub(crate) fn admitted(&self, written: String) -> Result<String> {
        self.shell.confinement.admit(self.folder(), &written).map(|()| written)
    }

    pub(crate) fn path(&self, option: &Templated<String>) -> Result<PathBuf> {
        store::local_path(self.folder(), &self.admitted(option.get(self.scope())?)?)
    }

    pub(crate) fn stores(&self) -> Stores {
        self.stores.obeying(self.stop.clone())
    }

    /// For a reader, whose chunk may end after an ordinary stop.
    pub(crate) fn patient_stores(&self) -> Stores {
        self.stores.obeying(self.stop.patient())
    }

    /// The file that a writer's `path` names. For a split writer it is the name that stands for all its files.
    pub(crate) fn target(&self, path: &Templated<String>) -> Result<PathBuf> {
        self.stores().target(&path_pattern::stand_in(path.template(), self.scope())?)
    }

    /// The files that a reader's `path` names. A glob passes over what the step itself wrote the last time.
    pub(crate) fn inputs(&self, path: &Templated<String>) -> Result<Vec<PathBuf>> {
        let (pattern, stores) = (path.get(self.scope())?, self.stores());
        let mut inputs = stores.at_least_one(&pattern)?;
        if !self.targets.is_empty() && inputs != [stores.locate(&pattern)?] {
            inputs.retain(|input| !self.targets.contains(&store::real_path(input)));
        }
        if inputs.is_empty() {
            Err(Error::fatal(format_args!("no file matches {pattern}, but for the step's own output")))
        } else {
            Ok(inputs)
        }
    }

    pub(crate) fn address(&self, db: &Templated<String>) -> Result<Address> {
        Ok(Address::new(&self.admitted(db.get(self.scope())?)?, self.folder())?.confined(&self.shell.confinement))
    }

    pub(crate) fn build<T: 'static>(&self, component: Use) -> Result<T> {
        component.build(&*self.components, self.scope())
    }
}
