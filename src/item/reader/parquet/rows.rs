//! Turns some rows' leaves into records, on any thread.

use std::{ops::Range, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    leaf::{Leaf, LeafCursor},
    nesting::{Assembler, Node},
};
use crate::{
    domain::{Error, ErrorKind, Phase, Result, Value, Zone},
    item::{
        NewItem,
        cell::Cell,
        frame::Block,
        reader::typing::{Column, Typing},
        records::Records,
    },
};

/// The reader's checkpoint: the rows that it has given, over all files.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct RowsRead {
    pub rows: u64,
    hash: u64,
}

/// What all the rows of an input share.
pub(super) struct Conversion {
    pub typing: Typing,
    pub columns: Vec<Column>,
    pub zone: Zone,
}

pub(super) struct Rows {
    pub conversion: Arc<Conversion>,
    pub nodes: Arc<[Node]>,
    pub leaves: Vec<Leaf>,
    pub count: usize,
    pub before: RowsRead,
    /// In their file, from 1.
    pub first_number: u64,
    /// The part of the whole input that lies before them, and before their end.
    pub fractions: Range<f64>,
}

impl Rows {
    pub fn read_after(&self, count: usize, text: &str) -> RowsRead {
        let weighted = |(leaf, weight): (&Leaf, u64)| leaf.hash(text, self.before.rows, count).wrapping_mul(weight);
        let hash = self.leaves.iter().zip((1..).step_by(2)).map(weighted).fold(self.before.hash, u64::wrapping_add);
        RowsRead { rows: self.before.rows + count as u64, hash }
    }

    /// A value that is bad is pushed as far as it is known, for the rejects to show.
    #[inline(always)]
    fn push(&self, node: &Node, column: &Column, from: &mut Assembler, item: &mut NewItem) -> Result<()> {
        let leaf = node.leaves.start;
        let value = match node.is_primitive().then(|| from.cursors[leaf].take()) {
            None => from.nested(node),
            Some(None) => Ok(Value::Null),
            Some(Some(at)) => match from.cursors[leaf].leaf.span(at) {
                Some(span) if column.is_plain => {
                    item.push_cell(Cell::Text(span));
                    return Ok(());
                }
                _ => from.value(leaf, at),
            },
        };
        match value {
            Ok(value) if column.is_plain && column.declared.is_none() => item.push(value),
            Ok(value) => match self.conversion.typing.convert(value.borrowed(), column) {
                Ok(converted) => item.push(converted),
                Err(error) => {
                    item.push(value.borrowed());
                    return Err(error);
                }
            },
            Err(error) => {
                item.push(Value::Null);
                return Err(column.locate(error.with_kind(ErrorKind::Parse)));
            }
        }
        Ok(())
    }
}

impl Block for Rows {
    fn parse(&self, text: &str, records: &mut Records) -> Result<()> {
        let cursors = self.leaves.iter().map(LeafCursor::new).collect();
        let mut assembler = Assembler { cursors, text, zone: self.conversion.zone };
        for number in (self.first_number..).take(self.count) {
            records.add(0..0, number, Phase::Read, |item| {
                let mut fault: Option<Error> = None;
                for (node, column) in self.nodes.iter().zip(&self.conversion.columns) {
                    if let Err(error) = self.push(node, column, &mut assembler, item) {
                        fault.get_or_insert(error);
                    }
                }
                fault.map_or(Ok(true), Err)
            })?;
        }
        Ok(())
    }

    fn position_after(&self, records: &Records, count: usize) -> serde_json::Result<serde_json::Value> {
        serde_json::to_value(self.read_after(count, records.text()))
    }

    fn fraction_after(&self, _: &Records, count: usize) -> Option<f64> {
        let Range { start, end } = self.fractions;
        Some(start + (end - start) * count as f64 / self.count as f64)
    }
}
