//! Finds the delimiter, the title and the header of a CSV file or a sheet.

use std::collections::{BTreeMap, HashSet};

use super::{
    reading::Reading,
    yaml::{literal, scalar},
};
use crate::{
    domain::{
        Error, Result,
        text::{excerpt, name_key},
    },
    item::reader::{Grid, GridRow},
};

pub(super) fn find(grids: Vec<Grid>, reading: &mut Reading) -> Result<()> {
    let Some(grid) = choose(grids).map_err(|error| error.at(&reading.path))? else { return Ok(()) };
    let (title, rows) = grid.rows.split_at(title_length(&grid));
    let Some((first, below)) = rows.split_first() else { return Ok(()) };
    let options = &mut reading.options;
    reading.implies_point = grid.delimiter == Some(',');
    match grid.delimiter {
        Some('\t') => options.set("delimiter", "tab"),
        Some(sign) => options.set("delimiter", &sign.to_string()),
        None => {}
    }
    if let Some(top) = title.first() {
        let text = top.cells.iter().filter(|cell| !cell.is_empty()).map(String::as_str).collect::<Vec<_>>().join(" ");
        options.comment(format!("Passes over the title: {}", excerpt(&text)));
    }
    let (is_data, has_twins) = (is_data(first, below), repeats(first.cells.iter().map(|cell| name_key(cell))));
    let names: Option<Vec<String>> = match grid.delimiter {
        None if is_data => {
            let fault = format_args!("{}, line {}: this looks like data, and not a header", reading.path, first.line);
            return Err(Error::fatal(fault).hint("put a row with the fields' names above it"));
        }
        Some(_) if is_data => {
            options.comment(format!(
                "Line {} looks like data, and not a header. Give the fields their names.",
                first.line
            ));
            Some((1..=usual_width(&grid).0).map(|number| format!("column_{number}")).collect())
        }
        Some(_) if has_twins => {
            options.comment("The header repeats a name, so these take its place.");
            Some(told_apart(&first.cells))
        }
        _ => None,
    };
    let after_header = || below.first().map_or(first.line, |next| next.line - 1);
    let passed = if names.is_some() && !is_data { after_header() } else { first.line - 1 };
    if !title.is_empty() || passed >= first.line {
        options.push(format!("skip_lines: {passed}"));
    }
    if let Some(names) = names {
        options.push(format!(
            "columns: [{}]",
            names.iter().map(|name| scalar(&literal(name))).collect::<Vec<_>>().join(", ")
        ));
    }
    Ok(())
}

/// The number of cells that most rows have, and how many do.
fn usual_width(grid: &Grid) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    grid.rows.iter().for_each(|row| *counts.entry(row.cells.len()).or_insert(0) += 1);
    // A title may be longer than the table below it.
    let last = grid.rows.last().map_or(0, |row| row.cells.len());
    let is_candidate = |(width, _): &(usize, usize)| *width > 1 || last == 1;
    counts.into_iter().filter(is_candidate).max_by_key(|(width, count)| (*count, *width)).unwrap_or_default()
}

/// The grid in which most rows have one number of cells. Commas lose a tie, as numbers and names hold them too.
fn choose(mut grids: Vec<Grid>) -> Result<Option<Grid>> {
    let rank = |grid: &Grid| match usual_width(grid) {
        (width @ 2.., count) => (count, grid.delimiter != Some(','), width),
        _ => (0, false, 0),
    };
    grids.sort_by_key(|grid| std::cmp::Reverse(rank(grid)));
    if let [best, rival, ..] = grids.as_slice()
        && let (Some(one), Some(other), 2..) = (best.delimiter, rival.delimiter, usual_width(best).0)
    {
        let splits_alike = best.rows.iter().map(|row| row.cells.len()).eq(rival.rows.iter().map(|row| row.cells.len()));
        if splits_alike && !has_decimal_commas(rival) {
            let fault = format_args!("{one:?} and {other:?} split its lines equally");
            return Err(Error::fatal(fault).hint("write the job by hand, and set `delimiter`"));
        }
        if has_decimal_commas(best) && best.rows.first().is_some_and(|first| first.cells.len() == 1) {
            return Ok(grids.into_iter().nth(1));
        }
    }
    Ok(grids.into_iter().next())
}

/// Whether the commas that split the rows could all be those of one column of numbers.
fn has_decimal_commas(grid: &Grid) -> bool {
    let is_digits = |cell: &String| !cell.is_empty() && cell.chars().all(|c| c.is_ascii_digit() || "-.".contains(c));
    let is_number = |row: &GridRow| row.cells.len() <= 2 && row.cells.iter().all(is_digits);
    grid.delimiter == Some(',') && grid.rows.len() > 1 && grid.rows[1..].iter().all(is_number)
}

fn filled(row: &GridRow) -> usize {
    row.cells.iter().filter(|cell| !cell.is_empty()).count()
}

/// How many rows stand above the table.
fn title_length(grid: &Grid) -> usize {
    let width = usual_width(grid).0;
    let usual = || grid.rows.iter().filter(|row| row.cells.len() == width);
    let reach = |row: &GridRow| row.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |at| at + 1);
    let (widest, fullest) =
        usual().fold((0, 0), |(widest, fullest), row| (widest.max(reach(row)), fullest.max(filled(row))));
    let has_values = |row: &GridRow| row.cells.iter().any(|cell| Class::of(cell).is_some());
    let starts_table = |at: &usize| match &grid.rows[*at..] {
        [row, ..] if row.cells.len() < widest || filled(row) * 2 <= fullest => false,
        // A title that fills most of a narrow table's width is told by the header that follows it.
        [row, header, data, ..] if filled(row) < fullest && !row.cells[0].is_empty() => {
            filled(header) < fullest || has_values(header) || !has_values(data)
        }
        _ => true,
    };
    let start = (0..grid.rows.len()).find(starts_table).unwrap_or(0);
    // Without a header after them, thin rows are data themselves, or a header with blanks.
    let is_as_wide = |row: &GridRow| row.cells.len() == width;
    match grid.rows[start..].split_first() {
        Some((first, below)) if is_data(first, below) => grid.rows.iter().position(is_as_wide).unwrap_or(0).min(start),
        _ => start,
    }
}

/// What a cell holds, if that is hardly a name.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    Year,
    Number,
    Date,
}

impl Class {
    fn of(cell: &str) -> Option<Self> {
        let consists_of = |signs: &str| cell.chars().all(|c| c.is_ascii_digit() || signs.contains(c));
        match cell.parse::<u32>() {
            _ if !cell.contains(|c: char| c.is_ascii_digit()) => None,
            Ok(1800..=2200) => Some(Self::Year),
            _ if cell.trim_start_matches('-').chars().all(|c| c.is_ascii_digit() || ".,".contains(c)) => {
                Some(Self::Number)
            }
            _ => consists_of("-/.: TZ+").then_some(Self::Date),
        }
    }
}

fn repeats(texts: impl Iterator<Item = String>) -> bool {
    let mut seen = HashSet::new();
    texts.filter(|text| !text.is_empty()).any(|text| !seen.insert(text))
}

/// Numbers can be names, as years are. They are taken for data if they repeat, or look like those below them.
fn is_data(first: &GridRow, below: &[GridRow]) -> bool {
    let values = || first.cells.iter().enumerate().filter_map(|(at, cell)| Some((at, cell, Class::of(cell)?)));
    let numbers: Vec<i64> = values().filter_map(|(_, cell, _)| cell.parse().ok()).collect();
    let counts_up = numbers.len() > 1
        && numbers.len() == values().count()
        && numbers.len() < filled(first)
        && numbers.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]));
    let recurs = |(at, _, class): (usize, _, Class)| {
        let classes = || below.iter().filter_map(|row| Class::of(row.cells.get(at)?));
        class == Class::Number || classes().filter(|other| *other == class).count() * 2 > classes().count()
    };
    repeats(values().map(|(_, cell, _)| cell.clone())) || (!counts_up && values().any(recurs))
}

/// The names, with a number after each that has occurred before.
pub(super) fn told_apart(names: &[String]) -> Vec<String> {
    let mut taken: HashSet<String> = names.iter().map(|name| name_key(name)).collect();
    let mut seen = HashSet::new();
    let name = |(at, name): (usize, &String)| {
        if !name.is_empty() && seen.insert(name_key(name)) {
            return name.clone();
        }
        let (stem, from) = if name.is_empty() { ("column", at + 1) } else { (name.as_str(), 2) };
        (from..).map(|number| format!("{stem}_{number}")).find(|name| taken.insert(name_key(name))).unwrap_or_default()
    };
    names.iter().enumerate().map(name).collect()
}
