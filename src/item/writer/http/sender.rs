//! Sends an item, and tells from the answer what has become of it.

use std::{sync::Arc, time::Duration};

use super::{InDoubt, KEY_HEADER, Options, message::UrlPattern};
use crate::{
    domain::{Error, ErrorKind, Result},
    expr::Templated,
    http::{Client, Limit, MAX_REDIRECTS, Payload, Request, Response, Unanswered},
    item::{
        Encoder, Fields, StepContext,
        web::{self, Spacing},
        writer::{NotAccepted, Selection, Service},
    },
};

/// How long a stop waits for the answer to a request that has gone out.
const GRACE: Duration = Duration::from_secs(5);
/// An acceptance is read to its end so that its connection can be used again, unless it is longer than this.
const DRAINED_BYTES: usize = 1 << 20;

pub(super) struct Sender {
    step: StepContext,
    client: Client,
    url: UrlPattern,
    method: &'static str,
    headers: Vec<(String, String)>,
    selection: Selection,
    spacing: Spacing,
    resends: bool,
}

impl Sender {
    pub fn new(options: &Options, step: &StepContext) -> Result<Self> {
        step.shell.confinement.forbid("send HTTP requests")?;
        let (scope, limit) = (step.scope(), Limit::Whole(web::timeout(&options.timeout, step)?));
        Ok(Self {
            step: step.clone(),
            client: Client::with_grace(&step.stop, limit, GRACE),
            url: UrlPattern::new(&options.url.0, scope)?,
            method: Templated::optional(&options.method, scope)?.map_or("POST", |method| method.0),
            headers: web::header_list(&options.headers, &[("Content-Type", "application/json")], step)?,
            selection: Selection::new(options.fields.as_ref(), scope)?,
            spacing: Spacing::new(&options.rate, step)?,
            resends: Templated::optional(&options.in_doubt, scope)? != Some(InDoubt::Skip),
        })
    }
}

impl Service for Sender {
    fn begin(&mut self, fields: &Fields) -> Result<(Vec<String>, Arc<dyn Encoder>)> {
        let body = self.selection.of(fields)?;
        let names = body.names().map(String::from).collect();
        Ok((names, Arc::new(self.url.encoder(self.step.scope(), fields, body)?)))
    }

    fn await_turn(&mut self) -> Result<()> {
        self.spacing.await_turn(&self.step.stop)
    }

    fn send(&mut self, message: &[u8], key: &str) -> Result<(), NotAccepted> {
        let (mut url, body) = self.url.open(message);
        let headers = [&self.headers[..], &[(KEY_HEADER.into(), key.into())]].concat();
        let certain = |error| NotAccepted { error, is_in_doubt: false };
        for _ in 0..=MAX_REDIRECTS {
            self.await_turn().map_err(certain)?;
            self.spacing.note_request();
            let request = Request { method: self.method, url: &url, headers: &headers, payload: Payload::Bytes(body) };
            let answer = self.client.send(request);
            let answer = answer
                .map_err(|Unanswered { error, may_have_arrived: is_in_doubt }| NotAccepted { error, is_in_doubt })?;
            let Some(location) = answer.redirect() else { return judge(answer) };
            let next = web::within_origin(&url, location, "the redirect").map_err(|error| error.at(&url));
            match (answer.status(), next) {
                (307 | 308, Ok(next)) => url = next,
                // "See other" points to the result of a request that has been carried out.
                (303, Ok(_)) => return Ok(()),
                // A 302 may mean that too, or lead to a login page.
                (status, next) => {
                    let not_followed =
                        |next| answer.into_error(ErrorKind::Fatal).hint(format!("it redirects to {next}"));
                    let error = next.map_or_else(|elsewhere| elsewhere, not_followed);
                    return Err(NotAccepted { error, is_in_doubt: matches!(status, 302 | 303) });
                }
            }
        }
        Err(certain(Error::fatal(format_args!("over {MAX_REDIRECTS} redirects, the last to {url}"))))
    }

    fn resends(&self) -> bool {
        self.resends
    }
}

fn judge(mut answer: Response) -> Result<(), NotAccepted> {
    if answer.is_success() {
        let _ = answer.read_all(DRAINED_BYTES);
        return Ok(());
    }
    let (kind, is_in_doubt) = match answer.status() {
        408 | 429 | 503 => (ErrorKind::Transient, false),
        500.. => (ErrorKind::Transient, true),
        401 | 403 | ..400 => (ErrorKind::Fatal, false),
        400..500 => (ErrorKind::Constraint, false),
    };
    Err(NotAccepted { error: answer.into_error(kind), is_in_doubt })
}
