//! Settles the number marks and each field's type. What has two readings stays text.

use super::{
    column::Column,
    marks::{ALL_MARKS, Marks, Numbers},
    probe::{self, Sample},
    reading::{Format, Reading},
    target::Target,
    yaml::{Lines, scalar},
};
use crate::domain::{
    Result, Type,
    text::{excerpt, name_key},
};

/// YAML takes no longer key.
const MAX_KEY_BYTES: usize = 1000;

enum Finding {
    Typed(String),
    /// It stays text, for this reason.
    Doubtful(String),
    Plain,
}

pub(super) fn find(sample: &Sample, target: &Target, reading: &mut Reading) -> Result<()> {
    let marks = reading.format.is_all_text().then(|| FileMarks::of(&sample.columns, reading));
    let padded = if reading.format == Format::Xlsx { padded_by_format(sample, reading)? } else { Vec::new() };
    let (mut types, mut doubts, mut has_types) = (Lines::default(), Lines::default(), false);
    for column in sample.columns.iter().filter(|column| scalar(&column.name).len() < MAX_KEY_BYTES) {
        let finding = match (column.own_kind, &column.example) {
            _ if reading.format == Format::Parquet => Finding::Plain,
            _ if padded.contains(&name_key(&column.name)) => Finding::Typed("text".into()),
            (None, None) | (Some(Type::Json), _) => Finding::Plain,
            (Some(kind), None) if !column.has_mixed_kinds => Finding::Typed(kind.name().into()),
            (Some(_), _) => Finding::Typed("text".into()),
            (None, Some(example)) => of_texts(column, example, marks.as_ref(), target),
        };
        match finding {
            Finding::Typed(kind) => {
                types.set(&column.name, &kind);
                has_types = true;
            }
            Finding::Doubtful(reason) => doubts.comment(format!("{} stays text: {reason}.", excerpt(&column.name))),
            Finding::Plain => {}
        }
    }
    if let Some(FileMarks { marks, .. }) = marks {
        if marks.decimal != '.' {
            reading.options.set("decimal", &marks.decimal.to_string());
        }
        marks.thousands.inspect(|mark| reading.options.set("thousands", &mark.to_string()));
    }
    if has_types {
        reading.options.append(types.under("types"));
    }
    reading.options.append(doubts);
    Ok(())
}

/// The keys of the names of those numbers that a sheet shows with leading zeros.
fn padded_by_format(sample: &Sample, reading: &Reading) -> Result<Vec<String>> {
    let ints = || sample.columns.iter().filter(|column| column.own_kind == Some(Type::Int));
    if ints().next().is_none() {
        return Ok(Vec::new());
    }
    let (mut as_shown, mut types) = (reading.clone(), Lines::default());
    ints().for_each(|column| types.set(&column.name, "text"));
    as_shown.options.append(types.under("types"));
    let shown = probe::sample(&as_shown)?.columns.into_iter();
    let is_int = |name: &str| ints().any(|column| column.name == name);
    Ok(shown
        .filter(|column| column.has_leading_zeros && is_int(&column.name))
        .map(|column| name_key(&column.name))
        .collect())
}

/// `marks` is None for a format in which a number would have been written as one.
fn of_texts(column: &Column, example: &str, marks: Option<&FileMarks>, target: &Target) -> Finding {
    match (column.time_types().as_slice(), marks) {
        ([only], _) => Finding::Typed((*only).into()),
        (several @ [_, _, ..], _) => {
            Finding::Doubtful(format!("{example} has two readings; give it the type {}", several.join(" or ")))
        }
        ([], None) => Finding::Plain,
        ([], Some(_)) if column.is_bool => Finding::Typed("bool".into()),
        ([], Some(marks)) => of_numbers(column, example, marks, target),
    }
}

fn of_numbers(column: &Column, example: &str, file: &FileMarks, target: &Target) -> Finding {
    let stays = |reason: &str| Finding::Doubtful(reason.into());
    match numbers_under(column, file.marks) {
        _ if readings(column).next().is_none() => column
            .stray()
            .map_or(Finding::Plain, |stray| stays(&format!("'{}' is unlike most of its values", excerpt(stray)))),
        _ if column.has_leading_zeros => stays("it has leading zeros"),
        _ if !file.is_certain && has_two_readings(column) => {
            stays(&format!("{example} has two readings; set `decimal` and `thousands`, and give it a type"))
        }
        None => stays("its numbers are spelt unlike those of the other fields"),
        Some(Numbers { has_fraction: false, is_beyond_int: false, .. }) => Finding::Typed("int".into()),
        Some(Numbers { has_fraction: true, digits, .. }) if digits <= target.exact_digits() => {
            Finding::Typed("decimal".into())
        }
        Some(_) => stays("its numbers are too long to be exact"),
    }
}

/// Spaces between digits alone, as in a phone number, don't make a number.
fn readings(column: &Column) -> impl Iterator<Item = &(Marks, Numbers)> {
    let is_plain = column.numbers.iter().any(|(marks, _)| marks.thousands.is_none());
    column
        .numbers
        .iter()
        .filter(move |(marks, numbers)| is_plain || numbers.has_fraction || marks.thousands != Some(' '))
}

fn numbers_under(column: &Column, marks: Marks) -> Option<Numbers> {
    readings(column).find(|(own, _)| *own == marks).map(|(_, numbers)| *numbers)
}

/// As `1.234` has.
fn has_two_readings(column: &Column) -> bool {
    readings(column).any(|(_, numbers)| numbers.has_fraction)
        && readings(column).any(|(_, numbers)| !numbers.has_fraction)
}

struct FileMarks {
    marks: Marks,
    /// Whether the file shows which its decimal mark is.
    is_certain: bool,
}

impl FileMarks {
    fn of(columns: &[Column], reading: &Reading) -> Self {
        let numeric = || columns.iter().filter(|column| !column.has_leading_zeros && column.time_types().is_empty());
        let insisting_on = |decimal: char| {
            let insists = |column: &&Column| {
                readings(column).next().is_some() && readings(column).all(|(marks, _)| marks.decimal == decimal)
            };
            numeric().filter(insists).count()
        };
        let (points, commas) = (insisting_on('.'), insisting_on(','));
        let decimal = if commas > points { ',' } else { '.' };
        let has_evidence = (points == 0) != (commas == 0);
        // Where commas part the fields, or in XML, a point is a decimal point unless something says otherwise.
        let has_only_points = || {
            numeric()
                .filter(|column| has_two_readings(column))
                .all(|column| numbers_under(column, ALL_MARKS[0]).is_some())
        };
        let is_certain = has_evidence || (commas == 0 && reading.implies_point && has_only_points());
        let typed = |marks: Marks| {
            let settled = numeric().filter(|column| is_certain || !has_two_readings(column));
            settled.filter(|column| numbers_under(column, marks).is_some()).count()
        };
        // Of equals, `max_by_key` takes the last.
        let best =
            ALL_MARKS.into_iter().rev().filter(|marks| marks.decimal == decimal).max_by_key(|marks| typed(*marks));
        Self { marks: best.unwrap_or(ALL_MARKS[0]), is_certain }
    }
}
