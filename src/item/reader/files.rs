//! The files that a text reader's options name, with the members of archives in their place.

use std::path::PathBuf;

use super::{
    decoding::{Decoding, InputEncoding},
    text_file::TextFile,
};
use crate::{
    domain::{At, Error, Result},
    expr::Templated,
    item::StepContext,
    store::{self, Member},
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
    folder: PathBuf,
    list: Vec<(PathBuf, Option<Member>)>,
    pub decoding: Decoding,
    pub skip_lines: u64,
    footer_lines: u64,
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
        let mut list = Vec::new();
        for path in paths {
            if store::is_archive(&path) {
                let members = store::members(&path, wanted.as_deref()).at(store::shown(step.folder(), &path))?;
                list.extend(members.into_iter().map(|member| (path.clone(), Some(member))));
            } else {
                list.push((path, None));
            }
        }
        let decoding = Decoding { encoding, record_length: None };
        Ok(Self { folder: step.folder().into(), list, decoding, skip_lines: 0, footer_lines: 0 })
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

    /// None past the last file.
    pub fn open(&self, index: usize) -> Result<Option<TextFile>> {
        let Some((path, member)) = self.list.get(index) else { return Ok(None) };
        let mut name = store::shown(&self.folder, path);
        name.extend(member.iter().flat_map(|member| ["/", &member.name]));
        let input = store::Input::unpacking(path, member.as_ref()).at(&name)?;
        Ok(Some(TextFile::over(input, name.into(), self.decoding, self.footer_lines as usize)))
    }
}
