//! Goes through a document that comes in pieces, and refuses all that isn't well-formed. quick-xml finds the tokens,
//! and leaves most rules to its caller.

use std::ops::Range;

use quick_xml::{
    Reader,
    events::{BytesStart, Event},
};

use super::tokens::{
    Attribute, attributes, check_declaration, check_doctype, check_target, cut_short, is_name, is_unfinished,
    local_name, not_a_name, refuse_token, resolve,
};
use crate::domain::{Error, Result, text::excerpt};

const MAX_DEPTH: usize = 1000;

/// Is told what the document holds. Places count bytes of the window.
pub(super) trait Visitor {
    /// `element` ends with the new one.
    fn open(&mut self, element: &Ancestry, attributes: &[Attribute], start: usize);
    fn text(&mut self, text: &str);
    fn close(&mut self, depth: usize, end: usize);
    fn has_enough(&self, place: usize) -> bool;
}

/// The elements that are open, the root first.
#[derive(Default)]
pub(super) struct Ancestry {
    text: String,
    /// Where each name starts in `text`, and where its local part lies.
    names: Vec<(usize, Range<usize>)>,
}

impl Ancestry {
    #[inline]
    pub fn depth(&self) -> usize {
        self.names.len()
    }

    /// The local name of the element that lies so many above the last.
    #[inline]
    pub fn name(&self, ups: usize) -> &str {
        &self.text[self.names[self.names.len() - 1 - ups].1.clone()]
    }

    #[inline]
    pub fn ends_with(&self, names: &[String]) -> bool {
        names.len() <= self.depth() && names.iter().rev().enumerate().all(|(ups, name)| self.name(ups) == name)
    }

    #[inline]
    fn last_as_written(&self) -> Option<&str> {
        self.names.last().map(|(start, _)| &self.text[*start..])
    }

    #[inline]
    fn push(&mut self, name: &str) {
        let start = self.text.len();
        self.text.push_str(name);
        self.names.push((start, self.text.len() - local_name(name).len()..self.text.len()));
    }

    #[inline]
    fn pop(&mut self) {
        self.text.truncate(self.names.pop().map_or(0, |(start, _)| start));
    }
}

pub(super) enum Pause {
    HasEnough,
    NeedsMore,
    Ended,
}

#[derive(Default)]
pub(super) struct Document {
    open: Ancestry,
    has_begun: bool,
    has_root: bool,
}

impl Document {
    /// Takes whole tokens from `place` on, and moves it past them. After an error it is where the fault begins.
    pub fn walk(&mut self, window: &str, place: &mut usize, is_at_end: bool, to: &mut impl Visitor) -> Result<Pause> {
        // quick-xml would drop this character from the start of a piece, as a byte order mark.
        while window[*place..].starts_with('\u{feff}') {
            self.text("\u{feff}", place, to)?;
            *place += '\u{feff}'.len_utf8();
        }
        let mut reader = Reader::from_str(&window[*place..]);
        let config = reader.config_mut();
        (config.check_end_names, config.allow_unmatched_ends, config.check_comments) = (false, true, true);
        while !to.has_enough(*place) {
            let event = reader.read_event();
            let end = window.len() - reader.get_ref().len();
            match event {
                Ok(Event::Eof) if is_at_end => return self.end().map(|()| Pause::Ended),
                Ok(Event::Eof | Event::Text(_)) if end == window.len() && !is_at_end => return Ok(Pause::NeedsMore),
                Ok(event) => self.take(event, place, end, to)?,
                Err(error) if is_unfinished(&error, &window[*place..]) => {
                    return if is_at_end { Err(cut_short(error)) } else { Ok(Pause::NeedsMore) };
                }
                Err(error) => return Err(refuse_token(error)),
            }
            (*place, self.has_begun) = (end, true);
        }
        Ok(Pause::HasEnough)
    }

    #[inline]
    fn take(&mut self, event: Event, place: &mut usize, end: usize, to: &mut impl Visitor) -> Result<()> {
        match event {
            Event::Start(tag) => self.open(&tag, *place, to)?,
            Event::Empty(tag) => {
                self.open(&tag, *place, to)?;
                self.close(tag.name().0, end, to)?;
            }
            Event::End(tag) => self.close(tag.name().0, end, to)?,
            Event::Text(text) if text.bytes().any(|byte| matches!(byte, b'\r' | b']')) => match text.find("]]>") {
                Some(at) => {
                    *place += at;
                    return Err(Error::fatal("`]]>` can't stand in text").hint("write `]]&gt;`"));
                }
                None => self.text(&text.xml10_content(), place, to)?,
            },
            Event::Text(text) => self.text(&text, place, to)?,
            Event::CData(_) | Event::GeneralRef(_) if self.open.depth() == 0 => return Err(outside_the_root()),
            Event::CData(text) => to.text(&text.xml10_content()),
            Event::GeneralRef(reference) => to.text(resolve(&reference, &mut [0; 4])?),
            Event::Decl(_) if self.has_begun => {
                return Err(Error::fatal("an XML declaration may stand only at the very start of a file"));
            }
            Event::Decl(declaration) => check_declaration(&declaration)?,
            Event::DocType(_) if self.has_root => return Err(Error::fatal("a DOCTYPE must come before the root")),
            Event::DocType(declarations) => check_doctype(&declarations)?,
            Event::PI(instruction) => check_target(instruction.target())?,
            Event::Comment(_) | Event::Eof => {}
        }
        Ok(())
    }

    #[inline]
    fn open(&mut self, tag: &BytesStart, start: usize, to: &mut impl Visitor) -> Result<()> {
        let name = tag.name().0;
        if !is_name(name) {
            return Err(not_a_name(name).hint("in text, write `<` as `&lt;`"));
        }
        match self.open.depth() {
            0 if self.has_root => {
                return Err(Error::fatal(format_args!("`<{}>` is a second root element", excerpt(name))));
            }
            MAX_DEPTH => return Err(Error::fatal("elements are nested over 1,000 deep")),
            _ => self.has_root = true,
        }
        self.open.push(name);
        match tag.attributes_raw() {
            "" => to.open(&self.open, &[], start),
            _ => to.open(&self.open, &attributes(tag)?, start),
        }
        Ok(())
    }

    #[inline]
    fn close(&mut self, name: &str, end: usize, to: &mut impl Visitor) -> Result<()> {
        let fault = match self.open.last_as_written() {
            Some(open) if open == name => {
                to.close(self.open.depth(), end);
                self.open.pop();
                return Ok(());
            }
            Some(open) => format!("stands where `</{}>` should", excerpt(open)),
            None => "closes nothing".into(),
        };
        Err(Error::fatal(format_args!("`</{}>` {fault}", excerpt(name))))
    }

    #[inline]
    fn text(&mut self, text: &str, place: &mut usize, to: &mut impl Visitor) -> Result<()> {
        match self.open.depth() {
            0 if text.trim_ascii().is_empty() => Ok(()),
            0 => {
                *place += text.len() - text.trim_ascii_start().len();
                Err(if self.has_root {
                    outside_the_root()
                } else {
                    Error::fatal("this is not XML: it begins with text")
                })
            }
            _ => {
                to.text(text);
                Ok(())
            }
        }
    }

    fn end(&self) -> Result<()> {
        match self.open.last_as_written() {
            Some(name) => Err(cut_short(format_args!("`<{}>` is never closed", excerpt(name)))),
            None if self.has_root => Ok(()),
            None => Err(cut_short("it holds no element")),
        }
    }
}

fn outside_the_root() -> Error {
    Error::fatal("text stands outside the root element")
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Visitor for String {
        fn open(&mut self, element: &Ancestry, attributes: &[Attribute], _: usize) {
            *self += &format!("({}", element.name(0));
            self.extend(attributes.iter().map(|attribute| format!(" {}={}", attribute.name, attribute.value)));
        }

        fn text(&mut self, text: &str) {
            *self += text;
        }

        fn close(&mut self, _: usize, _: usize) {
            self.push(')');
        }

        fn has_enough(&self, _: usize) -> bool {
            false
        }
    }

    #[test]
    fn a_window_may_end_anywhere() {
        let text = "<?xml version='1.0'?><!DOCTYPE a [<!ELEMENT a ANY>]><a k='>&lt;'><!-- > --><p:b/>\u{feff}é\r\n&amp;\
                    <![CDATA[]]]]><?pi > ?></a >\n";
        for (end, _) in text.char_indices() {
            let (mut document, mut place, mut seen) = (Document::default(), 0, String::new());
            assert!(matches!(document.walk(&text[..end], &mut place, false, &mut seen), Ok(Pause::NeedsMore)), "{end}");
            assert!(matches!(document.walk(text, &mut place, true, &mut seen), Ok(Pause::Ended)), "{end}");
            assert_eq!(seen, "(a k=><(b)\u{feff}é\n&]])", "{end}");
        }
    }
}
