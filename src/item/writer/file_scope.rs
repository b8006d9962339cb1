//! What `file.key`, `file.number` and `file.count` stand for.

use chrono::{DateTime, Utc};

use crate::{
    domain::{Result, Value, Zone},
    expr::{FileProperty, Name, Scope},
};

/// The step's names, and those of one of its files.
#[derive(Clone, Copy)]
pub(crate) struct FileScope<'a> {
    pub step: &'a dyn Scope,
    pub key: &'a Value<'a>,
    pub number: u64,
    /// Its items so far.
    pub count: u64,
}

impl<'a> FileScope<'a> {
    /// For a writer without `split`.
    pub fn only_file(step: &'a dyn Scope, count: u64) -> Self {
        Self { step, key: &Value::Null, number: 1, count }
    }
}

impl Scope for FileScope<'_> {
    fn value(&self, name: &Name) -> Result<Value<'static>> {
        match name {
            Name::File(FileProperty::Key) => Ok(self.key.borrowed().into_owned()),
            Name::File(FileProperty::Number) => Ok(Value::Int(self.number as i64)),
            Name::File(FileProperty::Count) => Ok(Value::Int(self.count as i64)),
            other => self.step.value(other),
        }
    }

    fn zone(&self) -> Zone {
        self.step.zone()
    }

    fn launched_at(&self) -> DateTime<Utc> {
        self.step.launched_at()
    }
}
