//! Cuts a chunk step into passes at its blocking processors.

use std::{collections::HashMap, ops::Range};

use xxhash_rust::xxh3::xxh3_64;

use super::{
    Checkpoint, Chunk, Sourced, StepContext,
    processor::{Listed, Nature, Processor},
    reader::{OneByOne, Reader, Source, Touched},
    sets::{Blocking, Round, Spill},
};
use crate::{
    domain::{Phase, Result},
    expr::{Aggregating, Expression, Name, Scope, SortKey, SourceProperty, Template},
};

/// A blocking processor, in one of its rounds.
#[derive(Clone, Copy)]
pub(crate) struct Blocker<'a> {
    pub name: &'static str,
    pub options: &'a dyn Blocking,
    pub round: Round,
    /// In the step's list of processors.
    place: usize,
}

pub(crate) enum PassInput<'a> {
    /// The step's own reader, whose records alone count as read.
    Reader(&'a Reader),
    OtherSide(&'a Reader),
    /// Of what these passes spilled.
    Merge(Blocker<'a>, Range<usize>),
}

pub(crate) struct PassPlan<'a> {
    pub input: PassInput<'a>,
    pub processors: Vec<Listed<'a>>,
    /// None in the last pass, which writes.
    pub spills_for: Option<Blocker<'a>>,
    /// The places of `processors`, and the step's whole list.
    places: Range<usize>,
    chunk: &'a Chunk,
}

/// The passes through the step's first so many processors.
pub(crate) fn plan(chunk: &Chunk, processors: usize) -> Vec<PassPlan<'_>> {
    let (listed, mut passes) = (list(chunk), Vec::new());
    let pass = |input, places: Range<usize>, spills_for| PassPlan {
        input,
        processors: listed[places.clone()].to_vec(),
        spills_for,
        places,
        chunk,
    };
    let (mut input, mut start) = (PassInput::Reader(&chunk.read.options), 0);
    for (place, processor) in chunk.process[..processors].iter().enumerate() {
        let Nature::Blocking(name, options) = processor.options.nature() else { continue };
        let [first, second] = [Round::First, Round::Second].map(|round| Blocker { name, options, round, place });
        let number = passes.len();
        passes.push(pass(input, start..place, Some(first)));
        input = if let Some(reader) = options.other_side() {
            passes.push(pass(PassInput::OtherSide(reader), place..place, Some(second)));
            PassInput::Merge(second, number..number + 2)
        } else if options.sorts_twice() {
            passes.push(pass(PassInput::Merge(first, number..number + 1), place..place, Some(second)));
            PassInput::Merge(second, number + 1..number + 2)
        } else {
            PassInput::Merge(first, number..number + 1)
        };
        start = place + 1;
    }
    passes.push(pass(input, start..processors, None));
    passes
}

fn list(chunk: &Chunk) -> Vec<Listed<'_>> {
    let mut counts = HashMap::new();
    let listed = chunk.process.iter().map(|processor| {
        let name = processor.written("name").unwrap_or(if processor.options.calls_out() { "run" } else { "" });
        let twins = counts.entry(name).and_modify(|twins| *twins += 1).or_insert(0);
        Listed { options: &processor.options, key: format!("{name}#{twins}") }
    });
    listed.collect()
}

/// The expressions among a processor's options. Other text that reads as one does no harm.
fn expressions(processor: &Sourced<Processor>) -> impl Iterator<Item = (&str, &str, Option<Expression>)> {
    let parse = |text: &str| {
        text.parse().map(|Aggregating(whole)| whole).or_else(|_| text.parse().map(|key: SortKey| key.expression))
    };
    processor.scalars().map(move |(path, text)| (path, text, parse(text).ok()))
}

/// What stands for a processor's work: its options, with the parameters and profile values that they use.
fn describe(processor: &Sourced<Processor>, is_wanted: impl Fn(&str) -> bool, scope: &dyn Scope) -> String {
    // A rule changes no item, and a restart is often meant to move its bound.
    let shapes_items = !matches!(processor.options, Processor::Validate(_));
    let mut all = String::new();
    for (path, text, expression) in
        expressions(processor).filter(|(path, ..)| is_wanted(path) && !super::web::may_change(path))
    {
        let template = text.parse::<Template>().ok();
        all += &format!("{path}\0{}\0", crate::domain::mask_passwords(text));
        let used = expression.iter().chain(template.iter().flat_map(Template::expressions)).flat_map(Expression::names);
        for (name, _) in used.filter(|(name, _)| shapes_items && matches!(name, Name::Param(_) | Name::Profile(_))) {
            all += &format!("{}\0", crate::domain::mask_passwords(&scope.value(name).unwrap_or_default().to_string()));
        }
    }
    all
}

impl PassPlan<'_> {
    /// The fingerprint of a step's only pass.
    pub const ONLY_PASS: u64 = 0;

    /// Stands for all that the pass's checkpoints and spills depend on. Stored, so its recipe is fixed.
    pub fn fingerprint(&self, scope: &dyn Scope) -> u64 {
        let processor = |place: usize| &self.chunk.process[place];
        let mut all = String::new();
        if let PassInput::Merge(blocker, _) = &self.input {
            all += &describe(processor(blocker.place), |_| true, scope);
        }
        let Some(blocker) = self.spills_for else {
            return if matches!(self.input, PassInput::Reader(_)) { Self::ONLY_PASS } else { xxh3_64(all.as_bytes()) };
        };
        for before in
            self.places.clone().map(processor).filter(|before| !matches!(before.options, Processor::Throttle(_)))
        {
            all += &describe(before, |_| true, scope);
            all.push('\n');
        }
        // What concerns only the other side can still be mended after the input has been spilled.
        let is_for_later =
            |path: &str| matches!(path.split('/').nth(2), Some("read" | "since" | "take" | "kind" | "as"));
        let has_other_side_to_come = blocker.round == Round::First && blocker.options.other_side().is_some();
        all += &describe(processor(blocker.place), |path| !has_other_side_to_come || !is_for_later(path), scope);
        xxh3_64(format!("{}\0{}\0{all}", blocker.name, self.keeps_preamble()).as_bytes())
    }

    /// Whether an expression after the pass asks for `source.preamble`.
    pub fn keeps_preamble(&self) -> bool {
        let in_processors =
            self.chunk.process[self.places.end..].iter().flat_map(expressions).filter_map(|found| found.2);
        let in_writers =
            self.chunk.write.iter().filter_map(|route| route.when.as_ref()).chain(self.chunk.sums.values());
        let asks = |expression: Expression| {
            expression.names().iter().any(|(name, _)| **name == Name::Source(SourceProperty::Preamble))
        };
        in_processors.chain(in_writers.cloned()).any(asks)
    }

    /// For people: "read for sort", "sort and write".
    pub fn work(&self) -> String {
        match (&self.input, self.spills_for) {
            (PassInput::Reader(_), None) => "read and write".into(),
            (PassInput::Reader(_), Some(next)) => format!("read for {}", next.name),
            (PassInput::OtherSide(_), next) => format!("read the other side of {}", next.map_or("", |next| next.name)),
            (PassInput::Merge(done, _), None) => format!("{} and write", done.name),
            (PassInput::Merge(done, _), Some(next)) if done.place == next.place => done.name.into(),
            (PassInput::Merge(done, _), Some(next)) => format!("{} for {}", done.name, next.name),
        }
    }

    pub fn is_before_changes(&self) -> bool {
        self.chunk.process[self.places.end..]
            .iter()
            .any(|later| matches!(later.options.nature(), Nature::Blocking(_, options) if options.needs_every_item()))
    }

    /// Why no record of this pass may be skipped, whatever `skip` says.
    pub fn forbids_skips(&self) -> Option<&'static str> {
        match self.input {
            PassInput::OtherSide(_) => Some("a record of the other side can't be skipped"),
            _ if self.is_before_changes() => {
                Some("nothing can be skipped before `changes`, which would take it for removed")
            }
            _ => None,
        }
    }

    /// Fails if the pass reads files as another side, and there are none.
    pub fn require_other_side(&self, step: &StepContext) -> Result<()> {
        match &self.input {
            PassInput::OtherSide(reader) if let Touched::Files(path) = reader.touches() => step.inputs(path).map(drop),
            _ => Ok(()),
        }
    }

    /// Whether a restart may go on in its middle. A query's rows could then be of two versions.
    pub fn is_resumable(&self) -> bool {
        match self.input {
            PassInput::OtherSide(reader) => matches!(reader.touches(), Touched::Files(_) | Touched::Nothing),
            PassInput::Reader(_) | PassInput::Merge(..) => true,
        }
    }

    /// Whether its items are those that a `group` has made.
    pub fn reads_groups(&self) -> bool {
        matches!(&self.input, PassInput::Merge(blocker, _) if matches!(self.chunk.process[blocker.place].options, Processor::Group(_)))
    }

    /// Whether foreign code gives its records, which may take any time over each.
    pub fn has_custom_reader(&self) -> bool {
        matches!(self.input, PassInput::Reader(Reader::Use(_)))
    }

    /// What the pass's spill starts as, after these. The other side's keys must be of the classes that the input's were.
    pub fn empty_spill(&self, earlier: &[Spill]) -> Spill {
        let input = earlier.last().filter(|_| matches!(self.input, PassInput::OtherSide(_)));
        Spill { classes: input.map(|input| input.classes.clone()).unwrap_or_default(), ..Spill::default() }
    }

    /// `spills` are those of all passes so far, and the checkpoint is the one that the source will be opened with.
    pub fn source(&self, spills: &[Spill], checkpoint: &Checkpoint, step: &StepContext) -> Result<Box<dyn Source>> {
        match &self.input {
            PassInput::Reader(reader) => reader.source(step),
            PassInput::OtherSide(reader) => reader.source(&step.apart()),
            PassInput::Merge(blocker, passes) => {
                let reader = blocker.options.merge(blocker.round, &spills[passes.clone()], checkpoint, step)?;
                Ok(Box::new(OneByOne::boxed(reader, step, blocker.name).skipped_in(Phase::Process)))
            }
        }
    }
}
