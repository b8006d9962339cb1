//! Goes through the pages, and resumes among them.

use std::{collections::VecDeque, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    Options,
    fetching::{Answer, Fetcher},
    paging::{PageRequest, Paging, Seen, sign_of_more},
};
use crate::{
    domain::{At, Context, Error, Result, json_at, text::excerpt},
    expr::Templated,
    http::Url,
    item::{
        Checkpoint, Frame, StepContext,
        reader::{
            json::{Objects, SURVEYED_RECORDS},
            json_texts::{JsonText, JsonTexts},
            source::{Opened, Pace, Source, changed},
            typing::Typing,
        },
    },
};

/// Where the next item is.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Position {
    /// None after the last.
    page: Option<Arc<PageRequest>>,
    /// The items of that page which have been read, and a hash of them.
    had: usize,
    hash: u64,
}

pub(super) struct HttpReader {
    step: StepContext,
    fetcher: Fetcher,
    first: Url,
    paging: Paging,
    items_path: Option<String>,
    texts: JsonTexts,
    /// So many items must have come before the fields are known.
    surveyed: usize,
    /// Fetched, and not yet in a frame.
    items: VecDeque<JsonText<Position>>,
    /// After the last of those.
    position: Position,
    seen: Seen,
    pages: u64,
}

impl HttpReader {
    pub fn new(options: &Options, step: &StepContext) -> Result<Self> {
        let scope = step.scope();
        let mut first = Url::parse(&options.url.get(scope)?).at("`url`")?;
        let name = step.shell.log.mask(first.to_string().split('?').next().unwrap_or_default());
        for (parameter, value) in &options.query {
            first = first.with_parameter(parameter, &value.get(scope)?);
        }
        let objects = Objects::new(Typing::new(&options.types, &[], (None, None), scope)?, &options.columns, scope)?;
        Ok(Self {
            step: step.clone(),
            fetcher: Fetcher::new(options, step)?,
            first,
            paging: Paging::new(&options.pages, scope)?,
            items_path: Templated::optional(&options.items, scope)?,
            texts: JsonTexts::new(objects, &name),
            surveyed: if options.columns.is_some() { 1 } else { SURVEYED_RECORDS },
            items: VecDeque::new(),
            position: Position { page: Some(Arc::default()), ..Position::default() },
            seen: Seen::default(),
            pages: 0,
        })
    }

    /// False if there is none left. A page that fails gives no items, and is the one to ask for again.
    fn fetch_page(&mut self) -> Result<bool> {
        let Some(request) = self.position.page.clone() else { return Ok(false) };
        let url = self.paging.url(&self.first, &request);
        let answer = self.fetcher.get(url.clone())?;
        self.take_page(&request, &url, &answer).at(&url)?;
        self.pages += 1;
        Ok(true)
    }

    fn take_page(&mut self, request: &Arc<PageRequest>, url: &Url, answer: &Answer) -> Result<()> {
        let items = items_of(&answer.body, self.items_path.as_deref())?;
        let mut hashes = vec![0];
        items.iter().for_each(|item| hashes.push(xxh3_64_with_seed(item.get().as_bytes(), hashes[hashes.len() - 1])));
        match hashes.get(self.position.had) {
            None => return Err(changed("the page")),
            Some(hash) if *hash != self.position.hash => self.step.warn(format_args!(
                "{url}: the items that were read before the restart have changed; if they have moved, some are missed or doubled"
            )),
            Some(_) => {}
        }
        let mut next = self.paging.next(request, answer, items.len())?;
        let next_url = next.as_ref().map(|next| self.paging.url(&self.first, next));
        self.seen.note(url, hashes[1..].last().copied(), next.as_mut().zip(next_url))?;
        // A misspelt path in `pages` looks just like the last page.
        if next.is_none()
            && request.pages_before == 0
            && !items.is_empty()
            && let Some(sign) = sign_of_more(answer)
        {
            self.step
                .warn(format_args!("{url}: only one page is read, but {sign} says that more follow; check `pages`"));
        }

        let after_page = Position { page: next.map(Arc::new), ..Position::default() };
        for (had, item) in (1..).zip(&items).skip(self.position.had) {
            let within = || Position { page: Some(request.clone()), had, hash: hashes[had] };
            let position = if had == items.len() { after_page.clone() } else { within() };
            let line = request.items_before + had as u64;
            self.items.push_back(JsonText { text: item.get().into(), line, is_intact: true, position });
        }
        self.position = after_page;
        Ok(())
    }
}

fn items_of<'a>(body: &'a RawValue, path: Option<&str>) -> Result<Vec<&'a RawValue>> {
    let array = path.map_or(Some(body), |path| json_at(body, path));
    array.and_then(|array| serde_json::from_str(array.get()).ok()).ok_or_else(|| match path {
        Some(path) => Error::fatal(format_args!("the answer has no array at `{path}`: {}", excerpt(body.get()))),
        None => Error::fatal(format_args!("the answer is no array: {}", excerpt(body.get())))
            .hint("give the array's path in `items`"),
    })
}

impl Source for HttpReader {
    fn open(&mut self, checkpoint: &Checkpoint, _: Pace) -> Result<Opened> {
        if let Some(position) = self.texts.resume::<Position>(checkpoint)? {
            self.seen = position.page.as_deref().map(Seen::before).unwrap_or_default();
            self.position = position;
        } else {
            while self.items.len() < self.surveyed && self.fetch_page()? {}
            self.texts.survey(self.items.iter().map(|item| &*item.text))?;
        }
        Ok(Opened { fields: self.texts.objects.fields()?, context: Context::default() })
    }

    fn fill(&mut self, frame: &mut Frame, bytes: usize) -> Result<()> {
        while self.items.is_empty() {
            if !self.fetch_page()? {
                frame.ending = Some(self.texts.ending(self.position.clone()));
                return Ok(());
            }
        }
        self.texts.fill(frame, bytes, || self.items.pop_front());
        Ok(())
    }

    fn requests_done(&self) -> u64 {
        self.pages
    }

    fn warnings(&self) -> Vec<String> {
        self.texts.warnings()
    }

    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}
