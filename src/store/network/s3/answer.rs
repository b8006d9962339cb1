//! The XML in S3's answers, and what its errors mean.

use quick_xml::{Reader, escape::unescape, events::Event};

use crate::{
    domain::{Error, ErrorKind, Result, text::shorten},
    http::Response,
};

/// A page of 1,000 of the longest keys is a third of this.
const MAX_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 16;

#[derive(Default)]
pub(super) struct Element {
    pub name: String,
    text: String,
    children: Vec<Element>,
}

impl Element {
    /// The root of a whole document.
    fn parse(xml: &[u8]) -> Option<Self> {
        let (mut reader, mut open) = (Reader::from_str(str::from_utf8(xml).ok()?), Vec::<Self>::new());
        reader.config_mut().expand_empty_elements = true;
        while open.len() < MAX_DEPTH {
            match (reader.read_event().ok()?, open.last_mut()) {
                (Event::Start(tag), _) => open.push(Self { name: tag.local_name().as_ref().into(), ..Self::default() }),
                (Event::Text(text), Some(element)) => element.text += &text,
                (Event::CData(text), Some(element)) => element.text += &text,
                (Event::GeneralRef(name), Some(element)) => element.text += &unescape(&format!("&{};", &*name)).ok()?,
                (Event::End(_), _) => {
                    let ended = open.pop()?;
                    let Some(parent) = open.last_mut() else { return Some(ended) };
                    parent.children.push(ended);
                }
                (Event::Eof, _) => break,
                _ => {}
            }
        }
        None
    }

    pub fn all<'e>(&'e self, name: &'e str) -> impl Iterator<Item = &'e Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.children.iter().find(|child| child.name == name).map(|child| child.text.as_str())
    }

    pub fn require(&self, name: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| Error::fatal(format_args!("the server's {} has no {name}", self.name)))
    }
}

/// An error that the server has answered with.
pub(super) struct Refusal {
    pub status: u16,
    /// Such as `NoSuchKey`. Empty if the answer has none.
    pub code: String,
    pub error: Error,
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        refusal.error
    }
}

/// The outer error is that there was no answer.
pub(super) type Answered<T> = Result<Result<T, Refusal>>;

impl Refusal {
    /// Quotes only the code and the message, since the rest may echo a session token.
    fn new(response: &Response, body: &Element) -> Self {
        let (status, code) = (response.status(), body.get("Code").unwrap_or_default());
        let may_pass = matches!(code, "RequestTimeout" | "ConditionalRequestConflict" | "InternalError" | "SlowDown");
        let is_transient = may_pass || (response.is_transient() && status != NOT_IMPLEMENTED);
        let words = format!("S3 answers {status} {code}: {}", body.get("Message").unwrap_or_default());
        let kind = if is_transient { ErrorKind::Transient } else { ErrorKind::Fatal };
        let error = Error::new(kind, shorten(words.trim_end_matches([' ', ':', '.']), 400))
            .with_retry_after(response.retry_after());
        let error = match (response.header("x-amz-bucket-region").or(body.get("Region")), code) {
            (Some(region), "PermanentRedirect" | "TemporaryRedirect" | "AuthorizationHeaderMalformed") => {
                error.hint(format_args!("set AWS_REGION to {}", shorten(region, 40)))
            }
            (_, "InvalidAccessKeyId" | "SignatureDoesNotMatch") => {
                error.hint("check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
            }
            (_, "RequestTimeTooSkewed") => error.hint("set this machine's clock"),
            _ => error,
        };
        Self { status, code: code.into(), error }
    }
}

pub(super) const NOT_IMPLEMENTED: u16 = 501;

/// An answer whose body is still to be read, if it is a success.
pub(super) fn accepted(mut response: Response) -> Result<Response, Refusal> {
    if response.is_success() {
        return Ok(response);
    }
    // The status says enough if the body doesn't come.
    let body = response.read_all(MAX_BYTES).ok().and_then(|body| Element::parse(&body));
    Err(Refusal::new(&response, &body.unwrap_or_default()))
}

/// The document in an answer, which has this root. One that began as a success may still end in an error.
pub(super) fn document(response: Response, root: &str) -> Answered<Element> {
    let mut response = match accepted(response) {
        Ok(response) => response,
        Err(refusal) => return Ok(Err(refusal)),
    };
    match Element::parse(&response.read_all(MAX_BYTES)?) {
        Some(found) if found.name == root => Ok(Ok(found)),
        Some(found) if found.name == "Error" => Ok(Err(Refusal::new(&response, &found))),
        _ => Err(Error::transient(format_args!("the server's answer is no whole {root}"))
            .hint("if that goes on, check AWS_ENDPOINT_URL")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_come_back_as_they_were_and_half_a_document_is_none() {
        let xml = "<?xml version='1.0'?>\n<R xmlns='x'><Key> a&amp;b&#34; </Key><Empty/></R>";
        let root = Element::parse(xml.as_bytes()).unwrap();
        assert_eq!((root.get("Key"), root.get("Empty"), root.get("Other")), (Some(" a&b\" "), Some(""), None));
        assert!(Element::parse(&xml.as_bytes()[..xml.len() - 4]).is_none());
    }
}
