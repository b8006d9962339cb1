//! A random chain of processors, and what it must give, worked out plainly in memory.
//!
//! Each link takes and gives the same three fields: the int `k`, the text `t` and the decimal `v`.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
};

use rust_decimal::{Decimal, RoundingStrategy};

use crate::dice::Dice;

const NAMES: [&str; 3] = ["k", "t", "v"];
const K: usize = 0;
const T: usize = 1;
const V: usize = 2;

/// Ordered as keys are: by value, with nulls last.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cell {
    Number(Decimal),
    Text(String),
    Null,
}

impl Cell {
    fn number(&self) -> Option<Decimal> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    fn json(&self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Text(text) => format!("\"{text}\""),
            Self::Null => "null".into(),
        }
    }
}

#[derive(Clone)]
pub struct Row {
    pub cells: [Cell; 3],
    /// `FILE,LINE`
    origin: String,
}

impl Row {
    fn key(&self, fields: &[usize]) -> Vec<Cell> {
        fields.iter().map(|field| self.cells[*field].clone()).collect()
    }
}

fn names(fields: &[usize]) -> String {
    fields.iter().map(|field| NAMES[*field]).collect::<Vec<_>>().join(", ")
}

fn random_cells(dice: &mut Dice) -> [Cell; 3] {
    // Keys that agree in their first bytes are told apart by other code than short ones.
    let texts = ["", "a", "B", "é", "a+b", "b++a", "a long text with the same start", "a long text with the same end"];
    let cells = [
        Cell::Number((dice.below(90) as i64 - 20).into()),
        Cell::Text(dice.pick(&texts).into()),
        Cell::Number(Decimal::new(dice.below(400) as i64 - 30, dice.pick(&[0, 1, 2]))),
    ];
    cells.map(|cell| if dice.one_in(9) { Cell::Null } else { cell })
}

fn aggregate(function: &str, cells: Vec<&Cell>) -> Cell {
    let present: Vec<&Cell> = cells.iter().copied().filter(|cell| **cell != Cell::Null).collect();
    let sum = || present.iter().filter_map(|cell| cell.number()).sum::<Decimal>();
    match function {
        "count(*)" => Cell::Number(cells.len().into()),
        "count(X)" => Cell::Number(present.len().into()),
        "count(distinct X)" => Cell::Number(BTreeSet::from_iter(&present).len().into()),
        _ if present.is_empty() => Cell::Null,
        "sum(X)" => Cell::Number(sum()),
        "round(avg(X), 2)" => {
            let mean = sum() / Decimal::from(present.len());
            Cell::Number(mean.round_dp_with_strategy(2, RoundingStrategy::MidpointAwayFromZero))
        }
        "min(X)" => present.into_iter().min().unwrap().clone(),
        "max(X)" => present.into_iter().max().unwrap().clone(),
        "first(X)" => present[0].clone(),
        "last(X)" => present[present.len() - 1].clone(),
        "string_agg(X, '+')" => Cell::Text(present.iter().filter_map(|cell| cell.text()).collect::<Vec<_>>().join("+")),
        other => panic!("no aggregate {other}"),
    }
}

#[derive(Default)]
pub struct Chain {
    pub reader: String,
    pub processors: Vec<String>,
    /// The inputs, by name.
    pub files: BTreeMap<String, String>,
    /// The items after the last processor.
    pub rows: Vec<Row>,
    /// The origins of the skipped items.
    pub skipped: Vec<String>,
    pub read: usize,
    pub added: usize,
    pub merged: usize,
    pub filtered: usize,
}

impl Chain {
    pub fn random(dice: &mut Dice) -> Self {
        let mut chain = Self { read: dice.pick(&[0, 1, 40, 300, 300, 300, 600, 600]), ..Self::default() };
        (chain.reader, chain.rows) = chain.add_file((0..chain.read).map(|_| random_cells(dice)).collect());
        for _ in 0..=dice.below(4) {
            match dice.below(6) {
                0 => chain.explode(),
                1 => chain.filter(),
                2 => chain.set(),
                3 | 4 => chain.validate(dice),
                _ => {}
            }
            match dice.below(6) {
                0 => chain.distinct(dice.pick(&[&[K][..], &[T, K], &[V], &[]]), dice.one_in(2)),
                1 => chain.group(dice),
                2 | 3 => chain.join(dice),
                4 if chain.skipped.is_empty() => chain.changes(dice),
                _ => chain.sort(dice),
            }
        }
        chain.validate(dice);
        chain
    }

    /// Gives its reader and its rows.
    fn add_file(&mut self, records: Vec<[Cell; 3]>) -> (String, Vec<Row>) {
        let name = format!("in{}.jsonl", self.files.len());
        let line = |[k, t, v]: &[Cell; 3]| format!("{{\"k\":{},\"t\":{},\"v\":{}}}\n", k.json(), t.json(), v.json());
        self.files.insert(name.clone(), records.iter().map(line).collect());
        let rows = records.into_iter().zip(1..).map(|(cells, line)| Row { cells, origin: format!("{name},{line}") });
        let reader = format!("{{jsonl: {{path: {name}, columns: [k, t, v], types: {{k: int, t: text, v: decimal}}}}}}");
        (reader, rows.collect())
    }

    fn keep(&mut self, is_kept: impl FnMut(&Row) -> bool) {
        let before = self.rows.len();
        self.rows.retain(is_kept);
        self.filtered += before - self.rows.len();
    }

    fn filter(&mut self) {
        self.processors.push("{filter: v < 300}".into());
        self.keep(|row| row.cells[V] < Cell::Number(300.into()));
    }

    fn set(&mut self) {
        self.processors.push("{set: {k: k % 25}}".into());
        for row in &mut self.rows {
            row.cells[K] = row.cells[K].number().map_or(Cell::Null, |k| Cell::Number(k % Decimal::from(25)));
        }
    }

    fn validate(&mut self, dice: &mut Dice) {
        let unlucky = dice.below(11);
        self.processors.push(format!("{{validate: {{unlucky: k IS NULL OR k % 11 != {unlucky}}}}}"));
        let is_unlucky = |row: &mut Row| row.cells[K].number().is_some_and(|k| k % Decimal::from(11) == unlucky.into());
        self.skipped.extend(self.rows.extract_if(.., is_unlucky).map(|row| row.origin));
    }

    fn explode(&mut self) {
        self.processors.push("{explode: {field: t, separator: '+'}}".into());
        self.keep(|row| row.cells[T].text().is_some_and(|text| !text.is_empty()));
        for row in std::mem::take(&mut self.rows) {
            for (nth, part) in row.cells[T].text().unwrap().split('+').enumerate() {
                let mut element = row.clone();
                element.cells[T] = Cell::Text(part.into());
                self.rows.push(element);
                self.added += usize::from(nth > 0);
            }
        }
    }

    fn distinct(&mut self, by: &[usize], keeps_last: bool) {
        let option = if by.is_empty() { String::new() } else { format!(", by: [{}]", names(by)) };
        self.processors.push(format!("{{distinct: {{keep: {}{option}}}}}", if keeps_last { "last" } else { "first" }));
        let (by, mut seen) = (if by.is_empty() { &[K, T, V] } else { by }, BTreeSet::new());
        if keeps_last {
            self.rows.reverse();
        }
        self.keep(|row| seen.insert(row.key(by)));
        if keeps_last {
            self.rows.reverse();
        }
    }

    fn sort(&mut self, dice: &mut Dice) {
        let keys: Vec<(usize, bool)> = (0..=dice.below(2)).map(|_| (dice.below(3), dice.one_in(2))).collect();
        let spelled =
            keys.iter().map(|(field, desc)| format!("{} {}", NAMES[*field], if *desc { "desc" } else { "asc" }));
        self.processors.push(format!("{{sort: [{}]}}", spelled.collect::<Vec<_>>().join(", ")));
        let compare = |a: &Cell, b: &Cell, desc: bool| match desc && *a != Cell::Null && *b != Cell::Null {
            true => b.cmp(a),
            false => a.cmp(b),
        };
        self.rows.sort_by(|a, b| {
            let orders = keys.iter().map(|(field, desc)| compare(&a.cells[*field], &b.cells[*field], *desc));
            orders.fold(Ordering::Equal, Ordering::then)
        });
    }

    fn group(&mut self, dice: &mut Dice) {
        let by = dice.pick(&[&[K][..], &[K], &[K], &[T], &[T, K], &[V], &[]]);
        let mut choose = |field: usize| match (field, dice.below(3)) {
            (K | V, 0) => {
                (dice.pick(&["count(*)", "count(X)", "count(distinct X)", "count(distinct X)"]), dice.below(3))
            }
            (K, 1) => ("sum(X)", K),
            (V, 1) => (dice.pick(&["sum(X)", "round(avg(X), 2)"]), V),
            (T, 0) => ("string_agg(X, '+')", T),
            _ => (dice.pick(&["min(X)", "max(X)", "first(X)", "last(X)"]), field),
        };
        let set: BTreeMap<_, _> =
            (0..3).filter(|field| !by.contains(field)).map(|field| (field, choose(field))).collect();
        let spelled = set
            .iter()
            .map(|(field, (function, of))| format!("{}: \"{}\"", NAMES[*field], function.replace('X', NAMES[*of])));
        let option = if by.is_empty() { String::new() } else { format!("by: [{}], ", names(by)) };
        self.processors.push(format!("{{group: {{{option}set: {{{}}}}}}}", spelled.collect::<Vec<_>>().join(", ")));
        self.processors.push("{select: [k, t, v]}".into());

        let mut groups: BTreeMap<Vec<Cell>, Vec<Row>> = BTreeMap::new();
        std::mem::take(&mut self.rows).into_iter().for_each(|row| groups.entry(row.key(by)).or_default().push(row));
        if by.is_empty() && groups.is_empty() {
            groups.insert(Vec::new(), Vec::new());
            self.added += 1;
        }
        for members in groups.values() {
            let cells = [K, T, V].map(|field| match set.get(&field) {
                Some((function, of)) => aggregate(function, members.iter().map(|row| &row.cells[*of]).collect()),
                None => members[0].cells[field].clone(),
            });
            self.rows.push(Row { cells, origin: members.first().map_or("group,0".into(), |row| row.origin.clone()) });
            self.merged += members.len().saturating_sub(1);
        }
    }

    fn join(&mut self, dice: &mut Dice) {
        let (kind, key) = (dice.pick(&["inner", "left", "full"]), dice.pick(&[&[K][..], &[K], &[T, K]]));
        let (reader, others) = self.add_file((0..dice.pick(&[0, 60, 150, 150])).map(|_| random_cells(dice)).collect());
        let pairs = key.iter().map(|field| format!("{0}: {0}", NAMES[*field])).collect::<Vec<_>>().join(", ");
        self.processors.extend([
            format!("{{join: {{kind: {kind}, read: {reader}, match: {{{pairs}}}, take: {{w: v}}}}}}"),
            r#"{set: {v: "coalesce(v, 0) - coalesce(w, 1000)"}}"#.into(),
            "{drop: [w]}".into(),
        ]);
        let joined = |mut row: Row, w: &Cell| {
            row.cells[V] = Cell::Number(row.cells[V].number().unwrap_or_default() - w.number().unwrap_or(1000.into()));
            row
        };
        let is_match = |ours: &Row, theirs: &Row| {
            key.iter().all(|field| ours.cells[*field] == theirs.cells[*field] && ours.cells[*field] != Cell::Null)
        };
        let mut keyed = Vec::new();
        for row in &self.rows {
            let matches: Vec<&Row> = others.iter().filter(|other| is_match(row, other)).collect();
            keyed.extend(matches.iter().map(|other| (row.key(key), joined(row.clone(), &other.cells[V]))));
            match matches.len() {
                0 if kind == "inner" => self.filtered += 1,
                0 => keyed.push((row.key(key), joined(row.clone(), &Cell::Null))),
                count => self.added += count - 1,
            }
        }
        for other in others.iter().filter(|other| kind == "full" && !self.rows.iter().any(|row| is_match(row, other))) {
            let nulls = Row { cells: [const { Cell::Null }; 3], origin: other.origin.clone() };
            keyed.push((other.key(key), joined(nulls, &other.cells[V])));
            self.added += 1;
        }
        keyed.sort_by(|a, b| a.0.cmp(&b.0));
        self.rows = keyed.into_iter().map(|(_, row)| row).collect();
    }

    fn changes(&mut self, dice: &mut Dice) {
        let key = dice.pick(&[&[K][..], &[K, T]]);
        self.distinct(key, false);
        let mut seen = BTreeSet::new();
        let mut earlier: Vec<_> = self
            .rows
            .iter()
            .rev()
            .map(|row| if dice.one_in(2) { row.cells.clone() } else { random_cells(dice) })
            .collect();
        earlier.push(random_cells(dice));
        earlier.retain(|cells| seen.insert(key.iter().map(|field| cells[*field].clone()).collect::<Vec<_>>()));
        let (reader, earlier) = self.add_file(earlier);
        self.processors.extend([
            format!("{{changes: {{since: {reader}, key: [{}]}}}}", names(key)),
            "{set: {t: \"coalesce(t, '') || change\"}}".into(),
            "{drop: [change]}".into(),
        ]);
        let mut versions: BTreeMap<Vec<Cell>, [Option<Row>; 2]> = BTreeMap::new();
        for (side, rows) in [std::mem::take(&mut self.rows), earlier].into_iter().enumerate() {
            for row in rows {
                let version = versions.entry(row.key(key)).or_default();
                version[side] = Some(row);
            }
        }
        for version in versions.into_values() {
            let (mut row, change) = match version {
                [Some(now), Some(then)] if now.cells == then.cells => {
                    self.filtered += 1;
                    continue;
                }
                [Some(now), Some(_)] => (now, "changed"),
                [Some(now), None] => (now, "added"),
                [None, then] => (then.unwrap(), "removed"),
            };
            self.added += usize::from(change == "removed");
            row.cells[T] = Cell::Text(format!("{}{change}", row.cells[T].text().unwrap_or_default()));
            self.rows.push(row);
        }
    }
}
