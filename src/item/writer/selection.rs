//! The option `fields`, by which a writer takes only some of an item's.

use std::sync::Arc;

use crate::{
    domain::{At, Error, Result},
    expr::{Scope, Templated},
    item::{Encoder, Fields, Item, OneOrMany},
};

/// As a job file has it.
pub(crate) type FieldList = OneOrMany<Templated<String>>;

/// None takes all.
#[derive(Default)]
pub(crate) struct Selection(Option<Vec<String>>);

impl Selection {
    pub fn new(list: Option<&FieldList>, scope: &dyn Scope) -> Result<Self> {
        let names = list.map(|list| list.0.iter().map(|name| name.get(scope)).collect::<Result<Vec<_>>>());
        match names.transpose()? {
            Some(names) if names.is_empty() => Err(Error::fatal("`fields` is empty").hint("leave it out to write all")),
            names => Ok(Self(names)),
        }
    }

    pub fn of(&self, fields: &Fields) -> Result<Fields> {
        let mut taken = fields.clone();
        if let Some(names) = &self.0 {
            let chosen = names.iter().map(|name| fields.get(name).cloned()).collect::<Result<_>>();
            chosen.and_then(|chosen| taken.reshape(chosen)).at("`fields`")?;
        }
        Ok(taken)
    }

    /// Shows a writer only the fields that it has taken.
    pub fn encoder(&self, taken: Fields, writer: Arc<dyn Encoder>) -> Arc<dyn Encoder> {
        if self.0.is_some() { Arc::new(Selected { taken, writer }) } else { writer }
    }
}

struct Selected {
    taken: Fields,
    writer: Arc<dyn Encoder>,
}

impl Encoder for Selected {
    fn encode(&self, item: &Item, out: &mut Vec<u8>) -> Result<()> {
        self.writer.encode(&item.row.named(&self.taken), out)
    }
}
