//! Puts lists, maps and structs together again from their leaves, as JSON.

use std::ops::Range;

use parquet::{
    basic::{ConvertedType, Repetition},
    schema::types::Type as Schema,
};

use super::leaf::LeafCursor;
use crate::domain::{Error, Result, Value, Zone};

const MAX_DEPTH: usize = 100;

pub(super) struct Node {
    /// At a lower definition level it is null.
    definition: i16,
    /// Counted among the leaves that are read.
    pub leaves: Range<usize>,
    shape: Shape,
}

enum Shape {
    Primitive,
    Struct(Vec<(String, Node)>),
    /// Each with the repetition level at which it goes on.
    List(i16, Box<Node>),
    Map(i16, Box<[Node; 2]>),
}

/// Where in the schema a field stands.
#[derive(Clone, Copy, Default)]
struct Levels {
    definition: i16,
    repetition: i16,
    depth: usize,
}

impl Levels {
    fn within_list(self) -> Self {
        Self { definition: self.definition + 1, repetition: self.repetition + 1, ..self }
    }
}

fn is_repeated(field: &Schema) -> bool {
    field.get_basic_info().has_repetition() && field.get_basic_info().repetition() == Repetition::REPEATED
}

/// The element of a list in the standard form. In the older forms, what is repeated is itself the element.
fn standard_element<'s>(list: &Schema, repeated: &'s Schema) -> Option<&'s Schema> {
    let is_older = repeated.name() == "array" || repeated.name() == format!("{}_tuple", list.name());
    match (!repeated.is_primitive() && !is_older).then(|| repeated.get_fields())? {
        [element] if !is_repeated(element) => Some(element),
        _ => None,
    }
}

impl Node {
    /// For a column whose first leaf has this number.
    pub fn of_column(column: &Schema, first_leaf: usize) -> Result<Self> {
        Self::of_field(column, Levels::default(), first_leaf)
    }

    fn of_field(field: &Schema, above: Levels, first_leaf: usize) -> Result<Self> {
        if is_repeated(field) {
            return Ok(Self::list(Self::of_content(field, above.within_list(), first_leaf)?, above));
        }
        let definition = above.definition + i16::from(field.is_optional());
        Self::of_content(field, Levels { definition, ..above }, first_leaf)
    }

    fn list(element: Self, at: Levels) -> Self {
        let (leaves, shape) = (element.leaves.clone(), Shape::List(at.repetition + 1, Box::new(element)));
        Self { definition: at.definition, leaves, shape }
    }

    /// `at` already counts the field's own repetition.
    fn of_content(field: &Schema, at: Levels, first_leaf: usize) -> Result<Self> {
        let node = |shape, end| Self { definition: at.definition, leaves: first_leaf..end, shape };
        if field.is_primitive() {
            return Ok(node(Shape::Primitive, first_leaf + 1));
        }
        let at = Levels { depth: at.depth + 1, ..at };
        match (field.get_basic_info().converted_type(), field.get_fields()) {
            _ if at.depth > MAX_DEPTH => Err(Error::fatal("it is nested over 100 deep")),
            (_, []) => Err(Error::fatal("it has a group without fields")),
            (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, [entry])
                if is_repeated(entry)
                    && entry.is_group()
                    && let [key, value] = entry.get_fields() =>
            {
                let key = Self::of_field(key, at.within_list(), first_leaf)?;
                let value = Self::of_field(value, at.within_list(), key.leaves.end)?;
                let end = value.leaves.end;
                Ok(node(Shape::Map(at.repetition + 1, Box::new([key, value])), end))
            }
            (ConvertedType::LIST | ConvertedType::MAP, [repeated]) if is_repeated(repeated) => {
                let element = match standard_element(field, repeated) {
                    Some(element) => Self::of_field(element, at.within_list(), first_leaf)?,
                    None => Self::of_content(repeated, at.within_list(), first_leaf)?,
                };
                Ok(Self::list(element, at))
            }
            (_, fields) => {
                let (mut members, mut end) = (Vec::new(), first_leaf);
                for member in fields {
                    let inner = Self::of_field(member, at, end)?;
                    end = inner.leaves.end;
                    members.push((member.name().to_string(), inner));
                }
                Ok(node(Shape::Struct(members), end))
            }
        }
    }

    #[inline(always)]
    pub fn is_primitive(&self) -> bool {
        matches!(self.shape, Shape::Primitive)
    }
}

/// Takes one value after another from the leaves.
pub(super) struct Assembler<'a> {
    pub cursors: Vec<LeafCursor<'a>>,
    pub text: &'a str,
    pub zone: Zone,
}

impl<'a> Assembler<'a> {
    /// The leaves are passed even where the value is bad, so that the next row finds its own.
    pub fn nested(&mut self, node: &Node) -> Result<Value<'static>> {
        let (mut json, mut fault) = (Vec::new(), None);
        self.write(node, &mut json, &mut fault);
        match fault {
            Some(error) => Err(error),
            None if json == b"null" => Ok(Value::Null),
            None => Ok(Value::Json(String::from_utf8(json)?.into())),
        }
    }

    #[inline(always)]
    pub fn value(&self, leaf: usize, value: usize) -> Result<Value<'a>> {
        let leaf = self.cursors[leaf].leaf;
        leaf.meaning.value(leaf.stored(value, self.text), self.zone)
    }

    fn write(&mut self, node: &Node, json: &mut Vec<u8>, fault: &mut Option<Error>) {
        let (first, start) = (node.leaves.start, json.len());
        let definition = self.cursors[first].definition();
        match &node.shape {
            Shape::Primitive => match self.cursors[first].take().map_or(Ok(Value::Null), |at| self.value(first, at)) {
                Ok(value) => value.write_json(json),
                Err(error) => drop(fault.get_or_insert(error)),
            },
            _ if definition < node.definition => self.pass(node, b"null", json),
            Shape::List(..) if definition == node.definition => self.pass(node, b"[]", json),
            Shape::Map(..) if definition == node.definition => self.pass(node, b"{}", json),
            Shape::Struct(members) => {
                for (name, member) in members {
                    json.push(if json.len() == start { b'{' } else { b',' });
                    Value::from(name.as_str()).write_json(json);
                    json.push(b':');
                    self.write(member, json, fault);
                }
                json.push(b'}');
            }
            Shape::List(repetition, element) => {
                while json.len() == start || self.cursors[first].repetition() == *repetition {
                    json.push(if json.len() == start { b'[' } else { b',' });
                    self.write(element, json, fault);
                }
                json.push(b']');
            }
            Shape::Map(repetition, entry) => {
                while json.len() == start || self.cursors[first].repetition() == *repetition {
                    json.push(if json.len() == start { b'{' } else { b',' });
                    self.write_key(&entry[0], json, fault);
                    json.push(b':');
                    self.write(&entry[1], json, fault);
                }
                json.push(b'}');
            }
        }
    }

    /// JSON's keys are text.
    fn write_key(&mut self, key: &Node, json: &mut Vec<u8>, fault: &mut Option<Error>) {
        let start = json.len();
        self.write(key, json, fault);
        if json.get(start) != Some(&b'"') {
            Value::from(&*String::from_utf8_lossy(&json.split_off(start))).write_json(json);
        }
    }

    /// What is null or empty takes one place in each of its leaves.
    fn pass(&mut self, node: &Node, written: &[u8], json: &mut Vec<u8>) {
        for cursor in &mut self.cursors[node.leaves.clone()] {
            cursor.take();
        }
        json.extend_from_slice(written);
    }
}
