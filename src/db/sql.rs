//! The user's SQL: split into statements, with `:name` turned into numbered parameters.

use std::borrow::Cow;

use super::Column;
use crate::domain::{Error, Result, Type};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Dialect {
    Sqlite,
    Postgres,
}

impl Dialect {
    /// From 1.
    pub fn parameter(self, number: usize) -> String {
        format!("{}{number}", if self == Self::Sqlite { '?' } else { '$' })
    }

    /// Only PostgreSQL's names can have a schema in front.
    pub fn table(self, name: &str) -> String {
        match name.split_once('.') {
            Some((schema, table)) if self == Self::Postgres => format!("{}.{}", quote(schema), quote(table)),
            _ => quote(name),
        }
    }

    pub fn column_type(self, kind: Option<Type>) -> &'static str {
        match (kind, self) {
            (None, Self::Sqlite) => "",
            (Some(Type::Int), Self::Sqlite) => "INTEGER",
            (Some(Type::Int), Self::Postgres) => "BIGINT",
            (Some(Type::Decimal), _) => "NUMERIC",
            (Some(Type::Float), Self::Sqlite) => "REAL",
            (Some(Type::Float), Self::Postgres) => "DOUBLE PRECISION",
            (Some(Type::Bool), _) => "BOOLEAN",
            (Some(Type::Date), _) => "DATE",
            (Some(Type::Timestamp), Self::Sqlite) => "TIMESTAMP",
            (Some(Type::Timestamp), Self::Postgres) => "TIMESTAMPTZ",
            (Some(Type::Json), Self::Postgres) => "JSONB",
            _ => "TEXT",
        }
    }
}

pub(crate) fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub(super) fn column_list(columns: &[Column]) -> String {
    columns.iter().map(|column| quote(&column.name)).collect::<Vec<_>>().join(", ")
}

/// An INSERT of several rows, which with an `upsert` key updates the rows that exist.
pub(super) fn insert(
    table: &str,
    columns: &[Column],
    upsert: &[usize],
    rows: usize,
    parameter: fn(usize) -> String,
) -> String {
    let row =
        |row: usize| (1..=columns.len()).map(|at| parameter(row * columns.len() + at)).collect::<Vec<_>>().join(",");
    let values = (0..rows).map(row).collect::<Vec<_>>().join("),(");
    let insert = format!("INSERT INTO {table} ({}) VALUES ({values})", column_list(columns));
    let name = |at: usize| quote(&columns[at].name);
    let key = upsert.iter().map(|at| name(*at)).collect::<Vec<_>>().join(", ");
    let others = (0..columns.len()).filter(|at| !upsert.contains(at));
    match others.map(|at| format!("{0} = excluded.{0}", name(at))).collect::<Vec<_>>().join(", ") {
        _ if upsert.is_empty() => insert,
        updates if updates.is_empty() => format!("{insert} ON CONFLICT ({key}) DO NOTHING"),
        updates => format!("{insert} ON CONFLICT ({key}) DO UPDATE SET {updates}"),
    }
}

/// SQL text from a job file. It holds no template, so no value can become code.
#[derive(Clone, Debug)]
pub(crate) struct Sql(String);

#[derive(Clone, Debug, Default)]
pub(crate) struct Statement {
    pub text: String,
    /// The names of its parameters, in the order of their numbers.
    pub parameters: Vec<String>,
    /// Its words and semicolons, in lower case.
    words: Vec<String>,
}

impl Statement {
    pub fn only_reads(&self) -> bool {
        let changes = |word: &String| matches!(word.as_str(), "insert" | "update" | "delete" | "merge" | "into");
        matches!(self.verb(), "select" | "values" | "with" | "table") && !self.words.iter().any(changes)
    }

    pub fn changes_rows(&self) -> bool {
        matches!(self.verb(), "insert" | "update" | "delete" | "merge" | "replace" | "with") && !self.only_reads()
    }

    fn verb(&self) -> &str {
        self.words.first().map_or("", String::as_str)
    }

    fn controls_transaction(&self) -> bool {
        matches!(self.verb(), "begin" | "start" | "commit" | "end" | "abort" | "rollback")
            && !self.words.iter().any(|word| word == "to")
    }

    /// A trigger's or function's body has semicolons of its own, up to `; END`.
    fn is_inside_body(&self, dialect: Dialect) -> bool {
        let opens = match dialect {
            Dialect::Sqlite => self.words.iter().take(3).any(|word| word == "trigger"),
            Dialect::Postgres => self.words.windows(2).any(|pair| pair == ["begin", "atomic"]),
        };
        self.verb() == "create" && opens && !self.words.ends_with(&[";".into(), "end".into()])
    }
}

impl Sql {
    pub fn statements(&self, dialect: Dialect) -> Result<Vec<Statement>> {
        let (mut all, mut current, mut rest) = (Vec::new(), Statement::default(), self.0.as_str());
        while let Some(first) = rest.chars().next() {
            let (token, after) = rest.split_at(token_length(rest, dialect));
            rest = after;
            let follows_word = current.text.ends_with(is_word);
            match token.strip_prefix(':') {
                Some(name) if name.starts_with(|c: char| c.is_alphabetic() || c == '_') && !follows_word => {
                    let known = current.parameters.iter().position(|known| known == name);
                    current.parameters.extend(known.is_none().then(|| name.to_string()));
                    current.text += &dialect.parameter(known.map_or(current.parameters.len(), |at| at + 1));
                }
                _ if token == ";" && !current.is_inside_body(dialect) => all.push(std::mem::take(&mut current)),
                _ => {
                    current.words.extend((first.is_alphabetic() || first == ';').then(|| token.to_lowercase()));
                    current.text += token;
                }
            }
        }
        all.push(current);
        all.retain(|statement| !statement.words.is_empty());
        match all.iter().find(|statement| statement.controls_transaction()) {
            Some(found) => Err(Error::fatal(format_args!(
                "the step's SQL already runs in one transaction; remove its {}",
                found.verb().to_uppercase()
            ))),
            None if all.is_empty() => Err(Error::fatal("the SQL holds no statement")),
            None => Ok(all),
        }
    }

    pub fn query(&self, dialect: Dialect) -> Result<Statement> {
        match <[Statement; 1]>::try_from(self.statements(dialect)?) {
            Ok([query]) => Ok(query),
            Err(_) => Err(Error::fatal("`query` must be one statement")),
        }
    }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The length of the word, quoted text, comment or sign that starts the text. What isn't closed runs to the end.
fn token_length(text: &str, dialect: Dialect) -> usize {
    let through =
        |from: usize, closer: &str| text[from..].find(closer).map_or(text.len(), |at| from + at + closer.len());
    let word = |from: usize| text[from..].find(|c| !is_word(c)).map_or(text.len(), |at| from + at);
    let postgres = dialect == Dialect::Postgres;
    match text.as_bytes() {
        [b'-', b'-', ..] => through(2, "\n"),
        [b'/', b'*', ..] => through(2, "*/"),
        [b'\'' | b'"', ..] => through(1, &text[..1]),
        [b'`', ..] if !postgres => through(1, "`"),
        [b'[', ..] if !postgres => through(1, "]"),
        [b'e' | b'E', b'\'', ..] if postgres => {
            let mut escaped = false;
            let closes = |byte: u8| {
                let found = byte == b'\'' && !escaped;
                escaped = byte == b'\\' && !escaped;
                found
            };
            text.bytes().skip(2).position(closes).map_or(text.len(), |at| at + 3)
        }
        [b'$', ..] if postgres && text[word(1)..].starts_with('$') => through(word(1) + 1, &text[..=word(1)]),
        [b':', b':', ..] => 2,
        [b':', ..] => word(1),
        _ => word(0).max(text.chars().next().map_or(0, char::len_utf8)),
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(sql: &str, dialect: Dialect) -> Vec<String> {
        Sql(sql.into()).statements(dialect).unwrap().iter().map(|statement| statement.text.trim().to_string()).collect()
    }

    #[test]
    fn only_real_parameters_and_semicolons_count() {
        assert_eq!(
            texts("select :a::int, ':b;', x[1:n], E'\\':c', :a, :d -- :e;\n; do $f$ :g; $f$;", Dialect::Postgres),
            ["select $1::int, ':b;', x[1:n], E'\\':c', $1, $2 -- :e;", "do $f$ :g; $f$"]
        );
        let trigger = "create trigger t after insert on a begin select case when 1 then 2 end; delete from b; end";
        assert_eq!(texts(&format!("{trigger}; select [:x], :y"), Dialect::Sqlite), [trigger, "select [:x], ?1"]);
    }

    #[test]
    fn a_script_cannot_end_its_transaction() {
        let error = Sql("delete from t; commit".into()).statements(Dialect::Sqlite).unwrap_err();
        assert!(error.to_string().contains("COMMIT"));
    }
}
