//! Hands each processed item to the writers that take it, and encodes it for those that write bytes.

use std::{ops::Range, sync::Arc};

use super::{Fields, Item, view::Row};
use crate::{
    domain::{At, Error, ErrorKind, Phase, Result, Type, Value, Zone},
    expr::{Compiled, cast},
};

/// Turns items into bytes, on any thread.
pub(crate) trait Encoder: Send + Sync {
    /// After an error the router takes back whatever was appended.
    fn encode(&self, item: &Item, out: &mut Vec<u8>) -> Result<()>;
}

/// The form in which a writer takes its items.
#[derive(Clone)]
pub(crate) enum Delivery {
    Bytes(Arc<dyn Encoder>),
    Cells,
    Nothing,
}

pub(crate) struct Outlet {
    pub when: Option<Compiled>,
    pub delivery: Delivery,
}

/// One writer's part of a batch.
#[derive(Default)]
pub(crate) struct Share {
    /// Each row that it takes, and where that row's bytes end.
    rows: Vec<(u32, usize)>,
    bytes: Vec<u8>,
}

impl Share {
    /// The places in the share of the rows that lie in the range.
    pub fn find(&self, rows: Range<usize>) -> Range<usize> {
        let before = |limit: usize| self.rows.partition_point(|(row, _)| (*row as usize) < limit);
        before(rows.start)..before(rows.end)
    }

    #[inline]
    pub fn row(&self, place: usize) -> usize {
        self.rows[place].0 as usize
    }

    #[inline]
    pub fn bytes(&self, places: Range<usize>) -> &[u8] {
        &self.bytes[self.start_of(places.start)..self.start_of(places.end)]
    }

    #[inline]
    fn start_of(&self, place: usize) -> usize {
        place.checked_sub(1).map_or(0, |before| self.rows[before].1)
    }

    fn withdraw(&mut self, row: usize) {
        self.rows.pop_if(|(last, _)| *last as usize == row);
        self.bytes.truncate(self.start_of(self.rows.len()));
    }
}

/// What one item adds to one of the step's `sums`.
pub(crate) struct Term {
    pub row: usize,
    pub sum: usize,
    pub value: Value<'static>,
}

#[derive(Default)]
pub(crate) struct Routed {
    shares: Vec<Share>,
    terms: Vec<Term>,
    /// The bytes in all shares.
    encoded: usize,
}

impl Routed {
    pub(super) fn clear(&mut self) {
        for share in &mut self.shares {
            share.rows.clear();
            share.bytes.clear();
        }
        self.terms.clear();
        self.encoded = 0;
    }

    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.encoded + self.terms.len() * size_of::<Term>()
    }

    #[cold]
    fn withdraw(&mut self, row: usize) {
        self.shares.iter_mut().for_each(|share| share.withdraw(row));
        self.terms.truncate(self.terms.partition_point(|term| term.row < row));
    }

    /// By the writer's place in the list.
    pub fn share(&self, writer: usize) -> &Share {
        static NOTHING: Share = Share { rows: Vec::new(), bytes: Vec::new() };
        self.shares.get(writer).unwrap_or(&NOTHING)
    }

    pub fn terms(&self, rows: Range<usize>) -> &[Term] {
        let before = |limit: usize| self.terms.partition_point(|term| term.row < limit);
        &self.terms[before(rows.start)..before(rows.end)]
    }
}

pub(crate) struct Router {
    fields: Fields,
    outlets: Vec<Outlet>,
    sums: Vec<(String, Compiled)>,
    zone: Zone,
    /// In which an item that it refuses is skipped.
    pub phase: Phase,
    pub needs_cells: bool,
}

impl Router {
    pub fn new(fields: &Fields, outlets: Vec<Outlet>, sums: Vec<(String, Compiled)>, zone: Zone, phase: Phase) -> Self {
        let needs_cells = outlets.iter().any(|outlet| matches!(outlet.delivery, Delivery::Cells));
        Self { fields: fields.clone(), outlets, sums, zone, phase, needs_cells }
    }

    /// `number` is the row's in its batch. An item that one writer refuses reaches none.
    #[inline(always)]
    pub(super) fn route(&self, row: Row, number: usize, routed: &mut Routed) -> Result<()> {
        if routed.shares.len() < self.outlets.len() {
            routed.shares.resize_with(self.outlets.len(), Share::default);
        }
        let item = row.named(&self.fields);
        let mut offered = self.offer(&item, number, routed);
        if offered.is_ok() && !self.sums.is_empty() {
            offered = self.note_terms(&item.row, number, &mut routed.terms);
        }
        offered.inspect_err(|_| routed.withdraw(number))
    }

    #[inline(always)]
    fn offer(&self, item: &Item, number: usize, routed: &mut Routed) -> Result<()> {
        let mut is_taken = false;
        for (outlet, share) in self.outlets.iter().zip(&mut routed.shares) {
            if let Some(condition) = &outlet.when
                && !is_met(condition, item)?
            {
                continue;
            }
            if let Delivery::Bytes(encoder) = &outlet.delivery {
                let before = share.bytes.len();
                encoder.encode(item, &mut share.bytes)?;
                routed.encoded += share.bytes.len() - before;
            }
            share.rows.push((number as u32, share.bytes.len()));
            is_taken = true;
        }
        if is_taken {
            Ok(())
        } else {
            Err(Error::invalid("no writer takes this item: each has a `when` that is not true"))
        }
    }

    #[inline(never)]
    fn note_terms(&self, row: &Row, number: usize, terms: &mut Vec<Term>) -> Result<()> {
        for (sum, (name, expression)) in self.sums.iter().enumerate() {
            let value = match expression.evaluate(row)? {
                Value::Null => continue,
                exact @ (Value::Int(_) | Value::Decimal(_)) => exact,
                float @ Value::Float(_) => cast(float, &Type::Decimal.into(), self.zone)?,
                other => {
                    let fault = format!("`{}` is {}, not a number", expression.explain(row), other.type_name());
                    let error = Error::new(ErrorKind::Fatal, fault).hint("declare it in the reader's `types`");
                    return Err(error).at(format_args!("the sum `{name}`"));
                }
            };
            terms.push(Term { row: number, sum, value: value.into_owned() });
        }
        Ok(())
    }
}

/// Kept apart so that the loop over the writers stays small.
#[inline(never)]
fn is_met(condition: &Compiled, item: &Item) -> Result<bool> {
    condition.holds(&item.row)
}
