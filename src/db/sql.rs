//! The user's SQL: split into statements, with `:name` turned into numbered parameters.

use std::borrow::Cow;

use indexmap::IndexMap;

use super::dialect::{Dialect, Token, is_name_character};
use crate::{
    domain::{Error, Result, Value, text::suggest},
    expr::{Expression, Scope},
};

/// SQL text from a job file. It holds no template, so no value can become code.
#[derive(Clone, Debug)]
pub(crate) struct Sql(String);

#[derive(Clone, Debug, Default)]
pub(crate) struct Statement {
    pub text: String,
    /// The names of its parameters, in the order of their numbers.
    pub parameters: Vec<String>,
    /// Its words and semicolons, in lower case.
    pub(super) words: Vec<String>,
}

impl Statement {
    /// The text must be one statement.
    pub(super) fn parse(text: &str, dialect: &Dialect) -> Self {
        let mut statement = Self::default();
        dialect.tokens(text).for_each(|token| statement.push(&token, dialect));
        statement
    }

    pub fn only_reads(&self) -> bool {
        let changes = ["insert", "update", "delete", "merge", "into"].iter().any(|word| self.has_word(word));
        matches!(self.verb(), "select" | "values" | "with" | "table") && !changes
    }

    pub fn changes_rows(&self) -> bool {
        matches!(self.verb(), "insert" | "update" | "delete" | "merge" | "replace" | "with") && !self.only_reads()
    }

    /// The first word, in lower case.
    pub fn verb(&self) -> &str {
        self.words.first().map_or("", String::as_str)
    }

    pub fn has_word(&self, lower_case: &str) -> bool {
        self.words.iter().any(|word| word == lower_case)
    }

    fn controls_transaction(&self) -> bool {
        match self.verb() {
            "begin" | "start" | "commit" | "end" | "abort" | "rollback" => !self.has_word("to"),
            "prepare" => self.words.get(1).is_some_and(|word| word == "transaction"),
            _ => false,
        }
    }

    fn push(&mut self, token: &Token, dialect: &Dialect) {
        let follows_name = self.text.ends_with(is_name_character);
        match token.text.strip_prefix(':') {
            Some(name) if name.starts_with(|c: char| c.is_alphabetic() || c == '_') && !follows_name => {
                let known = self.parameters.iter().position(|known| known == name);
                self.parameters.extend(known.is_none().then(|| name.to_string()));
                self.text += &(dialect.parameter)(known.map_or(self.parameters.len(), |at| at + 1));
            }
            _ => {
                self.words.extend((token.is_word() || token.text == ";").then(|| token.text.to_lowercase()));
                self.text += token.text;
            }
        }
    }
}

impl Sql {
    pub fn statements(&self, dialect: &Dialect) -> Result<Vec<Statement>> {
        let (mut all, mut current, mut open_brackets) = (Vec::new(), Statement::default(), 0_usize);
        for token in dialect.tokens(self.0.trim_start_matches('\u{feff}')) {
            match token.text {
                "(" => open_brackets += 1,
                ")" => open_brackets = open_brackets.saturating_sub(1),
                ";" if open_brackets == 0 && !(dialect.is_inside_body)(&current.words) => {
                    all.push(std::mem::take(&mut current));
                    continue;
                }
                _ => {}
            }
            current.push(&token, dialect);
        }
        all.push(current);
        all.retain(|statement| dialect.tokens(&statement.text).any(|token| !token.is_blank()));
        match all.iter().find(|statement| statement.controls_transaction()) {
            Some(found) => Err(Error::fatal("the step begins and ends its transactions itself")
                .hint(format_args!("remove the {} from its SQL", found.verb().to_uppercase()))),
            None if all.is_empty() => Err(Error::fatal("the SQL holds no statement")),
            None => Ok(all),
        }
    }

    pub fn query(&self, dialect: &Dialect) -> Result<Statement> {
        match <[Statement; 1]>::try_from(self.statements(dialect)?) {
            Ok([query]) => Ok(query),
            Err(_) => Err(Error::fatal("`query` must be one statement")),
        }
    }
}

/// The values of a statement's parameters, from `bind`.
pub(crate) fn bind(
    statement: &Statement,
    given: &IndexMap<String, Expression>,
    scope: &dyn Scope,
) -> Result<Vec<Value<'static>>> {
    let value = |name: &String| match given.get(name) {
        Some(expression) => expression.evaluate(scope),
        None => Err(Error::fatal(format_args!("`:{name}` has no value"))
            .hint(format_args!("give it one under `bind` ({})", suggest(name, given.keys().map(String::as_str))))),
    };
    statement.parameters.iter().map(value).collect()
}

/// For a parameter in the database's own spelling, such as `?`.
pub(super) fn unnamed_parameter() -> Error {
    Error::fatal("the SQL has a parameter with no value").hint("write each as :name")
}

impl<'de> serde::Deserialize<'de> for Sql {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::expr::parse_marked(deserializer, "$text")
    }
}

impl std::str::FromStr for Sql {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains("${{") {
            return Err(
                "a template in SQL could turn a value into code; write :name, and give its value under `bind`".into()
            );
        }
        Ok(Self(text.into()))
    }
}

impl schemars::JsonSchema for Sql {
    fn schema_name() -> Cow<'static, str> {
        "Sql".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"description": "SQL, with :name for each value", "type": "string"})
    }
}

/// The text of each statement.
#[cfg(test)]
pub(super) fn split(script: &str, dialect: &Dialect) -> Vec<String> {
    Sql(script.into()).statements(dialect).unwrap().into_iter().map(|statement| statement.text).collect()
}
