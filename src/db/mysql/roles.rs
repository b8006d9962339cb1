//! Finds what each parameter of the user's SQL is for. The server doesn't tell, and it matters: a column may change a
//! value, and one instant is one clock time beside a DATETIME and another beside a TIMESTAMP.

use std::{cmp::Reverse, sync::Arc};

use super::{
    session::Session,
    storage::Storage,
    tables::{Table, TableColumn, TableName},
};
use crate::{
    db::phrases::{Phrase, Syntax},
    domain::{ErrorKind, Result},
};

const MODIFIERS: [&str; 5] = ["low_priority", "high_priority", "delayed", "ignore", "into"];
const COMPARISONS: [&str; 10] = ["=", "<", ">", "<=", ">=", "<>", "!=", "<=>", "between", "in"];
/// What stands between one condition, or value, and the next.
const BOUNDARIES: [&str; 19] = [
    ",", "and", "or", "xor", "where", "on", "having", "when", "then", "else", "select", "from", "set", "update",
    "join", "group", "order", "limit", "union",
];
/// Functions whose result is a time of the same kind as their argument.
const TRANSPARENT: [&str; 14] = [
    "coalesce",
    "ifnull",
    "nullif",
    "if",
    "greatest",
    "least",
    "min",
    "max",
    "date_add",
    "date_sub",
    "adddate",
    "subdate",
    "timestampadd",
    "timestamp",
];
/// Each alias may lead to several others, so the search has a limit.
const ALIASES_FOLLOWED: usize = 4;

pub(super) enum Role {
    /// It is a column's whole value.
    Stored(TableColumn),
    /// It is compared with a column of times or bytes, or is part of its value.
    Beside(Storage),
    /// It follows LIMIT or the like, where no expression may stand.
    Count,
    Free,
}

/// A table where a statement names it.
struct Mention {
    at: usize,
    /// The position after its name.
    end: usize,
    name: TableName,
    table: Arc<Table>,
}

pub(super) struct Roles<'a> {
    syntax: &'a Syntax<'a>,
    /// The first is the one that an INSERT or an UPDATE writes to, if `has_target`.
    mentions: Vec<Mention>,
    has_target: bool,
    stored: Vec<(TableColumn, Phrase)>,
}

impl<'a> Roles<'a> {
    pub fn of(session: &mut Session, syntax: &'a Syntax<'a>) -> Result<Self> {
        let is_verb = |at: &usize| syntax.is(*at, &["insert", "replace", "update", "select", "delete"]);
        let verb = syntax.outermost(syntax.whole()).find(is_verb).filter(|at| !syntax.is(*at, &["select", "delete"]));
        let target = verb.and_then(|verb| (verb + 1..syntax.whole().end).find(|at| !syntax.is(*at, &MODIFIERS)));
        let mut mentions = Vec::new();
        for at in target.into_iter().chain(table_positions(syntax)) {
            mentions.extend(mention(session, syntax, at)?);
        }
        let has_target = mentions.first().is_some_and(|first| Some(first.at) == target);
        let mut roles = Self { syntax, mentions, has_target, stored: Vec::new() };
        roles.stored = roles.stored_values(verb.is_some_and(|verb| !syntax.is(verb, &["update"])));
        Ok(roles)
    }

    pub fn target(&self) -> Option<&Table> {
        self.mentions.first().filter(|_| self.has_target).map(|target| &*target.table)
    }

    pub fn tables(&self) -> impl Iterator<Item = &Table> {
        self.mentions.iter().map(|mention| &*mention.table)
    }

    fn stored_values(&self, is_insert: bool) -> Vec<(TableColumn, Phrase)> {
        let Some(table) = self.target() else { return Vec::new() };
        let (syntax, after_table) = (self.syntax, self.mentions[0].end);
        let names_columns = syntax.bracketed_list(after_table).is_some();
        let columns: Vec<_> = table.columns.iter().filter(|column| column.is_visible || names_columns).collect();
        let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
        let inserted = if is_insert { syntax.inserted(after_table, &names) } else { Vec::new() };
        let assigned = syntax.assignments().into_iter().filter_map(|(name, value)| {
            let column = if is_insert { table.column(&syntax.column(&name)?) } else { self.column_at(name.end - 1) };
            Some((column?.clone(), value))
        });
        inserted.into_iter().map(|(at, value)| (columns[at].clone(), value)).chain(assigned).collect()
    }

    /// Of the parameter at this position.
    pub fn role(&self, at: usize) -> Role {
        let follows = |back: usize, words: &[&str]| self.syntax.is(at.wrapping_sub(back), words);
        if let Some((column, _)) = self.stored.iter().find(|(_, value)| *value == (at..at + 1)) {
            Role::Stored(column.clone())
        } else if follows(1, &["limit", "offset", "first", "next"])
            || (follows(1, &[","]) && follows(3, &["limit"]))
            || self.syntax.is(at + 1, &["preceding", "following"])
        {
            Role::Count
        } else {
            self.partner(at, None).map_or(Role::Free, |column| Role::Beside(column.storage.clone()))
        }
    }

    /// Goes outwards from a token until it is compared or stored. `place` is its position in a row such as `(a, b)`.
    fn partner(&self, at: usize, place: Option<usize>) -> Option<&TableColumn> {
        let syntax = self.syntax;
        let (opener, level) = self.level_of(at);
        let is_within = |value: &Phrase| value.contains(&at) && value.start >= level.start;
        if let Some((column, _)) = self.stored.iter().find(|(_, value)| is_within(value)) {
            return Some(column);
        }
        let condition = self.condition_around(at, level);
        if let Some(sign) = syntax.outermost(condition.clone()).find(|sign| syntax.is(*sign, &COMPARISONS)) {
            let other_side = if at < sign { sign + 1..condition.end } else { condition.start..sign };
            return self.column_in(other_side, place, &[]);
        }
        let opener = opener.filter(|opener| self.is_transparent(*opener))?;
        let in_row = self.row_at(opener).and_then(|row| row.iter().position(|part| part.contains(&at)));
        self.partner(opener, in_row.or(place))
    }

    /// The innermost bracket around a token, and what it holds.
    fn level_of(&self, at: usize) -> (Option<usize>, Phrase) {
        let syntax = self.syntax;
        let opener = (0..at).rev().find(|opener| syntax.after(*opener) > at);
        (opener, opener.map_or(syntax.whole(), |opener| opener + 1..syntax.after(opener) - 1))
    }

    fn condition_around(&self, at: usize, level: Phrase) -> Phrase {
        let (mut condition, mut awaits_and) = (level.clone(), false);
        for next in self.syntax.outermost(level) {
            if self.syntax.is(next, &["between"]) || (awaits_and && self.syntax.is(next, &["and"])) {
                awaits_and = !awaits_and;
            } else if self.syntax.is(next, &BOUNDARIES) && next < at {
                condition.start = next + 1;
            } else if self.syntax.is(next, &BOUNDARIES) {
                return condition.start..next;
            }
        }
        condition
    }

    /// Whether what opens here is a function's arguments.
    fn is_call(&self, opener: usize) -> bool {
        let before = opener.wrapping_sub(1);
        let is_keyword = [&BOUNDARIES[..], &COMPARISONS, &["not"]].iter().any(|words| self.syntax.is(before, words));
        self.syntax.is(opener, &["("]) && self.syntax.name(before).is_some() && !is_keyword
    }

    fn is_transparent(&self, opener: usize) -> bool {
        !self.is_call(opener) || self.syntax.is(opener - 1, &TRANSPARENT)
    }

    fn row_at(&self, opener: usize) -> Option<Vec<Phrase>> {
        let is_row = !self.is_call(opener) && !self.syntax.is(opener.wrapping_sub(1), &["in"]);
        self.syntax.bracketed_list(opener).filter(|parts| is_row && parts.len() > 1)
    }

    /// The column of times or bytes whose value an operand has. `followed` are the aliases that have led here.
    fn column_in(&self, operand: Phrase, place: Option<usize>, followed: &[usize]) -> Option<&TableColumn> {
        let syntax = self.syntax;
        syntax.outermost(operand).take_while(|at| !syntax.is(*at, &["from"])).find_map(|at| {
            if let Some(row) = self.row_at(at) {
                self.column_in(row.get(place?)?.clone(), None, followed)
            } else if syntax.after(at) > at + 1 {
                self.is_transparent(at).then(|| self.column_in(at + 1..syntax.after(at) - 1, place, followed))?
            } else if syntax.is(at + 1, &["(", "."]) {
                None
            } else {
                let matters = |column: &&TableColumn| {
                    matches!(column.storage, Storage::DateTime(_) | Storage::Timestamp(_) | Storage::Bytes(_))
                };
                self.column_at(at).or_else(|| self.column_behind_alias(at, followed)).filter(matters)
            }
        })
    }

    /// That of `at` for the `seen` of `SELECT max(at) AS seen`, in HAVING or outside a subquery.
    fn column_behind_alias(&self, at: usize, followed: &[usize]) -> Option<&TableColumn> {
        let (syntax, name) = (self.syntax, self.syntax.name(at).filter(|_| followed.len() < ALIASES_FOLLOWED)?);
        let defines_it = |alias: &usize| {
            syntax.is(alias.wrapping_sub(1), &["as"])
                && syntax.name(*alias).is_some_and(|its| its.eq_ignore_ascii_case(&name))
                && !self.level_of(*alias).0.is_some_and(|opener| syntax.is(opener.wrapping_sub(1), &["cast"]))
        };
        let aliases = syntax.whole().filter(|alias| !followed.contains(alias)).filter(defines_it);
        // Of several with one name: one in the innermost bracket around its use, and there the last before it.
        let shared_bracket =
            |alias: usize| (0..at.min(alias)).rev().find(|opener| syntax.after(*opener) > at.max(alias));
        let alias = aliases.min_by_key(|alias| (Reverse(shared_bracket(*alias)), *alias > at, alias.abs_diff(at)))?;
        let value = self.condition_around(alias, self.level_of(alias).1).start..alias - 1;
        self.column_in(value, None, &[followed, &[alias]].concat())
    }

    /// The column that is named here: of the table in front of it, or else of the nearest that has one of that name.
    fn column_at(&self, at: usize) -> Option<&TableColumn> {
        let (syntax, name) = (self.syntax, self.syntax.name(at)?);
        let prefix = syntax.is(at.wrapping_sub(1), &["."]).then(|| syntax.name(at.wrapping_sub(2))).flatten();
        let is_named = |mention: &Mention| {
            let alias = syntax.name(mention.end + usize::from(syntax.is(mention.end, &["as"])));
            prefix.as_ref().is_some_and(|prefix| *prefix == mention.name.table || alias.as_ref() == Some(prefix))
        };
        // The tables of a subquery are out of sight outside it.
        let is_in_sight = |mention: &Mention| {
            (0..mention.at)
                .rev()
                .find(|opener| syntax.after(*opener) > mention.at)
                .is_none_or(|opener| (opener..syntax.after(opener)).contains(&at))
        };
        let having = self.mentions.iter().filter(|mention| mention.table.column(&name).is_some());
        let rank =
            |mention: &&Mention| (!is_named(mention), !is_in_sight(mention), mention.at > at, mention.at.abs_diff(at));
        having.min_by_key(rank)?.table.column(&name)
    }
}

/// Where the names of the tables that a statement reads start.
fn table_positions(syntax: &Syntax) -> Vec<usize> {
    let ends_list = |at: &usize| {
        syntax
            .is(*at, &[")", "where", "group", "having", "window", "order", "limit", "union", "set", "select", "update"])
    };
    let mut before: Vec<usize> =
        syntax.whole().filter(|at| syntax.is(*at, &["from", "join", "straight_join"])).collect();
    for list in syntax.whole().filter(|at| syntax.is(*at, &["from"]) || (*at == 0 && syntax.is(0, &["update"]))) {
        let tables = syntax.outermost(list + 1..syntax.whole().end).take_while(|at| !ends_list(at));
        before.extend(tables.filter(|at| syntax.is(*at, &[","])));
    }
    let name_after = |at: usize| (at + 1..syntax.whole().end).find(|at| !syntax.is(*at, &["("]));
    before.into_iter().filter_map(name_after).filter(|at| !syntax.is(*at, &["select", "with", "dual"])).collect()
}

/// None for what is no table, such as a name from WITH. Any real fault is reported when the statement runs.
fn mention(session: &mut Session, syntax: &Syntax, at: usize) -> Result<Option<Mention>> {
    let (database, end) = if syntax.is(at + 1, &["."]) { (syntax.name(at), at + 3) } else { (None, at + 1) };
    let Some(name) = syntax.name(end - 1).map(|table| TableName { database, table }) else { return Ok(None) };
    match session.table(&name) {
        Err(error) if error.kind() == ErrorKind::Fatal => Ok(None),
        table => Ok(table?.map(|table| Mention { at, end, name, table })),
    }
}
