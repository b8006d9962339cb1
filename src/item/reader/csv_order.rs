//! Moves a row from one CSV file of a glob to another, which may order its columns and part them otherwise.

use super::{
    csv_layout::counted_fields,
    csv_syntax::{Splitter, Syntax},
};

#[derive(Clone, PartialEq)]
pub(super) struct RowOrder {
    pub syntax: Syntax,
    /// Each column's position in the file.
    pub positions: Vec<usize>,
    pub has_trailing_delimiters: bool,
}

impl RowOrder {
    /// The row as it would stand in the other file. None if its fields can't be told apart, or kept apart there.
    pub fn rearranged(&self, row: &str, other: &Self) -> Option<String> {
        let mut fields = Vec::new();
        let record = Splitter::new(self.syntax, row.as_bytes(), true).split(&mut fields)?;
        let count = counted_fields(&fields, row, self.has_trailing_delimiters);
        if record.fault.is_some() || count != self.positions.len() {
            return None;
        }
        let mut cells = vec![String::new(); count + usize::from(other.has_trailing_delimiters)];
        for (from, to) in self.positions.iter().zip(&other.positions) {
            cells[*to] = other.cell(&self.syntax.text(row, fields[*from]))?;
        }
        Some(cells.join(&char::from(other.syntax.delimiter).to_string()) + &row[record.end..])
    }

    fn cell(&self, text: &str) -> Option<String> {
        let Syntax { delimiter, quote, escape } = self.syntax;
        let is_special = |c: char| {
            matches!(c, '\n' | '\r')
                || [Some(delimiter), quote, escape].iter().flatten().any(|sign| c == char::from(*sign))
        };
        match (escape.map(char::from), quote.map(char::from)) {
            _ if !text.contains(is_special) => Some(text.into()),
            (Some(escape), _) => {
                Some(text.chars().flat_map(|c| is_special(c).then_some(escape).into_iter().chain([c])).collect())
            }
            (None, Some(quote)) => Some(format!("{quote}{}{quote}", text.replace(quote, &format!("{quote}{quote}")))),
            (None, None) => None,
        }
    }
}
