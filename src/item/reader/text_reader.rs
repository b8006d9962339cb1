//! Reads the text files of a glob one after another, in some format, and resumes among them.

use std::{path::PathBuf, sync::Arc};

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use super::{
    ItemReader, changed,
    text_file::{Position, TextFile, joined_lines},
};
use crate::{
    domain::{Error, Result},
    expr::Templated,
    item::{Checkpoint, Fields, NewItem, StepContext},
    store,
};

pub(super) trait Format: Send {
    /// Whether every record ends with a line break.
    fn is_line_based(&self) -> bool {
        true
    }

    /// Looks at the start of the input, where the first file's header doesn't tell the fields.
    fn survey(&mut self, _: &Files) -> Result<()> {
        Ok(())
    }

    /// Consumes what stands before a file's first record, and gives the text above its header.
    fn begin(&mut self, file: &mut TextFile) -> Result<String>;

    fn fields(&self) -> Result<Fields>;

    fn read(&mut self, file: &mut TextFile, item: &mut NewItem) -> Result<bool>;
}

pub(super) struct Files {
    folder: PathBuf,
    paths: Vec<PathBuf>,
    encoding: &'static Encoding,
    pub skip_lines: u64,
    pub footer_lines: u64,
}

impl Files {
    pub fn find(
        step: &StepContext,
        path: &Templated<String>,
        encoding: &Option<Templated<&'static Encoding>>,
    ) -> Result<Self> {
        Ok(Self {
            folder: step.folder().into(),
            paths: step.inputs(path)?,
            encoding: Templated::optional(encoding, step.scope())?.unwrap_or(encoding_rs::UTF_8),
            skip_lines: 0,
            footer_lines: 0,
        })
    }

    pub fn with_margins(
        self,
        step: &StepContext,
        above: &Option<Templated<u64>>,
        below: &Option<Templated<u64>>,
    ) -> Result<Self> {
        let count = |option| Templated::optional(option, step.scope()).map(Option::unwrap_or_default);
        Ok(Self { skip_lines: count(above)?, footer_lines: count(below)?, ..self })
    }

    pub fn count(&self) -> usize {
        self.paths.len()
    }

    /// None past the last file.
    pub fn open(&self, index: usize) -> Result<Option<TextFile>> {
        let open = |path: &PathBuf| {
            TextFile::open(path, store::shown(&self.folder, path).into(), self.encoding, self.footer_lines as usize)
        };
        self.paths.get(index).map(open).transpose()
    }
}

#[derive(Serialize, Deserialize)]
struct Saved {
    /// The hash of each file that is read to its end.
    finished: Arc<Vec<u64>>,
    current: Position,
}

pub(super) struct TextReader<F> {
    files: Files,
    format: F,
    step: StepContext,
    finished: Arc<Vec<u64>>,
    current: TextFile,
}

impl<F: Format> TextReader<F> {
    pub fn new(step: &StepContext, files: Files, format: F) -> Result<Self> {
        let current = files.open(0)?.ok_or_else(|| Error::fatal("there is no file to read"))?;
        Ok(Self { files, format, step: step.clone(), finished: Arc::default(), current })
    }

    fn begin(&mut self) -> Result<()> {
        let skipped = self.current.skip_lines(self.files.skip_lines)?;
        let preamble = joined_lines(&(skipped + &self.format.begin(&mut self.current)?));
        if !preamble.is_empty() || !self.step.get("preamble").is_null() {
            self.step.set("preamble", preamble);
        }
        Ok(())
    }

    /// False if this was the last file.
    fn next_file(&mut self) -> Result<bool> {
        let Some(next) = self.files.open(self.finished.len() + 1)? else { return Ok(false) };
        Arc::make_mut(&mut self.finished).push(self.current.finish()?);
        self.current = next;
        self.begin().map(|()| true)
    }

    fn resume(&mut self, saved: &Saved) -> Result<()> {
        let in_glob = self.files.paths.len() > 1 || !saved.finished.is_empty();
        let differs = |name: &str| {
            changed(&if in_glob { format!("{name}, or the set of files before it,") } else { name.into() })
        };
        for hash in saved.finished.iter() {
            let name = self.current.name.clone();
            if self.current.finish()? != *hash || !self.next_file()? {
                return Err(differs(&name));
            }
        }
        if !self.current.advance_to(saved.current)? || (self.format.is_line_based() && self.current.is_in_mid_line()) {
            return Err(differs(&self.current.name));
        }
        Ok(())
    }
}

impl<F: Format> ItemReader for TextReader<F> {
    fn open(&mut self, _: &StepContext, checkpoint: &Checkpoint) -> Result<Fields> {
        let saved: Option<Saved> = checkpoint.get()?;
        let begun = self.format.survey(&self.files).and_then(|()| self.begin());
        begun.map_err(
            |error| if saved.is_some() { changed(&format!("{} ({error})", self.current.name)) } else { error },
        )?;
        let fields = self.format.fields().map_err(|error| error.at(&self.current.name))?;
        saved.map_or(Ok(()), |saved| self.resume(&saved)).map(|()| fields)
    }

    #[inline]
    fn read(&mut self, item: &mut NewItem<'_>) -> Result<bool> {
        while !self.format.read(&mut self.current, item)? {
            let footer = self.current.footer();
            if !self.next_file()? {
                footer.into_iter().for_each(|footer| self.step.set("footer", footer));
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn checkpoint(&mut self) -> Result<Checkpoint> {
        Ok(Checkpoint::of(Saved { finished: self.finished.clone(), current: self.current.position() }))
    }

    fn progress(&self) -> Option<f64> {
        Some((self.finished.len() as f64 + self.current.progress()) / self.files.paths.len() as f64)
    }
}
