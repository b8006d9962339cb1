//! Makes a statement compare times by their instants, where SQLite would compare their text.

use super::{
    functions::{INSTANT, RANKED, SHIFTED_DATE, SHORT, SPELL_LIKE, UNRANKED},
    session::Session,
    syntax::DIALECT,
    times::{self, Spelling},
};
use crate::{
    db::{
        phrases::{Edits, Phrase, Syntax},
        standard_sql::joined,
    },
    domain::{Result, Type},
};

/// Functions that give one of their arguments.
const CHOICES: [&str; 6] = ["coalesce", "ifnull", "nullif", "iif", "min", "max"];

/// How often a statement runs, which decides how much work its preparation is worth.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Runs {
    Once,
    ForEachItem,
}

/// What must hold of the left side for a comparison to be true.
#[derive(Clone, Copy, PartialEq)]
enum Relation {
    /// `=` and `IN`.
    Equal,
    /// `IS`, which is never null.
    Same,
    Below,
    Above,
    Between,
    /// A negation, in which no index helps.
    Other,
}

struct Comparison {
    whole: Phrase,
    left: Phrase,
    relation: Relation,
    right: Vec<Phrase>,
}

impl Comparison {
    fn starting_at(syntax: &Syntax, start: usize) -> Option<Self> {
        let left = syntax.operand(start)?;
        let is_negated = syntax.is(left.end, &["not"]);
        let operator = left.end + usize::from(is_negated);
        let one = |relation, at| Some((relation, vec![syntax.operand(at)?]));
        let (relation, right) = match syntax.token(operator).to_lowercase().as_str() {
            "=" | "==" => one(Relation::Equal, operator + 1)?,
            "<" | "<=" => one(Relation::Below, operator + 1)?,
            ">" | ">=" => one(Relation::Above, operator + 1)?,
            "!=" | "<>" => one(Relation::Other, operator + 1)?,
            "is" => {
                let has_not = syntax.is(operator + 1, &["not"]);
                let at = operator + 1 + usize::from(has_not);
                let has_distinct = syntax.is(at, &["distinct"]);
                let relation = if has_not == has_distinct { Relation::Same } else { Relation::Other };
                one(relation, if has_distinct { at + 2 } else { at })?
            }
            "between" => {
                let low = syntax.operand(operator + 1).filter(|low| syntax.is(low.end, &["and"]))?;
                (Relation::Between, vec![low.clone(), syntax.operand(low.end + 1)?])
            }
            "in" => (Relation::Equal, syntax.bracketed_list(operator + 1)?),
            _ => return None,
        };
        let end = if syntax.is(operator, &["in"]) { syntax.after(operator + 1) } else { right.last()?.end };
        let relation = if is_negated { Relation::Other } else { relation };
        right.iter().all(|side| !side.is_empty()).then_some(Self { whole: start..end, left, relation, right })
    }

    fn sides(&self) -> impl Iterator<Item = &Phrase> {
        [&self.left].into_iter().chain(&self.right)
    }

    /// The same comparison, with its two sides changed over.
    fn mirrored(&self) -> Option<Self> {
        let relation = match self.relation {
            Relation::Below => Relation::Above,
            Relation::Above => Relation::Below,
            symmetric => symmetric,
        };
        let [right] = self.right.as_slice() else { return None };
        Some(Self { whole: self.whole.clone(), left: right.clone(), relation, right: vec![self.left.clone()] })
    }
}

/// `is_time` tells of each parameter whether it holds a time.
pub(super) fn by_instant(session: &mut Session, sql: &str, is_time: &[bool], runs: Runs) -> Result<String> {
    let syntax = Syntax::of(sql, &DIALECT);
    // A view, a trigger or an index is stored as text, and other programs don't have our functions.
    let is_query = syntax.is(0, &["select", "with", "values", "insert", "replace", "update", "delete"]);
    if !is_query && is_time.is_empty() {
        return Ok(sql.into());
    }
    let mut rewrite = Rewrite { session, sql, syntax: &syntax, is_time, runs, edits: Edits::of(&syntax) };
    let assignments = syntax.assignments();
    for start in syntax.whole() {
        let is_value = assignments.iter().any(|(_, value)| value.start == start);
        let is_assigned = assignments.iter().any(|(column, _)| column.start == start);
        if (is_value || (syntax.follows_opener(start) && !is_assigned))
            && let Some(comparison) = Comparison::starting_at(&syntax, start)
        {
            rewrite.comparison(&comparison)?;
        }
    }
    if runs == Runs::Once {
        syntax.outermost(syntax.whole()).try_for_each(|at| rewrite.extreme(at))?;
    }
    Ok(rewrite.edits.apply())
}

/// SQL for a time in each of the examples' spellings.
pub(super) fn in_spellings(time: &str, examples: &[String]) -> String {
    let others = examples.iter().map(|example| format!("{SPELL_LIKE}({time}, '{example}')"));
    joined([time.to_string()].into_iter().chain(others), ", ")
}

struct Rewrite<'a> {
    session: &'a mut Session,
    sql: &'a str,
    syntax: &'a Syntax<'a>,
    is_time: &'a [bool],
    runs: Runs,
    edits: Edits<'a>,
}

impl Rewrite<'_> {
    /// Whether the phrase is a parameter or a literal that holds a time, or a choice among such.
    fn holds_time(&self, phrase: &Phrase) -> bool {
        let syntax = self.syntax;
        if phrase.len() == 1 {
            let literal = syntax.token(phrase.start).strip_prefix('\'').and_then(|text| text.strip_suffix('\''));
            let parameter = syntax.parameter(phrase.start).and_then(|at| self.is_time.get(at));
            return parameter == Some(&true) || literal.and_then(times::explicit_instant).is_some();
        }
        let is_choice = syntax.is(phrase.start, &CHOICES);
        let bracket = phrase.start + usize::from(is_choice);
        let inner = syntax.bracketed_list(bracket).filter(|_| syntax.after(bracket) == phrase.end);
        inner.is_some_and(|inner| (is_choice || inner.len() == 1) && inner.iter().any(|part| self.holds_time(part)))
    }

    fn comparison(&mut self, comparison: &Comparison) -> Result<()> {
        if comparison.sides().any(|side| self.holds_time(side)) {
            let mirrored = comparison.mirrored().filter(|_| self.holds_time(&comparison.left));
            return self.comparison_of_times(mirrored.as_ref().unwrap_or(comparison));
        }
        // Row values, as in (at, id) > (:at, :id).
        let row = |side: &Phrase| {
            self.syntax.bracketed_list(side.start).filter(|_| self.syntax.after(side.start) == side.end)
        };
        let rows: Vec<Vec<Phrase>> = comparison.sides().map(row).collect::<Option<_>>().unwrap_or_default();
        for at in 0..rows.first().map_or(0, Vec::len) {
            let parts = || rows.iter().filter_map(|row| row.get(at)).filter(|part| !part.is_empty());
            if parts().any(|part| self.holds_time(part)) {
                parts().for_each(|part| self.edits.wrap(part, &format!("{INSTANT}("), ")"));
            }
        }
        Ok(())
    }

    /// A column that is compared with times keeps the use of its index.
    fn comparison_of_times(&mut self, comparison: &Comparison) -> Result<()> {
        let column = self.syntax.column(&comparison.left);
        if let Some(name) = column.filter(|_| comparison.right.iter().all(|side| self.holds_time(side))) {
            let is_look_up = matches!(comparison.relation, Relation::Equal | Relation::Same);
            if is_look_up && self.runs == Runs::ForEachItem && self.look_up(comparison, &name)? {
                return Ok(());
            }
            self.narrow_by_date(comparison);
        }
        comparison.sides().for_each(|side| self.edits.wrap(side, &format!("{INSTANT}("), ")"));
        Ok(())
    }

    /// Whatever its offset, a time's text begins with a date within a day of its date in UTC.
    fn narrow_by_date(&mut self, comparison: &Comparison) {
        let column = self.syntax.text(&comparison.left);
        let from = |time| format!("{column} >= {SHIFTED_DATE}({}, -1) AND ", self.syntax.text(time));
        let until = |time| format!("{column} <= {SHIFTED_DATE}({}, 2) AND ", self.syntax.text(time));
        let bounds = match (comparison.relation, comparison.right.as_slice()) {
            (Relation::Above, [time]) => from(time),
            (Relation::Below, [time]) => until(time),
            (Relation::Equal | Relation::Same, [time]) => from(time) + &until(time),
            (Relation::Between, [low, high]) => from(low) + &until(high),
            _ => return,
        };
        self.edits.wrap(&comparison.whole, &format!("({bounds}"), ")");
    }

    /// Asks for the times in each spelling that the column holds, which is far quicker than to go through
    /// three days' rows for each item. False if the name is no table's column.
    fn look_up(&mut self, comparison: &Comparison, name: &str) -> Result<bool> {
        let columns = self.session.columns_read(self.sql, name)?;
        if columns.is_empty() {
            return Ok(false);
        }
        let mut examples = Vec::new();
        for column in &columns {
            examples.extend(self.session.foreign_spellings(column)?);
        }
        let is_sortable = columns.iter().any(|column| column.storage.spelling == Spelling::Sortable);
        let own = if is_sortable { INSTANT } else { SHORT };
        let times = comparison.right.iter().map(|time| self.syntax.text(time));
        let spelt = joined(times.map(|time| format!("{own}({time}), {}", in_spellings(time, &examples))), ", ");
        let column = self.syntax.text(&comparison.left);
        let present =
            if comparison.relation == Relation::Same { format!(" AND {column} NOT NULL") } else { String::new() };
        self.edits.replace(&comparison.whole, format!(" ({column} IN ({spelt}){present})"));
        Ok(true)
    }

    /// `max` or `min` of a timestamp column whose texts may not sort as its times do.
    fn extreme(&mut self, at: usize) -> Result<()> {
        let syntax = self.syntax;
        let arguments = syntax.is(at, &["max", "min"]).then(|| syntax.bracketed_list(at + 1)).flatten();
        let Some([argument]) = arguments.as_deref() else { return Ok(()) };
        let call = at..syntax.after(at + 1);
        let Some(name) = syntax.column(argument).filter(|_| !syntax.is(call.end, &["filter", "over"])) else {
            return Ok(());
        };
        let mut storages = self.session.columns_read(self.sql, &name)?.into_iter().map(|column| column.storage);
        if storages.any(|storage| storage.kind == Some(Type::Timestamp) && storage.spelling == Spelling::Short) {
            self.edits.wrap(&call, &format!("{UNRANKED}("), ")");
            self.edits.wrap(argument, &format!("{RANKED}("), ")");
        }
        Ok(())
    }
}
