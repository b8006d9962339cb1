//! Evaluates the commonest expressions without building a value at each node.
//!
//! A shortcut gives exactly what the general evaluation would, or else None: for a null, an error, a long number, or
//! any operation that isn't listed here.

use super::{
    node::{Node, Slots},
    operators::{Arithmetic, Comparison},
    syntax::Operation,
};
use crate::domain::ShortNumber;

/// What an expression comes down to, for those who set a field to its result.
#[derive(Clone, Copy)]
pub(crate) enum Shortcut {
    /// The value in this slot.
    Field(usize),
    /// The text in this slot, changed so if it is ASCII.
    Recase(usize, fn(&mut str)),
    /// See [`Compiled::short_number`](super::Compiled::short_number).
    Arithmetic,
}

impl Shortcut {
    pub(super) fn of(node: &Node) -> Option<Self> {
        let application = match node {
            Node::Slot(slot) => return Some(Self::Field(*slot)),
            Node::Apply(application) => application,
            Node::Constant(_) | Node::Source(_) => return None,
        };
        match (&application.operation, &*application.operands) {
            (Operation::Arithmetic(_), _) => Some(Self::Arithmetic),
            (Operation::Call(function), [Node::Slot(slot)]) => match function.name {
                "upper" => Some(Self::Recase(*slot, str::make_ascii_uppercase)),
                "lower" => Some(Self::Recase(*slot, str::make_ascii_lowercase)),
                _ => None,
            },
            _ => None,
        }
    }
}

#[inline(always)]
pub(super) fn number<S: Slots>(node: &Node, item: &S) -> Option<ShortNumber> {
    let Node::Apply(application) = node else { return operand(node, item) };
    match (&application.operation, &*application.operands) {
        (Operation::Arithmetic(operator), [left, right]) => {
            calculate(*operator, operand(left, item)?, operand(right, item)?)
        }
        _ => None,
    }
}

#[inline(always)]
fn operand<S: Slots>(node: &Node, item: &S) -> Option<ShortNumber> {
    if let Node::Slot(at) = node { item.short_number(*at) } else { other_operand(node, item) }
}

#[inline(never)]
fn other_operand<S: Slots>(node: &Node, item: &S) -> Option<ShortNumber> {
    match node {
        Node::Constant(value) => ShortNumber::of(value),
        Node::Apply(_) => number(node, item),
        Node::Slot(_) | Node::Source(_) => None,
    }
}

#[inline(always)]
fn calculate(operator: Arithmetic, left: ShortNumber, right: ShortNumber) -> Option<ShortNumber> {
    match operator {
        Arithmetic::Add => left.plus(right),
        Arithmetic::Subtract => left.minus(right),
        Arithmetic::Multiply => left.times(right),
        Arithmetic::Divide | Arithmetic::Remainder => None,
    }
}

/// The text of a field or a constant.
#[inline(always)]
fn given_text<'a, S: Slots>(node: &'a Node, item: &'a S) -> Option<&'a [u8]> {
    match node {
        Node::Slot(at) => item.text(*at),
        Node::Constant(value) => value.as_str().map(str::as_bytes),
        Node::Source(_) | Node::Apply(_) => None,
    }
}

#[inline(always)]
pub(super) fn truth<S: Slots>(node: &Node, item: &S) -> Option<bool> {
    let Node::Apply(application) = node else { return None };
    match (&application.operation, &*application.operands) {
        (Operation::Compare(test), [left, right]) => compare(*test, left, right, item),
        (Operation::And, [left, right]) => connect(false, left, right, item),
        (Operation::Or, [left, right]) => connect(true, left, right, item),
        _ => None,
    }
}

fn connect<S: Slots>(decisive: bool, left: &Node, right: &Node, item: &S) -> Option<bool> {
    if truth(left, item)? == decisive { Some(decisive) } else { truth(right, item) }
}

#[inline(always)]
fn compare<S: Slots>(test: Comparison, left: &Node, right: &Node, item: &S) -> Option<bool> {
    let Some(text) = given_text(left, item) else {
        return Some(test.accepts(operand(left, item)?.compare(operand(right, item)?)?));
    };
    let other = given_text(right, item)?;
    Some(match test {
        Comparison::Equal => text == other,
        Comparison::NotEqual => text != other,
        _ => test.accepts(text.cmp(other)),
    })
}
