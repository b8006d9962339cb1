//! The files that a text reader's options name, with the members of archives in their place.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

use super::{
    decoding::{Decoding, InputEncoding},
    text_file::TextFile,
};
use crate::{
    domain::{At, Blame, Error, Result},
    expr::Templated,
    item::StepContext,
    store::{self, Input, Member, Stores},
};

/// Declares a text reader's options: its own, and those that all have.
macro_rules! text_options {
    ($(#[$attribute:meta])* { $($own:tt)* }) => {
        super::typing::file_options! {
            $(#[$attribute])*
            {
                /// A glob for the members to read, where a file is a zip archive. Default: all, in name order.
                member: Option<Templated<String>>,
                $($own)*
                /// Default: UTF-8, or what an XML declaration names. A byte order mark wins.
                encoding: Option<Templated<super::decoding::InputEncoding>>,
            }
        }

        impl Options {
            fn files(&self, step: &StepContext) -> Result<super::files::Files> {
                let encoding = Templated::optional(&self.encoding, step.scope())?.unwrap_or_default();
                super::files::Files::find(step, &self.path, &self.member, encoding)
            }

            fn text_typing(&self, types: &super::typing::Types, scope: &dyn crate::expr::Scope) -> Result<Typing> {
                let page = Templated::optional(&self.encoding, scope)?.and_then(|encoding| encoding.code_page());
                Ok(self.typing(types, scope)?.with_code_page(page))
            }
        }
    };
}
pub(super) use text_options;

pub(super) struct Files {
    stores: Stores,
    /// An archive is downloaded whole, which an ordinary stop doesn't wait for.
    archives: Stores,
    list: Vec<(PathBuf, Option<Member>)>,
    /// The archive on a server that was last downloaded. To keep them all could take every file handle.
    copy: Mutex<Option<(PathBuf, File)>>,
    pub decoding: Decoding,
    pub skip_lines: u64,
    pub footer_lines: u64,
}

impl Files {
    pub fn find(
        step: &StepContext,
        path: &Templated<String>,
        member: &Option<Templated<String>>,
        encoding: InputEncoding,
    ) -> Result<Self> {
        let (paths, wanted) = (step.inputs(path)?, Templated::optional(member, step.scope())?);
        if wanted.is_some() && !paths.iter().any(|path| store::is_archive(path)) {
            return Err(Error::fatal("`member` is set, but no file's name ends in .zip"));
        }
        let (stores, decoding) = (step.patient_stores(), Decoding { encoding, record_length: None });
        let mut files = Self {
            stores,
            archives: step.stores(),
            list: Vec::new(),
            copy: Mutex::default(),
            decoding,
            skip_lines: 0,
            footer_lines: 0,
        };
        for path in paths {
            if store::is_archive(&path) {
                let shown = files.stores.shown(&path);
                let members = store::members(&files.archive(&path).at(&shown)?, wanted.as_deref());
                let members = members.map_err(|error| error.blaming(Blame::Input).at(&shown))?;
                files.list.extend(members.into_iter().map(|member| (path.clone(), Some(member))));
            } else {
                files.list.push((path, None));
            }
        }
        Ok(files)
    }

    fn archive(&self, path: &Path) -> Result<File> {
        if !store::is_url(path) {
            return self.archives.whole_file(path);
        }
        let mut copy = self.copy.lock();
        let kept = copy.take().filter(|(of, _)| of == path).map(|(_, file)| file);
        let file = kept.map_or_else(|| self.archives.whole_file(path), Ok)?;
        Ok(copy.insert((path.into(), file)).1.try_clone()?)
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

    pub fn with_record_length(self, record_length: Option<usize>) -> Self {
        Self { decoding: Decoding { record_length, ..self.decoding }, ..self }
    }

    pub fn count(&self) -> usize {
        self.list.len()
    }

    pub fn name(&self, index: usize) -> String {
        let (path, member) = &self.list[index];
        let mut name = self.stores.shown(path);
        name.extend(member.iter().flat_map(|member| ["/", &member.name]));
        name
    }

    /// Unpacked, and not decoded.
    pub fn bytes(&self, index: usize) -> Result<Input> {
        let (path, member) = &self.list[index];
        member.as_ref().map_or_else(|| self.stores.input(path), |member| self.member(path, member))
    }

    /// None past the last file.
    pub fn open(&self, index: usize) -> Result<Option<TextFile>> {
        if index >= self.count() {
            return Ok(None);
        }
        let name = self.name(index);
        Ok(Some(TextFile::over(self.bytes(index).at(&name)?, name.into(), self.decoding, self.footer_lines as usize)))
    }

    fn member(&self, path: &Path, member: &Member) -> Result<Input> {
        let archive = self.archive(path)?;
        let member = if store::is_url(path) { member.in_copy(&archive)? } else { member.clone() };
        Ok(Input::unpacking(archive, path, Some(&member))?)
    }

    /// Whether a file on a server is known to be what it was, without fetching it.
    pub fn still_has(&self, index: usize, proof: Option<u64>) -> Result<bool> {
        match self.list.get(index) {
            Some((path, None)) if proof.is_some() && store::is_url(path) => {
                Ok(self.stores.proof(path).at(self.stores.shown(path))? == proof)
            }
            _ => Ok(false),
        }
    }

    /// Fails if a download has. A format may have taken that for the end of a file, or for a fault in it.
    pub fn or_outage<T>(&self, outcome: Result<T>) -> Result<T> {
        self.stores.or_outage(outcome)
    }
}
