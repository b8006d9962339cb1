use std::{borrow::Cow, fmt};

use serde::de::{self, Deserialize, SeqAccess, value::SeqAccessDeserializer};

use crate::{
    domain::Result,
    expr::{Scope, Templated},
};

const TEMPLATE_IN_SCRIPT: &str = "a template in a shell script could turn a value into code; \
                                  pass the value with `env`, and write \"$NAME\" in the script";

/// A shell script, or a program with its arguments.
#[derive(Clone, Debug)]
pub(crate) enum Command {
    Script(String),
    Program(Vec<Templated<String>>),
}

impl Command {
    pub fn arguments(&self, scope: &dyn Scope) -> Result<Vec<String>> {
        match self {
            Self::Script(script) => Ok(vec!["sh".into(), "-ec".into(), script.clone()]),
            Self::Program(words) => words.iter().map(|word| word.get(scope)).collect(),
        }
    }
}

/// Whether the list has a shell, `-c` and then a script with a template in it.
fn has_templated_script(words: &[Templated<String>]) -> bool {
    let is_shell =
        |word: &str| matches!(word.rsplit('/').next(), Some("sh" | "bash" | "dash" | "ash" | "zsh" | "ksh" | "fish"));
    let takes_script = |word: &str| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
    let mut words = words.iter().map(Templated::template);
    words.any(|word| is_shell(word.source()))
        && words.any(|word| word.is_literal() && takes_script(word.source()))
        && words
            .find(|word| !word.is_literal() || !word.source().starts_with('-'))
            .is_some_and(|word| !word.is_literal())
}

impl<'de> Deserialize<'de> for Command {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Command;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a shell script, or a list of a program and its arguments")
            }

            fn visit_str<E: de::Error>(self, script: &str) -> Result<Command, E> {
                match script {
                    _ if script.contains("${{") => Err(E::custom(TEMPLATE_IN_SCRIPT)),
                    _ if script.trim().is_empty() => Err(E::custom("the script is empty; write a command")),
                    _ => Ok(Command::Script(script.into())),
                }
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Command, A::Error> {
                match Vec::deserialize(SeqAccessDeserializer::new(list))? {
                    words if words.is_empty() => Err(de::Error::custom("the list is empty; name a program")),
                    words if has_templated_script(&words) => Err(de::Error::custom(TEMPLATE_IN_SCRIPT)),
                    words => Ok(Command::Program(words)),
                }
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

impl schemars::JsonSchema for Command {
    fn schema_name() -> Cow<'static, str> {
        "Command".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "description": "A `sh -ec` script, or a list of a program and its arguments",
            "type": ["string", "boolean", "array"],
            "items": {"type": ["string", "number", "boolean"]}
        })
    }
}
