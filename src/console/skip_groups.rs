//! Gathers the skips whose errors differ only in the values that they quote.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;

use crate::domain::Skip;

/// One skip, or all those of one cause.
#[derive(Clone, Copy)]
pub(super) struct SkipGroup<'a> {
    pub first: &'a Skip,
    pub count: u64,
}

/// A name in backticks, which is kept; or a value: in quotes, in brackets, in hex or a number.
static QUOTED: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?s)(`[^`]*`)|\B'.*?'(?:[ ,;:)]|$)|\((?:[^()]|\([^()]*\))*\)|\\x\w+|-?\b\d[\d.,:TZ+-]*").ok()
});

/// The error without its values. What stands before its first colon names a field or a rule, and is kept whole.
pub(super) fn cause(skip: &Skip) -> String {
    let named = skip.error.split_once(": ").filter(|(subject, _)| !subject.contains('\''));
    let (subject, rest) = named.unwrap_or(("", &skip.error));
    format!("{} {subject} {}", skip.phase, QUOTED.as_ref().map_or(rest.into(), |quoted| quoted.replace_all(rest, "$1")))
}

/// The commonest first. Each skip comes with its cause.
pub(super) fn by_cause<'a>(skips: impl Iterator<Item = (&'a Skip, &'a String)>) -> Vec<SkipGroup<'a>> {
    let mut groups = IndexMap::new();
    for (skip, cause) in skips {
        groups.entry(cause).or_insert(SkipGroup { first: skip, count: 0 }).count += 1;
    }
    groups.sort_by(|_, one, _, other| other.count.cmp(&one.count));
    groups.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_do_not_part_a_cause_and_names_do() {
        let errors = [
            "field `qty`: 'many' is not an int",
            "rule 1: qty (-5) > 0 is not true",
            "field `price`: 'x' is not an int",
            "rule 2: qty (-5) > 0 is not true",
            "rule 1: qty (-70) > 0 is not true",
            "field `qty`: 'it's: 5 (or so)' is not an int",
            "field `qty`: '' is not an int",
            "the look-up has no row with code = 'a: b'",
            "the look-up has no row with code = 'EUR'",
            "the look-up has no row with day = 2026-12-25",
            "the look-up has no row with day = 2026-01-02",
            "violates unique constraint \"pk\" (Key (id)=(5) already exists.)",
            "violates unique constraint \"pk\" (Key (id)=(six) already exists.)",
        ];
        let skip = |(at, error): (usize, &&str)| {
            let [step, source, phase, record] = ["load", "in.csv", "read", ""].map(String::from);
            Skip { step, source, line: at as u64, phase, error: error.to_string(), record }
        };
        let skips: Vec<Skip> = errors.iter().enumerate().map(skip).collect();
        let causes: Vec<String> = skips.iter().map(cause).collect();
        let groups: Vec<_> = by_cause(skips.iter().zip(&causes)).iter().map(|it| (it.first.line, it.count)).collect();
        assert_eq!(groups, [(0, 3), (1, 2), (7, 2), (9, 2), (11, 2), (2, 1), (3, 1)]);
    }
}
