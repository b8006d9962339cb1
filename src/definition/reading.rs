//! Deserialises options from YAML nodes. A scalar is typed by what asks for it, every error gets its place,
//! and reading goes on after an error where it can.

use std::cell::RefCell;

use saphyr_parser::ScalarStyle;
use serde::de::{
    self, DeserializeSeed, Deserializer, IntoDeserializer, Visitor,
    value::{MapDeserializer, SeqDeserializer},
};

use super::{
    diagnostic::{Diagnostic, Span},
    role::Role,
    setting::{Bare, Setting},
    yaml::{BARE_BAR, COMMA_IN_FLOW, Node, Shape, WRITE_A_MAP},
};
use crate::{
    domain::text::{listing, suggest},
    expr::{Aggregating, Expression, ItemTemplate, LayoutTemplate, Name, SortKey, Template},
    item::{OneOrMany, OrFiles, Plain, Sourced, Use},
};

/// A struct field of this name takes the keys that the struct's other fields don't: an enum, as a map of one key.
const BODY: &str = "$body";
pub(super) const LOCATED: &str = "$located";
/// An error below this name is noted, so that the caller may carry on.
pub(super) const RECOVERING: &str = "$recovering";

type Read<T> = Result<T, Diagnostic>;

/// `${params.day}` and `{{ params.day }}` are plain text, which would end up in a file's name.
fn misspelt_template(text: &str, span: Span) -> Option<Diagnostic> {
    let is_misspelt = |(at, _): (usize, &str)| {
        let (before, inside) = (&text[..at], text[at + 1..].split(['{', '}']).next().unwrap_or_default());
        let has_name = |read: Expression| read.names().into_iter().any(|(name, _)| !matches!(name, Name::Bare(_)));
        let looks_opened = before.ends_with(['$', '{']) && !before.ends_with("${");
        looks_opened && inside.contains('.') && inside.parse().is_ok_and(has_name)
    };
    let warning =
        || Diagnostic::warning(span, "this is taken as plain text").hint("a template is written ${{ params.NAME }}");
    text.match_indices('{').any(is_misspelt).then(warning)
}

/// What reading a file turns up, to be checked when all of it is known.
#[derive(Default)]
pub(super) struct Findings {
    pub errors: Vec<Diagnostic>,
    pub names: Vec<(Name, Span, Setting)>,
    pub components: Vec<(Role, Node)>,
}

#[derive(Clone)]
pub(super) struct NodeReader<'a> {
    node: Node,
    findings: &'a RefCell<Findings>,
    setting: Setting,
    /// For a body: the keys of the struct around it, and that struct's id.
    beside: (&'static [&'static str], Option<Node>),
}

impl<'a> NodeReader<'a> {
    pub fn new(node: &Node, findings: &'a RefCell<Findings>) -> Self {
        Self { node: node.clone(), findings, setting: Setting::default(), beside: (&[], None) }
    }

    pub fn of_component(node: &Node, findings: &'a RefCell<Findings>) -> Self {
        Self { setting: Setting { guesses_types: true, ..Setting::default() }, ..Self::new(node, findings) }
    }

    fn child(&self, node: &Node) -> Self {
        Self { node: node.clone(), findings: self.findings, setting: self.setting, beside: (&[], None) }
    }

    fn field(&self, key: &Node, value: &Node) -> Self {
        Self { setting: self.setting.under(key.text().unwrap_or_default()), ..self.child(value) }
    }

    fn synthetic(&self, text: impl ToString) -> Self {
        self.child(&self.node.with_shape(Shape::Scalar(text.to_string().into(), ScalarStyle::DoubleQuoted)))
    }

    fn place<T>(&self, result: Read<T>) -> Read<T> {
        result.map_err(|mut error| {
            if error.span.is_none() {
                error.span = Some(self.node.span);
                if let Some(trap) = self.trap() {
                    error.message = error.to_string();
                    error.hint = Some(trap.into());
                }
            }
            error
        })
    }

    /// Signs that YAML read the scalar otherwise than it was meant.
    fn trap(&self) -> Option<&'static str> {
        let Shape::Scalar(text, style) = &self.node.shape else { return None };
        let is_cut = text.matches('(').count() != text.matches(')').count() || text.matches('\'').count() % 2 == 1;
        match style {
            ScalarStyle::Literal | ScalarStyle::Folded if text.trim().is_empty() => Some(BARE_BAR),
            ScalarStyle::Plain if self.node.in_flow && (is_cut || text.is_empty()) => Some(COMMA_IN_FLOW),
            _ => None,
        }
    }

    fn expected(&self, wanted: &str) -> Diagnostic {
        let found = match &self.node.shape {
            _ if self.node.is_blank() => "nothing".into(),
            Shape::Scalar(text, _) => format!("`{}`", crate::domain::text::excerpt(text)),
            Shape::List(_) => "a list".into(),
            Shape::Map(_) => "a map".into(),
        };
        let advice = match wanted {
            "a list" => "start each item with `- `",
            "a map" => WRITE_A_MAP,
            _ => "check the quotes and the indentation",
        };
        Diagnostic::error(self.node.span, format!("expected {wanted}, found {found}"))
            .hint(self.trap().unwrap_or(advice))
    }

    fn text(&self) -> Read<&str> {
        self.node.text().filter(|_| !self.node.is_blank()).ok_or_else(|| self.expected("a value"))
    }

    fn entries(&self) -> Read<&[(Node, Node)]> {
        if matches!(self.node.shape, Shape::Map(_)) || self.node.is_blank() {
            Ok(self.node.entries())
        } else {
            Err(self.expected("a map"))
        }
    }

    fn unknown_key(key: &Node, value: &Node, known: impl Iterator<Item = &'static str>) -> Diagnostic {
        let name = key.text().unwrap_or_default();
        let hint = if key.in_flow && value.is_blank() {
            COMMA_IN_FLOW.into()
        } else {
            suggest(name, known.filter(|key| *key != BODY))
        };
        Diagnostic::error(key.span, format!("unknown key `{name}`")).hint(hint)
    }

    fn note_names<'e>(&self, expressions: impl Iterator<Item = &'e Expression>, bare: Bare) {
        let names = expressions
            .flat_map(Expression::names)
            .map(|(name, _)| (name.clone(), self.node.span, Setting { bare, ..self.setting }));
        self.findings.borrow_mut().names.extend(names);
    }

    fn note_templates(&self, text: &str) -> Result<(), String> {
        if text.contains("${{") {
            text.parse().map(|template: Template| self.note_names(template.expressions(), Bare::Nothing))
        } else {
            Ok(())
        }
    }

    fn expression<'de, V: Visitor<'de>>(
        &self,
        parse: fn(&str) -> Result<Expression, String>,
        visitor: V,
    ) -> Read<V::Value> {
        let text = self.text()?;
        if matches!(self.node.shape, Shape::Scalar(_, ScalarStyle::SingleQuoted)) && !text.contains('"') {
            let message = format!("YAML removes these single quotes, which leaves the expression `{text}`");
            return Err(Diagnostic::error(self.node.span, message)
                .hint(format!("for text write \"'{text}'\"; for an expression, use double quotes or none")));
        }
        let expression = self.place(parse(text).map_err(<Diagnostic as de::Error>::custom))?;
        self.note_names([&expression].into_iter(), self.setting.bare);
        visitor.visit_str(text)
    }

    fn layout<'de, V: Visitor<'de>>(&self, visitor: V) -> Read<V::Value> {
        let text = self.text()?;
        let LayoutTemplate(template) = text.parse().map_err(<Diagnostic as de::Error>::custom)?;
        let inside = Self { setting: Setting { in_layout: true, sees_file: true, ..self.setting }, ..self.clone() };
        inside.note_names(template.expressions(), Bare::Field);
        self.findings.borrow_mut().errors.extend(misspelt_template(text, self.node.span));
        visitor.visit_str(text)
    }

    fn component<'de, V: Visitor<'de>>(&self, visitor: V) -> Read<V::Value> {
        if let Some((key, value)) = self.entries()?.iter().find(|(key, _)| !matches!(key.text(), Some("name" | "with")))
        {
            return Err(Self::unknown_key(key, value, ["name", "with"].into_iter()));
        }
        let mut scalars = Vec::new();
        self.node.scalars("", &mut scalars);
        scalars
            .iter()
            .try_for_each(|(_, text)| self.note_templates(text))
            .map_err(<Diagnostic as de::Error>::custom)?;
        let number = self.findings.borrow().components.len();
        self.findings.borrow_mut().components.push((self.setting.role, self.node.clone()));
        visitor.visit_newtype_struct(self.synthetic(number))
    }

    fn visit_all<'de, V: Visitor<'de>>(parts: Vec<Self>, visitor: V) -> Read<V::Value> {
        SeqDeserializer::new(parts.into_iter()).deserialize_any(visitor)
    }

    /// YAML 1.2's own reading of an unquoted scalar.
    fn guess<'de, V: Visitor<'de>>(text: &str, visitor: V) -> Read<V::Value> {
        match serde_yaml::from_str(text) {
            Ok(typed @ (serde_yaml::Value::Null | serde_yaml::Value::Bool(_) | serde_yaml::Value::Number(_))) => {
                typed.deserialize_any(visitor).map_err(de::Error::custom)
            }
            _ => visitor.visit_str(text),
        }
    }
}

impl<'de> IntoDeserializer<'de, Diagnostic> for NodeReader<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! typed_scalars {
    ($($method:ident: $target:ty => $visit:ident, $wanted:literal;)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
            let value: $target = serde_yaml::from_str(self.text()?).map_err(|_| self.expected($wanted))?;
            self.place(visitor.$visit(value))
        }
    )*};
}

macro_rules! same_as {
    ($($method:ident)* => $like:ident) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
            self.$like(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for NodeReader<'_> {
    type Error = Diagnostic;

    typed_scalars! {
        deserialize_bool: bool => visit_bool, "true or false";
        deserialize_i64: i64 => visit_i64, "a whole number";
        deserialize_u64: u64 => visit_u64, "a whole number of 0 or more";
        deserialize_f64: f64 => visit_f64, "a number";
    }
    same_as!(deserialize_i8 deserialize_i16 deserialize_i32 => deserialize_i64);
    same_as!(deserialize_u8 deserialize_u16 deserialize_u32 => deserialize_u64);
    same_as!(deserialize_f32 => deserialize_f64);
    same_as!(deserialize_char deserialize_string deserialize_identifier deserialize_bytes deserialize_byte_buf => deserialize_str);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match &self.node.shape {
            Shape::Scalar(text, ScalarStyle::Plain) if self.setting.guesses_types => {
                self.place(Self::guess(text, visitor))
            }
            Shape::Scalar(..) => self.deserialize_str(visitor),
            Shape::List(_) => self.deserialize_seq(visitor),
            Shape::Map(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        self.place(visitor.visit_str(self.text()?))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let is_null = matches!(&self.node.shape, Shape::Scalar(text, ScalarStyle::Plain) if &**text == "null" || (text.is_empty() && self.setting.guesses_types));
        if is_null { visitor.visit_none() } else { self.place(visitor.visit_some(self.clone())) }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match self.entries()?.first() {
            Some((key, value)) => Err(Self::unknown_key(key, value, std::iter::empty())),
            None => visitor.visit_unit(),
        }
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Read<V::Value> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Read<V::Value> {
        self.place(match name {
            Expression::MARKER => self.expression(str::parse, visitor),
            SortKey::MARKER => self.expression(|text| text.parse().map(|key: SortKey| key.expression), visitor),
            Aggregating::MARKER => self.expression(|text| text.parse().map(|Aggregating(whole)| whole), visitor),
            Template::MARKER => self.text().and_then(|text| {
                self.note_templates(text).map_err(<Diagnostic as de::Error>::custom)?;
                self.findings.borrow_mut().errors.extend(misspelt_template(text, self.node.span));
                visitor.visit_str(text)
            }),
            ItemTemplate::MARKER | LayoutTemplate::MARKER => self.layout(visitor),
            Use::MARKER => self.component(visitor),
            Sourced::MARKER => {
                let mut scalars = Vec::new();
                self.node.scalars("", &mut scalars);
                scalars.sort();
                Self::visit_all(vec![self.synthetic(serde_json::json!(scalars)), self.clone()], visitor)
            }
            OneOrMany::MARKER if self.node.text().is_some() => {
                visitor.visit_newtype_struct(self.child(&self.node.with_shape(Shape::List([self.node.clone()].into()))))
            }
            OrFiles::MARKER if !matches!(self.node.shape, Shape::Map(_)) => {
                let entry =
                    (self.node.with_shape(Shape::Scalar("files".into(), ScalarStyle::Plain)), self.node.clone());
                visitor.visit_newtype_struct(self.child(&self.node.with_shape(Shape::Map([entry].into()))))
            }
            RECOVERING => self.place(visitor.visit_newtype_struct(self.clone())).inspect_err(|error| {
                self.findings.borrow_mut().errors.push(error.clone());
            }),
            _ => visitor.visit_newtype_struct(self.clone()),
        })
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let Shape::List(items) = &self.node.shape else { return Err(self.expected("a list")) };
        self.place(Self::visit_all(items.iter().map(|item| self.child(item)).collect(), visitor))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Read<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &'static str, _: usize, visitor: V) -> Read<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let entries = self.entries()?.iter().map(|(key, value)| (self.child(key), self.child(value)));
        self.place(visitor.visit_map(MapDeserializer::new(entries)))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        mut self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Read<V::Value> {
        if name == LOCATED {
            let Span { line, column, length } = self.node.span;
            let span = (line, column, length).into();
            return visitor.visit_seq(Located { span: Some(span), value: Some(self) });
        }
        if name == Plain::MARKER {
            let is_quoted = !matches!(self.node.shape, Shape::Scalar(_, ScalarStyle::Plain));
            return Self::visit_all(vec![self.clone(), self.synthetic(is_quoted)], visitor);
        }
        if fields.contains(&"partition") {
            self.setting.in_partitioned_step = self.node.get("partition").is_some();
        }
        if let Some(first) = fields.iter().find(|field| **field != BODY)
            && self.node.text().is_some()
            && self.trap().is_none()
        {
            self.entries().map_err(|error| error.hint(format!("{WRITE_A_MAP}, such as `{first}: ...`")))?;
        }
        let is_own = |(key, _): &&(Node, Node)| key.text().is_some_and(|key| key != BODY && fields.contains(&key));
        let (own, others): (Vec<_>, Vec<_>) = self.entries()?.iter().partition(is_own);
        let mut entries: Vec<_> = own.iter().map(|(key, value)| (self.child(key), self.field(key, value))).collect();
        if fields.contains(&BODY) {
            let body = self.child(&self.node.with_shape(Shape::Map(others.into_iter().cloned().collect())));
            entries.push((self.synthetic(BODY), Self { beside: (fields, self.node.get("id").cloned()), ..body }));
            return self.place(visitor.visit_map(MapDeserializer::new(entries.into_iter())));
        }
        let is_anchor_holder = |key: &Node| {
            self.setting.role == Role::Job
                && fields.contains(&"steps")
                && key.text().is_some_and(|key| key.starts_with("x-"))
        };
        let unknown = others.iter().filter(|(key, _)| !is_anchor_holder(key));
        let unknown: Vec<_> =
            unknown.map(|(key, value)| Self::unknown_key(key, value, fields.iter().copied())).collect();
        self.findings.borrow_mut().errors.extend(unknown.iter().cloned());
        // A key that seems to be missing is usually the misspelt one.
        let read = visitor.visit_map(MapDeserializer::new(entries.into_iter()));
        self.place(
            read.map_err(|error: Diagnostic| {
                unknown.into_iter().next().filter(|_| error.span.is_none()).unwrap_or(error)
            }),
        )
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Read<V::Value> {
        if let Some(word) = self.node.text().filter(|_| self.setting.guesses_types) {
            return self.place(visitor.visit_enum(word.into_deserializer()));
        }
        let is_variant = |(key, _): &&(Node, Node)| key.text().is_some_and(|key| variants.contains(&key));
        let (chosen, others): (Vec<_>, Vec<_>) = self.entries()?.iter().partition(is_variant);
        let known = || variants.iter().chain(self.beside.0).copied();
        let unknown: Vec<_> = others.iter().map(|(key, value)| Self::unknown_key(key, value, known())).collect();
        self.findings.borrow_mut().errors.extend(unknown.iter().cloned());
        let subject = self.beside.1.as_ref().and_then(Node::text).map_or("this".into(), |id| format!("`{id}`"));
        match chosen.as_slice() {
            [(key, value)] => visitor.visit_enum(Variant(self.child(key), self.field(key, value))),
            [] => Err(unknown.into_iter().next().unwrap_or_else(|| {
                Diagnostic::error(self.node.span, format!("{subject} has no body"))
                    .hint(format!("give it one of {}", listing(variants.iter().copied())))
            })),
            [_, (second, _), ..] => {
                let keys = listing(chosen.iter().filter_map(|(key, _)| key.text()));
                Err(Diagnostic::error(second.span, format!("{subject} has more than one body: {keys}"))
                    .hint("it takes exactly one; give each a list item of its own"))
            }
        }
    }
}

/// A value's span, and then the value.
struct Located<'a> {
    span: Option<[usize; 3]>,
    value: Option<NodeReader<'a>>,
}

impl<'de> de::SeqAccess<'de> for Located<'_> {
    type Error = Diagnostic;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Read<Option<T::Value>> {
        match self.span.take() {
            Some(span) => seed.deserialize(SeqDeserializer::new(span.into_iter())).map(Some),
            None => self.value.take().map(|value| value.place(seed.deserialize(value.clone()))).transpose(),
        }
    }
}

struct Variant<'a>(NodeReader<'a>, NodeReader<'a>);

impl<'de, 'a> de::EnumAccess<'de> for Variant<'a> {
    type Error = Diagnostic;
    type Variant = NodeReader<'a>;

    fn variant_seed<V: DeserializeSeed<'de>>(self, seed: V) -> Read<(V::Value, NodeReader<'a>)> {
        Ok((seed.deserialize(self.0)?, self.1))
    }
}

impl<'de> de::VariantAccess<'de> for NodeReader<'_> {
    type Error = Diagnostic;

    fn unit_variant(self) -> Read<()> {
        de::Deserialize::deserialize(self)
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Read<T::Value> {
        self.place(seed.deserialize(self.clone()))
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Read<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: &'static [&'static str], visitor: V) -> Read<V::Value> {
        self.deserialize_struct("", fields, visitor)
    }
}
