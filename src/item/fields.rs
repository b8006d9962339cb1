use indexmap::IndexMap;

use crate::{
    domain::{
        Blame, Error, Result, Type,
        text::{name_key, suggest},
    },
    expr::FieldNames,
};

/// The names of an item's fields, in order. Names match without regard to case, or to space, `-` and `_`.
#[derive(Clone, Debug, Default)]
pub struct Fields {
    by_key: IndexMap<String, Field>,
    /// The cells that an item has, those of dropped fields included.
    width: usize,
    /// Set where the fields are known only once an item comes, which may be never.
    pub(crate) provisional: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub name: String,
    pub slot: usize,
    pub kind: Option<Type>,
}

impl Fields {
    /// Fields with these names. A repeated name is an error.
    pub fn new<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> Result<Self> {
        let mut fields = Self::default();
        names.into_iter().try_for_each(|name| fields.append(name.as_ref(), None).map(drop))?;
        Ok(fields)
    }

    /// Appends a field, or changes the type of one that exists. The type is what `create: true` gives its column.
    pub fn add(&mut self, name: &str, kind: Type) {
        self.put(name, Some(kind));
    }

    /// The names, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|field| field.name.as_str())
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &Field> {
        self.by_key.values()
    }

    pub(crate) fn width(&self) -> usize {
        self.width
    }

    pub(crate) fn find(&self, name: &str) -> Option<&Field> {
        self.by_key.get(name).or_else(|| self.by_key.get(&name_key(name)))
    }

    pub(crate) fn get(&self, name: &str) -> Result<&Field> {
        let unknown = || Error::fatal(format_args!("unknown field `{name}`; {}", suggest(name, self.names())));
        self.find(name).ok_or_else(|| unknown().blaming(Blame::Input))
    }

    /// Gives the slot of the field, which is appended if it is new.
    pub(crate) fn put(&mut self, name: &str, kind: Option<Type>) -> usize {
        let field = self.by_key.entry(name_key(name)).or_insert_with(|| {
            self.width += 1;
            Field { name: name.into(), slot: self.width - 1, kind }
        });
        field.kind = kind;
        field.slot
    }

    /// A further cell, which no name reaches.
    pub(crate) fn reserve_slot(&mut self) {
        self.width += 1;
    }

    pub(crate) fn append(&mut self, name: &str, kind: Option<Type>) -> Result<usize> {
        self.refuse_repeat(name).map(|()| self.put(name, kind))
    }

    fn refuse_repeat(&self, name: &str) -> Result<()> {
        match self.find(name) {
            Some(first) if first.name == name => Err(Error::fatal(format_args!("the name `{name}` is repeated"))),
            Some(first) => {
                Err(Error::fatal(format_args!("the name `{name}` is repeated (it matches `{}`)", first.name)))
            }
            None => Ok(()),
        }
    }

    /// Shows other fields over the same cells, so that shaping an item costs nothing for each one.
    pub(crate) fn reshape(&mut self, fields: Vec<Field>) -> Result<()> {
        self.by_key.clear();
        for field in fields {
            self.refuse_repeat(&field.name)?;
            self.by_key.insert(name_key(&field.name), field);
        }
        Ok(())
    }
}

impl FieldNames for Fields {
    fn locate(&self, name: &str) -> Option<Result<(usize, Option<Type>)>> {
        let found = self.get(name).map(|field| (field.slot, field.kind));
        Some(found.map_err(|error| error.noting(format_args!("text is written in single quotes: '{name}'"))))
    }
}
