//! `run`: a long-lived program in any language, spoken to in JSON lines.

use super::stage::{Effect, OrderedStage};
use crate::{
    domain::{Error, ErrorKind, Result, Stop, Type, Value, text::excerpt},
    item::{Checkpoint, Fields, RowMut, StepContext, json_object},
    process::{Command, Running},
};

const FIRST_ANSWER_WITHIN: std::time::Duration = std::time::Duration::from_secs(3);
const NO_ANSWER: &str =
    "batch-tui: no answer yet; does the program flush each line? (python3 -u, sed -u, jq --unbuffered)";

pub(super) struct Program {
    running: Running,
    stop: Stop,
    input: Fields,
    /// The fields that the first answer fixed, in this execution or an earlier one.
    output: Option<Vec<String>>,
    was_asked: bool,
    has_answered: bool,
    line: Vec<u8>,
}

impl Program {
    pub fn open(command: &Command, step: &StepContext, fields: &mut Fields, checkpoint: &Checkpoint) -> Result<Self> {
        let mut program = Self {
            running: Running::converse(&step.shell, &command.arguments(step.scope())?, &[])?,
            stop: step.stop.patient(),
            input: fields.clone(),
            output: None,
            was_asked: false,
            has_answered: false,
            line: Vec::new(),
        };
        fields.provisional = true;
        checkpoint.get()?.map_or(Ok(()), |names| program.fix_fields(names, fields))?;
        Ok(program)
    }

    fn fix_fields(&mut self, names: Vec<String>, fields: &mut Fields) -> Result<()> {
        fields.reshape(Vec::new())?;
        names.iter().try_for_each(|name| fields.append(name, None).map(drop))?;
        fields.provisional = false;
        self.output = Some(names);
        Ok(())
    }

    fn ask(&mut self, row: &RowMut) -> Result<String> {
        self.line.clear();
        row.row().named(&self.input).write_json(&mut self.line);
        self.line.push(b'\n');
        self.running.send(&self.line);
        match self.next_answer()? {
            Some(answer) => String::from_utf8(answer).map_err(|_| Error::fatal("the program's answer isn't UTF-8")),
            None => Err(Error::fatal(format_args!(
                "the program ended early, without an answer: it {}",
                self.running.wait(&self.stop)?
            ))),
        }
    }

    fn next_answer(&mut self) -> Result<Option<Vec<u8>>> {
        if !std::mem::replace(&mut self.was_asked, true) {
            let impatient = self.stop.child(Some(FIRST_ANSWER_WITHIN));
            match self.running.next_line(&impatient) {
                Err(error) if error.kind() == ErrorKind::Interrupted && !self.stop.is_requested() => {
                    self.running.note(NO_ANSWER.as_bytes())
                }
                answer => return answer,
            }
        }
        self.running.next_line(&self.stop)
    }

    /// JSON has no dates, so a field that went out as one is one again if it still reads as one.
    fn with_sent_type<'a>(&self, name: &str, value: Value<'a>, row: &RowMut) -> Value<'a> {
        let sent = self.input.find(name).and_then(|field| row.row().value(field.slot).kind());
        let dated = sent.filter(|kind| matches!(kind, Type::Date | Type::Timestamp)).zip(value.as_str());
        dated.and_then(|(kind, text)| Value::restore(kind, text.into())).unwrap_or(value)
    }
}

impl OrderedStage for Program {
    fn apply(&mut self, row: &mut RowMut, fields: &mut Fields) -> Result<Effect> {
        let answer = self.ask(row)?;
        if answer.trim() == "null" {
            return Ok(Effect::Filter);
        }
        let entries = json_object::parse(&answer).map_err(|_| {
            let answer = excerpt(&answer);
            Error::fatal(format_args!("the program answered `{answer}`, not a JSON object or null"))
                .hint("it may print anything else to standard error")
        })?;
        match entries.iter().find(|(key, _)| key == "$invalid" || key == "$retry") {
            Some((key, why)) if key == "$invalid" => return Err(Error::invalid(why)),
            Some((_, why)) => return Err(Error::transient(why)),
            None => {}
        }
        if self.output.is_none() {
            self.fix_fields(entries.iter().map(|(key, _)| key.to_string()).collect(), fields)?;
        }
        let mut is_answered = vec![false; fields.width()];
        for (key, value) in entries {
            let Some(slot) = fields.find(&key).map(|field| field.slot) else {
                return Err(match self.has_answered {
                    true => Error::invalid(format_args!(
                        "the program's answer has the key `{key}`, which its first answer hadn't"
                    )),
                    false => {
                        Error::start_over(format_args!("the program's fields have changed (`{key}` is new)"), None)
                    }
                });
            };
            if std::mem::replace(&mut is_answered[slot], true) {
                return Err(Error::invalid(format_args!("the key `{key}` is repeated in the program's answer")));
            }
            row.set(slot, &self.with_sent_type(&key, value, row));
        }
        self.has_answered = true;
        Ok(Effect::Keep)
    }

    fn checkpoint(&mut self) -> Result<Option<Checkpoint>> {
        Ok(Some(Checkpoint::of(self.output.clone())))
    }

    /// An answer too many means that answers were matched with the wrong items.
    fn close(&mut self) -> Result<()> {
        self.running.close_input();
        while let Some(line) = self.running.next_line(&self.stop)? {
            if json_object::parse(&String::from_utf8_lossy(&line)).is_ok() || line.trim_ascii() == b"null" {
                return Err(Error::start_over(
                    "the program gave more answers than it got items, and must be mended",
                    None,
                ));
            }
        }
        self.running.wait(&self.stop)?.check()
    }
}
