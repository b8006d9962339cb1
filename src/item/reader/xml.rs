//! Streams the items of XML documents. What an item means depends on all before it, so the reading thread goes through
//! the tags, and only typing is left to the workers.

mod declaration;
mod document;
mod gather;
mod items;
mod outline;
mod paths;
mod tokens;

use std::sync::Arc;

use declaration::{DECLARATION_BYTES, declared_encoding};
use document::{Document, Pause};
use gather::{Gatherer, Search};
use indexmap::{IndexMap, IndexSet};
use items::{Items, SURVEYED_ITEMS};
use paths::{ColumnPath, ItemPath};
use tokens::first_forbidden;

use super::{
    files::{Files, text_options},
    format::{Format, Parser},
    glance::Glance,
    lines::count_line_breaks,
    source::{FRAME_BYTES, ReaderOptions, Source, Touched},
    text_file::{MAX_RECORD_BYTES, TextFile},
    text_reader::TextReader,
    typing::{Typing, fields_of, require_text_types},
};
use crate::{
    domain::{At, Error, ErrorKind, Result, SourceLine, Type, text::excerpt},
    expr::{FromText, Templated},
    item::{Fields, StepContext},
};

const MAX_SURVEYED_FIELDS: usize = 10_000;

text_options! {
    /// The elements of an XML document that have some path.
    #[schemars(rename = "XmlReader")]
    {
        /// The end of the items' path, by local names: `Stmt/Ntry`.
        items: Templated<ItemPath>,
        /// Each field's path from the item: `Amt`, `Amt/@Ccy`, `../Acct/Id`, or for a list `Ustrd[]`.
        /// Default: the attributes and text-only children of the first 1,000 items, and anything further is an error.
        columns: Option<IndexMap<String, Templated<ColumnPath>>>,
    }
}

pub(super) struct Xml {
    /// As `items` was written.
    wanted: String,
    obeys_declaration: bool,
    document: Document,
    gatherer: Gatherer,
    /// Those of the last block.
    items: Items,
    /// What is wrong after the last block.
    failure: Option<Error>,
}

impl ReaderOptions for Options {
    fn source(&self, step: &StepContext) -> Result<Box<dyn Source>> {
        let (scope, typing) = (step.scope(), Arc::new(self.text_typing(&self.types, step.scope())?));
        let (mut search, mut names) = (Search::new(self.items.get(scope)?.into(), self.columns.is_some()), Vec::new());
        for (name, path) in self.columns.iter().flatten() {
            search.add(path.get(scope)?, names.len());
            names.push(name.clone());
        }
        if search.is_selection {
            typing.require(&names).at("`columns`")?;
        }
        let format = Xml::new(self.items.template().render(scope)?, self.encoding.is_none(), typing, search, &names);
        Ok(Box::new(TextReader::new(self.files(step)?, format)?))
    }

    fn glance(&self, step: &StepContext) -> Result<Glance> {
        let Some(mut file) = self.files(step)?.open(0)? else { return Ok(Glance::default()) };
        if self.encoding.is_none() {
            obey_declaration(&mut file)?;
        }
        Ok(Glance { elements: outline::paths_in(&mut file)?, ..Glance::default() })
    }

    fn touches(&self) -> Touched<'_> {
        Touched::Files(&self.path)
    }

    fn check(&self) -> Result<(), &'static str> {
        require_text_types(&self.types)
    }
}

impl Xml {
    fn new(wanted: String, obeys_declaration: bool, typing: Arc<Typing>, search: Search, names: &[String]) -> Self {
        let (search, columns) = (Arc::new(search), typing.columns(names).into());
        let items = Items { typing, search: search.clone(), columns, found: Arc::default() };
        let (document, gatherer) = (Document::default(), Gatherer::new(search));
        Self { wanted, obeys_declaration, document, gatherer, items, failure: None }
    }

    /// Moves `place` on until a block is gathered. After an error it is where the fault lies.
    fn gather(&mut self, file: &mut TextFile, place: &mut usize) -> Result<()> {
        file.fill_to(self.gatherer.wanted);
        while let Pause::NeedsMore = self.document.walk(file.window(), place, file.is_at_end(), &mut self.gatherer)? {
            let (length, unfinished) = (file.window().len(), self.gatherer.item_start().unwrap_or(*place));
            if length - unfinished > MAX_RECORD_BYTES {
                *place = unfinished;
                return Err(too_long());
            }
            // What was unfinished at least doubles, so that a long token is scanned in linear time.
            file.fill_to(length + (length - *place).clamp(1, MAX_RECORD_BYTES / 4));
            if file.window().len() == length && !file.is_at_end() {
                // Reading has failed, and the error has its own place.
                self.failure = file.fill().err();
                break;
            }
        }
        Ok(())
    }

    /// The first fault among the characters before `end` and the items gathered.
    fn first_flaw(&self, file: &TextFile, end: usize) -> Option<(usize, Error)> {
        let misencoded = file.first_malformed().filter(|(at, _)| *at < end);
        let mut items = self.gatherer.found.items.iter();
        let long = items.find(|item| item.record.len() > MAX_RECORD_BYTES).map(|item| (item.record.start, too_long()));
        [misencoded, first_forbidden(&file.window()[..end]), long].into_iter().flatten().min_by_key(|(at, _)| *at)
    }

    /// The attributes and text-only children of the first items.
    fn first_fields(&mut self, files: &Files) -> Result<IndexSet<String>> {
        let (mut fields, mut seen, mut index) = (IndexSet::new(), 0, 0);
        while seen < SURVEYED_ITEMS
            && let Some(mut file) = files.open(index)?
        {
            self.begin(&mut file)?;
            while seen < SURVEYED_ITEMS {
                match self.whole_records(&mut file, FRAME_BYTES) {
                    Ok(Some(length)) => file.consume(length),
                    Ok(None) => break,
                    Err(error) if seen == 0 => return Err(error),
                    // It is reported when reading gets to it.
                    Err(_) => return Ok(fields),
                }
                let items = self.items.found.items.iter().take(SURVEYED_ITEMS - seen);
                seen += items.len();
                fields.extend(items.flat_map(|item| item.surplus.fields.iter().cloned()));
                if fields.len() > MAX_SURVEYED_FIELDS {
                    let error = Error::fatal("the first items have over 10,000 fields").at(&file.name);
                    return Err(error.hint("check `items`, or list the paths to read in `columns`"));
                }
            }
            index += 1;
        }
        Ok(fields)
    }
}

fn obey_declaration(file: &mut TextFile) -> Result<()> {
    let declared =
        declared_encoding(&file.first_bytes(DECLARATION_BYTES)?).map_err(|error| error.at_line(file.place()))?;
    file.set_encoding(declared);
    Ok(())
}

fn too_long() -> Error {
    Error::fatal("an item, a tag or a text is over 16 MiB long")
        .hint("check `items`, and look for a tag, a quote or a comment that is never closed")
}

impl Format for Xml {
    const HAS_MEMORY: bool = true;

    fn survey(&mut self, files: &Files) -> Result<()> {
        if self.items.search.is_selection {
            return Ok(());
        }
        let (mut search, mut fields) = (Search::new(self.items.search.items.clone(), false), Fields::default());
        for field in self.first_fields(files)? {
            let path = ColumnPath::from_text(&field).map_err(Error::fatal)?;
            search.add(path, fields.put(field.trim_start_matches('@'), None));
        }
        let (typing, names) = (self.items.typing.clone(), fields.names().map(String::from).collect::<Vec<_>>());
        if !names.is_empty() {
            typing.require(&names).at(files.open(0)?.map(|file| file.name).unwrap_or_default())?;
        }
        *self = Self::new(self.wanted.clone(), self.obeys_declaration, typing, search, &names);
        Ok(())
    }

    fn begin(&mut self, file: &mut TextFile) -> Result<String> {
        if self.obeys_declaration {
            obey_declaration(file)?;
        }
        self.document = Document::default();
        self.gatherer.begin_document();
        Ok(String::new())
    }

    fn fields(&self) -> Result<Fields> {
        let mut fields = fields_of(&self.items.columns, |_| Some(Type::Text))?;
        for (column, _) in self.items.columns.iter().zip(&self.items.search.paths).filter(|(_, path)| path.is_list) {
            fields.put(&column.name, Some(Type::Json));
        }
        Ok(fields)
    }

    fn whole_records(&mut self, file: &mut TextFile, wanted: usize) -> Result<Option<usize>> {
        self.failure.clone().map_or(Ok(()), Err)?;
        self.gatherer.wanted = wanted.max(1);
        let mut place = 0;
        let ill_formed = self.gather(file, &mut place).err().map(|error| (place, error));
        // Bytes of another encoding make a token ill-formed, and are the better explanation.
        let token = ill_formed.as_ref().map_or(0, |_| file.window()[place..].find('>').unwrap_or(0));
        let fault = self.first_flaw(file, place + token).or(ill_formed);
        let mut found = std::mem::take(&mut self.gatherer.found);
        if let Some((at, error)) = fault {
            let line = file.line + count_line_breaks(&file.window().as_bytes()[..at]);
            self.failure = Some(error.with_kind(ErrorKind::Fatal).at_line(SourceLine::new(&file.name, line)));
            found.items.retain(|item| item.record.end <= at);
        }
        let length = if self.failure.is_some() { found.items.last().map_or(0, |item| item.record.end) } else { place };
        self.items.found = Arc::new(found);
        if length > 0 { Ok(Some(length)) } else { self.failure.clone().map_or(Ok(None), Err) }
    }

    fn parser(&self) -> Arc<dyn Parser> {
        Arc::new(self.items.clone())
    }

    fn warnings(&self) -> Vec<String> {
        if let Some(seen) = &self.gatherer.names_seen {
            let seen: Vec<String> = seen.iter().map(|name| format!("`{}`", excerpt(name))).collect();
            return vec![format!("no element's path ends in `{}`; the elements are {}", self.wanted, seen.join(", "))];
        }
        let columns = self.items.columns.iter().zip(&self.items.search.paths).zip(&self.gatherer.occurs);
        let absent = columns.filter(|(_, occurs)| !**occurs);
        absent
            .map(|((column, path), _)| format!("no item has `{path}`, so `{}` is empty throughout", column.name))
            .collect()
    }
}
