//! Binds an expression's names to values and to positions in an item.

use super::{
    Expression, Name, Scope, SourceProperty,
    functions::Returns,
    node::{Application, Node, Slots},
    shortcuts::{self, Shortcut},
    syntax::{Operation, Tree},
};
use crate::domain::{Error, Result, ShortNumber, Type, Value};

/// The fields that an expression may name.
pub(crate) trait FieldNames {
    /// A field's slot and, where it is known, its type. None where there is no item.
    fn locate(&self, name: &str) -> Option<Result<(usize, Option<Type>)>>;

    /// The same for an aggregate, by its source.
    fn locate_aggregate(&self, _source: &str) -> Option<(usize, Option<Type>)> {
        None
    }

    /// The slot of any name whose value changes from item to item, where that is not found in the usual way.
    fn locate_name(&self, _name: &Name) -> Option<usize> {
        None
    }
}

/// Stands in for the item outside a chunk.
pub(crate) struct NoFields;

impl FieldNames for NoFields {
    fn locate(&self, _: &str) -> Option<Result<(usize, Option<Type>)>> {
        None
    }
}

impl Slots for NoFields {
    fn slot(&self, _: usize) -> Value<'_> {
        Value::Null
    }

    fn source(&self, _: SourceProperty) -> Value<'_> {
        Value::Null
    }
}

/// An expression ready to be evaluated for each item.
pub(crate) struct Compiled {
    expression: Expression,
    root: Node,
    kind: Option<Type>,
    /// What each name stands for, to show the values when it fails.
    inputs: Vec<(Name, Node)>,
}

impl Compiled {
    pub(super) fn new(expression: &Expression, scope: &dyn Scope, fields: &dyn FieldNames) -> Result<Self> {
        let mut binder = Binder { source: expression.source(), scope, fields, inputs: Vec::new() };
        let (root, kind) = binder.bind(&expression.tree)?;
        Ok(Self { expression: expression.clone(), root, kind, inputs: binder.inputs })
    }

    /// The type of its results, where that follows from the types of its inputs.
    pub fn kind(&self) -> Option<Type> {
        self.kind
    }

    #[inline]
    pub fn evaluate<'a, S: Slots>(&'a self, item: &'a S) -> Result<Value<'a>> {
        self.root.evaluate(item).map_err(|error| self.locate(error, item))
    }

    /// A null condition is not true.
    #[inline(always)]
    pub fn holds<S: Slots>(&self, item: &S) -> Result<bool> {
        shortcuts::truth(&self.root, item).map_or_else(|| self.holds_in_general(item), Ok)
    }

    #[inline(never)]
    fn holds_in_general<S: Slots>(&self, item: &S) -> Result<bool> {
        Ok(self.root.truth(item).map_err(|error| self.locate(error, item))? == Some(true))
    }

    /// Its result, where that is quick to get. None calls for [`Self::evaluate`].
    #[inline(always)]
    pub fn short_number<S: Slots>(&self, item: &S) -> Option<ShortNumber> {
        shortcuts::number(&self.root, item)
    }

    pub fn shortcut(&self) -> Option<Shortcut> {
        Shortcut::of(&self.root)
    }

    /// The source with each name's value beside it.
    pub fn explain(&self, item: &dyn Slots) -> String {
        self.expression.annotate(|name| match self.inputs.iter().find(|(known, _)| known == name)? {
            (_, Node::Slot(slot)) => Some(item.slot(*slot).literal()),
            (_, Node::Source(property)) => Some(item.source(*property).literal()),
            (_, Node::Constant(value)) => Some(value.literal()),
            _ => None,
        })
    }

    #[cold]
    fn locate(&self, error: Error, item: &dyn Slots) -> Error {
        error.at(format_args!("in `{}`", self.explain(item)))
    }
}

struct Binder<'a> {
    source: &'a str,
    scope: &'a dyn Scope,
    fields: &'a dyn FieldNames,
    inputs: Vec<(Name, Node)>,
}

impl Binder<'_> {
    fn bind(&mut self, tree: &Tree) -> Result<(Node, Option<Type>)> {
        let constant = |value: Value<'static>| {
            let kind = value.kind();
            (Node::Constant(value), kind)
        };
        if let Tree::Name(name, _) = tree
            && let Some(slot) = self.fields.locate_name(name)
        {
            self.inputs.push((name.clone(), Node::Slot(slot)));
            return Ok((Node::Slot(slot), None));
        }
        match tree {
            Tree::Literal(value) => Ok(constant(value.clone())),
            Tree::Name(name @ Name::Source(property), _) => {
                self.inputs.push((name.clone(), Node::Source(*property)));
                Ok((
                    Node::Source(*property),
                    Some(if *property == SourceProperty::Line { Type::Int } else { Type::Text }),
                ))
            }
            Tree::Aggregate(syntax, _) => {
                let found = self.fields.locate_aggregate(&self.source[syntax.whole.clone()]);
                found.map(|(slot, kind)| (Node::Slot(slot), kind)).ok_or_else(|| Error::fatal("there is no group here"))
            }
            Tree::Name(name, _) => {
                let field = if let Name::Bare(field) = name { self.fields.locate(field) } else { None };
                let Some((slot, kind)) = field.transpose()? else {
                    let value = name.resolve(self.scope)?;
                    self.inputs.push((name.clone(), Node::Constant(value.clone())));
                    return Ok(constant(value));
                };
                self.inputs.push((name.clone(), Node::Slot(slot)));
                Ok((Node::Slot(slot), kind))
            }
            Tree::Apply(operation, operands) => {
                let bound: Vec<_> = operands.iter().map(|operand| self.bind(operand)).collect::<Result<_>>()?;
                let kind = result_type(operation, &bound);
                let fixed = bound.iter().all(|(node, _)| matches!(node, Node::Constant(_)));
                let node = Node::Apply(Box::new(Application {
                    operation: operation.clone(),
                    operands: bound.into_iter().map(|(node, _)| node).collect(),
                    zone: self.scope.zone(),
                    patterns: Default::default(),
                }));
                // A constant that fails, such as 1 / 0, may stand in a branch that is never taken.
                let folded = fixed.then(|| node.evaluate(&NoFields).map(Value::into_owned).ok()).flatten();
                Ok((folded.map_or(node, Node::Constant), kind))
            }
        }
    }
}

fn result_type(operation: &Operation, operands: &[(Node, Option<Type>)]) -> Option<Type> {
    let common = |candidates: &mut dyn Iterator<Item = &(Node, Option<Type>)>| {
        let typed = candidates.filter(|(node, _)| !matches!(node, Node::Constant(Value::Null)));
        typed.map(|(_, kind)| *kind).reduce(|a, b| Some(a?.widen(b?))).flatten()
    };
    let results = |first: usize| common(&mut operands.iter().skip(first).step_by(2).chain(operands.last()));
    match operation {
        Operation::Arithmetic(operator) => Some(operator.result_type(operands[0].1?, operands[1].1?)),
        Operation::Negate => operands[0].1,
        Operation::Concat => Some(Type::Text),
        Operation::Case => results(1),
        Operation::CaseOf => results(2),
        Operation::Cast(declared) => Some(declared.kind),
        Operation::Call(function) => match function.returns {
            Returns::Always(kind) => Some(kind),
            Returns::LikeFirst => operands[0].1,
            Returns::LikeAny => common(&mut operands.iter()),
            Returns::Unknown => None,
        },
        _ => Some(Type::Bool),
    }
}
