//! Option types that the job loader fills in a special way.

use std::{any::Any, borrow::Cow, fmt, marker::PhantomData};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer,
    de::{self, SeqAccess},
};
use xxhash_rust::xxh3::xxh3_64;

use super::{path_pattern::stand_in, web};
use crate::{
    domain::{Conventions, Error, Result, Type, Value, mask_passwords, without_postgres_passwords},
    expr::{FromText, Scope, Template, Templated},
    store,
};

/// A component's options, together with the way they were written, by which a restart notices a change.
pub(crate) struct Sourced<T> {
    pub options: T,
    /// Each scalar with the keys that lead to it, sorted.
    scalars: Vec<(String, String)>,
}

impl Sourced<()> {
    /// The loader answers this name with a list of two: the scalars as JSON, and the options.
    pub const MARKER: &'static str = "$sourced";
}

impl<T> Sourced<T> {
    /// Stands for the options with their templates filled in. Stored in checkpoints, so its recipe is fixed.
    /// What may change between executions is left out: a password, a footer, a layout's headers, and the manner of requests.
    pub fn fingerprint(&self, scope: &dyn Scope) -> Result<u64> {
        let mut all = String::new();
        let is_of_layout = |path: &str| path.starts_with("/text/") || path.starts_with("/xml/");
        let may_change = |path: &str| path.ends_with("/footer") || (is_of_layout(path) && path.ends_with("/header"));
        for (path, text) in self.scalars.iter().filter(|(path, _)| !may_change(path) && !web::may_change(path)) {
            let template = text.parse::<Template>().ok().filter(|_| !matches!(&**path, "/text/item" | "/xml/item"));
            let rendered = template.map_or_else(|| Ok(text.clone()), |template| stand_in(&template, scope))?;
            let is_mysql =
                path.ends_with("/db") && ["mysql://", "mariadb://"].iter().any(|url| rendered.starts_with(url));
            let rendered = if is_mysql || path == "/http/url" { mask_passwords(&rendered).into() } else { rendered };
            let url = Some(&rendered).filter(|text| path.ends_with("/path") && store::is_url(text.as_ref()));
            let url = url.and_then(|url| store::locate("".as_ref(), url).ok()).map(|url| url.display().to_string());
            all += &format!("{path}\0{}\0", without_postgres_passwords(&url.unwrap_or(rendered)));
        }
        Ok(xxh3_64(all.as_bytes()))
    }

    /// Each scalar as it was written, with the keys that lead to it.
    pub fn scalars(&self) -> impl Iterator<Item = (&str, &str)> {
        self.scalars.iter().map(|(path, text)| (path.as_str(), text.as_str()))
    }

    /// The text of one of the component's own options.
    pub fn written(&self, option: &str) -> Option<&str> {
        self.scalars.iter().find(|(path, _)| path.splitn(3, '/').nth(2) == Some(option)).map(|(_, text)| text.as_str())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Sourced<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Visitor<T> {
            type Value = Sourced<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("options")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut both: A) -> Result<Self::Value, A::Error> {
                let scalars = serde_json::from_str(&both.next_element::<String>()?.unwrap_or_default());
                let options = both.next_element()?.ok_or_else(|| de::Error::invalid_length(1, &self))?;
                Ok(Sourced { options, scalars: scalars.map_err(de::Error::custom)? })
            }
        }
        deserializer.deserialize_newtype_struct(Sourced::MARKER, Visitor(PhantomData))
    }
}

/// Gives wrappers that a job file doesn't show the schema of what they wrap.
macro_rules! schema_of_content {
    ($($wrapper:ident),*) => {$(
        impl<T: JsonSchema> JsonSchema for $wrapper<T> {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                T::schema_name()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                generator.subschema_for::<T>()
            }
        }
    )*};
}
pub(crate) use schema_of_content;

schema_of_content!(Sourced);

/// A list, which may be written as its only item.
pub(crate) struct OneOrMany<T>(pub Vec<T>);

impl OneOrMany<()> {
    pub const MARKER: &'static str = "$one_or_many";
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename = "$one_or_many")]
        struct Marked<T>(Vec<T>);
        Marked::deserialize(deserializer).map(|list| Self(list.0))
    }
}

impl<T: JsonSchema> JsonSchema for OneOrMany<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "OneOrMany".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let item = generator.subschema_for::<T>();
        json_schema!({"anyOf": [item, {"type": "array", "items": item}]})
    }
}

/// Options that may be written as the value of their `files` alone.
#[derive(Deserialize)]
#[serde(rename = "$or_files")]
pub(crate) struct OrFiles<T>(pub T);

impl OrFiles<()> {
    pub const MARKER: &'static str = "$or_files";
}

impl<T: JsonSchema> JsonSchema for OrFiles<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "OrFiles".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [generator.subschema_for::<Templated<String>>(), generator.subschema_for::<T>()]})
    }
}

/// `use: {name, with}`. The loader checks it, keeps it, and leaves its number here.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename = "$use")]
pub(crate) struct Use(pub usize);

impl Use {
    pub const MARKER: &'static str = "$use";

    /// `T` is the boxed trait of the component's role.
    pub fn build<T: 'static>(self, components: &dyn Components, scope: &dyn Scope) -> Result<T> {
        let built = components.build(self, scope)?.downcast();
        built.map(|component| *component).map_err(|_| Error::fatal("the component has another role"))
    }
}

impl JsonSchema for Use {
    fn schema_name() -> Cow<'static, str> {
        "Use".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A component that was registered through the Rust library",
            "type": "object",
            "properties": {"name": {"type": "string"}, "with": {"description": "The component's own options"}},
            "required": ["name"],
            "additionalProperties": false
        })
    }
}

/// Makes the custom components that a job names.
pub(crate) trait Components: Send + Sync {
    fn build(&self, component: Use, scope: &dyn Scope) -> Result<Box<dyn Any>>;
}

/// The character between the fields of a CSV file.
pub(crate) struct Delimiter(pub u8);

/// A CSV file's quote or escape, if it has one.
pub(crate) struct OptionalSign(pub Option<u8>);

fn punctuation(text: &str) -> Option<u8> {
    match text.as_bytes() {
        [byte] if !byte.is_ascii_alphanumeric() && !matches!(byte, b'\n' | b'\r') => Some(*byte),
        _ => None,
    }
}

impl FromText for Delimiter {
    fn from_text(text: &str) -> Result<Self, String> {
        let byte =
            if matches!(text, "tab" | "\\t") { Some(b'\t') } else { punctuation(text).filter(|byte| *byte != b'"') };
        byte.map(Self).ok_or_else(|| format!("`{text}` can't be a delimiter; give one ASCII sign in quotes, or tab"))
    }
}

impl FromText for OptionalSign {
    fn from_text(text: &str) -> Result<Self, String> {
        let sign = if text == "none" { Some(None) } else { punctuation(text).map(Some) };
        sign.map(Self).ok_or_else(|| format!("`{text}` can't be a quote or an escape; give one ASCII sign, or none"))
    }
}

/// A scalar whose key doesn't tell its type, so that its quotes do.
#[derive(Deserialize, JsonSchema)]
#[serde(rename = "$plain")]
#[schemars(with = "Templated<String>")]
pub(crate) struct Plain {
    pub text: Templated<String>,
    pub is_quoted: bool,
}

impl Plain {
    pub const MARKER: &'static str = "$plain";

    /// An unquoted number or bool has its type, if that spells it as it was written: `007` stays text.
    pub fn value(&self, scope: &dyn Scope) -> Result<Value<'static>> {
        let (template, plain) = (self.text.template(), Conventions::plain(scope.zone()));
        let kinds = [Type::Int, Type::Decimal, Type::Bool];
        let mut typed = kinds.into_iter().filter_map(|kind| plain.parse(template.source(), &kind.into()).ok());
        match typed.find(|value| !self.is_quoted && !value.is_null() && value.to_string() == template.source()) {
            Some(value) => Ok(value.into_owned()),
            None => template.value(scope),
        }
    }
}

/// What the widths and positions of a fixed-width file count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Units {
    #[default]
    Characters,
    /// In the file's encoding.
    Bytes,
}

impl FromText for Units {
    fn from_text(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "characters" => Ok(Self::Characters),
            "bytes" => Ok(Self::Bytes),
            _ => Err(format!("`{text}` is not a unit; choose characters or bytes")),
        }
    }
}

/// Whether this build can read and write Parquet.
pub(super) const PARQUET_FEATURE: Result<(), &str> = match cfg!(feature = "parquet") {
    true => Ok(()),
    false => Err("this build of batch-tui lacks the cargo feature `parquet`; install it with its default features"),
};

/// Declares the kinds of a component, each with its options, all of which have one trait.
macro_rules! one_of {
    ($(#[$doc:meta])* $component:ident: $shared:ident { $($kind:ident($options:ty),)* }) => {
        $(#[$doc])*
        #[derive(Deserialize, JsonSchema)]
        #[serde(rename_all = "snake_case")]
        pub(crate) enum $component {
            $($kind(Box<$options>),)*
        }

        impl std::ops::Deref for $component {
            type Target = dyn $shared;

            fn deref(&self) -> &Self::Target {
                match self {
                    $(Self::$kind(options) => &**options,)*
                }
            }
        }
    };
}
pub(super) use one_of;
