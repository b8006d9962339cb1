//! `run`: the JSON lines that a program prints.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    json::{Objects, SURVEYED_RECORDS},
    json_texts::{JsonText, JsonTexts},
    source::{Opened, Pace, ReaderOptions, Source, Touched, changed},
    text_file::MAX_RECORD_BYTES,
    typing::{Types, Typing, require_text_types},
};
use crate::{
    domain::{Context, Error, Result, Stop},
    expr::Templated,
    item::{Checkpoint, Frame, StepContext},
    process::{Command, Running, Shell},
};

const NAME: &str = "the command's output";
/// A slow program's lines don't wait longer than this for company.
const MAX_FRAME_TIME: Duration = Duration::from_millis(100);
/// Where `columns` names the fields, a program that pauses for so long isn't awaited to tell their types.
const SURVEY_PAUSE: Duration = Duration::from_secs(1);

/// The output of a program, with a JSON object on each line.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "RunReader")]
pub(crate) struct Options {
    command: Command,
    /// The keys to read. Default: those of the first 1,000 records, and a later new key is an error.
    columns: Option<Vec<Templated<String>>>,
    /// Types of fields, as in the file readers.
    #[serde(default)]
    types: Types,
}

impl ReaderOptions for Options {
    fn source(&self, step: &StepContext) -> Result<Box<dyn Source>> {
        let scope = step.scope();
        let objects = Objects::new(Typing::new(&self.types, &[], (None, None), scope)?, &self.columns, scope)?;
        let output = Output::start(&step.shell, &self.command.arguments(scope)?, step.stop.patient())?;
        Ok(Box::new(ProgramReader {
            output,
            texts: JsonTexts::new(objects, NAME),
            has_columns: self.columns.is_some(),
        }))
    }

    fn touches(&self) -> Touched<'_> {
        Touched::Nothing
    }

    fn check(&self) -> Result<(), &'static str> {
        require_text_types(&self.types)
    }
}

/// How many records have come, and a hash of them all.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Position {
    records: u64,
    hash: u64,
}

/// Cuts what a program prints into records.
struct Output {
    running: Running,
    stop: Stop,
    /// The start of a line.
    begun: Vec<u8>,
    lines: u64,
    records: VecDeque<JsonText<Position>>,
    /// After the last of them.
    position: Position,
    /// Set when no more will come.
    end: Option<Result<()>>,
}

impl Output {
    fn start(shell: &Shell, arguments: &[String], stop: Stop) -> Result<Self> {
        let mut running = Running::converse(shell, arguments, &[])?;
        running.close_input();
        let (records, position) = (VecDeque::new(), Position::default());
        Ok(Self { running, stop, begun: Vec::new(), lines: 0, records, position, end: None })
    }

    /// Takes what arrives within a moment, and gives its length.
    fn receive(&mut self, waiting_since: Instant) -> Result<usize> {
        self.stop.check_waiting_since(waiting_since)?;
        let mut bytes = std::mem::take(&mut self.begun);
        let (searched, mut start) = (bytes.len(), 0);
        let may_go_on = self.running.poll_output(&mut bytes)?;
        for end in memchr::memchr_iter(b'\n', &bytes[searched..]).map(|at| searched + at) {
            self.add_line(&bytes[start..end]);
            start = end + 1;
        }
        let arrived = bytes.len() - searched;
        bytes.drain(..start);
        if bytes.len() > MAX_RECORD_BYTES {
            let error =
                Error::fatal("the line is over 16 MiB long").hint("print each JSON object on a line of its own");
            self.end = Some(Err(error.at(format_args!("{NAME}, line {}", self.lines + 1))));
        } else if !may_go_on {
            // A program that has failed may have broken off in its last line.
            let exit = self.running.wait(&self.stop)?.check();
            self.end = Some(exit.map(|()| self.add_line(&bytes)));
        }
        self.begun = bytes;
        Ok(arrived)
    }

    fn add_line(&mut self, line: &[u8]) {
        self.lines += 1;
        let line = line.strip_prefix("\u{feff}".as_bytes()).filter(|_| self.lines == 1).unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if !line.trim_ascii().is_empty() {
            let position =
                Position { records: self.position.records + 1, hash: xxh3_64_with_seed(line, self.position.hash) };
            let text = String::from_utf8_lossy(line);
            let is_intact = matches!(text, std::borrow::Cow::Borrowed(_));
            self.records.push_back(JsonText { text: text.into(), line: self.lines, is_intact, position });
            self.position = position;
        }
    }

    /// False if no more will come.
    fn await_record(&mut self) -> Result<bool> {
        let start = Instant::now();
        while self.records.is_empty() {
            match &self.end {
                Some(end) => return end.clone().map(|()| false),
                None => self.receive(start)?,
            };
        }
        Ok(true)
    }
}

struct ProgramReader {
    output: Output,
    texts: JsonTexts,
    has_columns: bool,
}

impl ProgramReader {
    fn survey(&mut self) -> Result<()> {
        let (output, mut last_heard) = (&mut self.output, Instant::now());
        while output.end.is_none() && output.records.len() < SURVEYED_RECORDS {
            if output.receive(last_heard)? > 0 {
                last_heard = Instant::now();
            } else if self.has_columns && !output.records.is_empty() && last_heard.elapsed() > SURVEY_PAUSE {
                break;
            }
        }
        // The fields must not depend on where a program happened to fail.
        if !self.has_columns && output.records.len() < SURVEYED_RECORDS {
            output.end.clone().transpose()?;
        }
        self.texts.survey(output.records.iter().filter(|record| record.is_intact).map(|record| &*record.text))
    }

    fn pass_over(&mut self, had: Position) -> Result<()> {
        let mut reached = Position::default();
        while reached.records < had.records && self.output.await_record()? {
            reached = self.output.records.pop_front().map_or(reached, |record| record.position);
        }
        if reached == had { Ok(()) } else { Err(changed(NAME)) }
    }
}

impl Source for ProgramReader {
    fn open(&mut self, checkpoint: &Checkpoint, _: Pace) -> Result<Opened> {
        match self.texts.resume(checkpoint)? {
            Some(had) => self.pass_over(had)?,
            None => self.survey()?,
        }
        Ok(Opened { fields: self.texts.objects.fields()?, context: Context::default() })
    }

    fn fill(&mut self, frame: &mut Frame, bytes: usize) -> Result<()> {
        let output = &mut self.output;
        if !output.await_record()? {
            frame.ending = Some(self.texts.ending(output.position));
            return Ok(());
        }
        let (start, mut held) = (Instant::now(), output.records.iter().map(|record| record.text.len()).sum::<usize>());
        while output.end.is_none() && held < bytes && start.elapsed() < MAX_FRAME_TIME {
            held += output.receive(start)?;
        }
        self.texts.fill(frame, bytes, || output.records.pop_front());
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        self.texts.warnings()
    }

    fn close(&mut self) -> Result<()> {
        self.output.running.end();
        Ok(())
    }
}
