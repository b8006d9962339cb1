//! The aggregate functions, as an expression names them.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum AggregateFunction {
    Count,
    CountDistinct,
    Sum,
    Average,
    Min,
    Max,
    First,
    Last,
    StringAgg,
}

impl AggregateFunction {
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "count" => Self::Count,
            "sum" => Self::Sum,
            "avg" => Self::Average,
            "min" => Self::Min,
            "max" => Self::Max,
            "first" => Self::First,
            "last" => Self::Last,
            "string_agg" => Self::StringAgg,
            _ => return None,
        })
    }
}

/// An aggregate, with the places of its parts in its expression's source.
#[derive(Clone, Debug)]
pub(super) struct AggregateSyntax {
    pub function: AggregateFunction,
    pub whole: Range<usize>,
    /// None in `count(*)`.
    pub arguments: Vec<Range<usize>>,
}
