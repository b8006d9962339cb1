//! Values of every type come back from each format and database as they went, or are refused.
//! A new format or database joins with a line in [`PLACES`].

use std::collections::BTreeMap;

use chrono::{DateTime, NaiveDate, SecondsFormat};
use proptest::{
    collection::vec,
    prelude::*,
    strategy::ValueTree,
    test_runner::{Config, RngSeed, TestRunner},
};
use rust_decimal::Decimal;
use serde_json::{json, value::RawValue};

use crate::{
    cases::{csv_records, each},
    mysql_server::on_each_server,
    postgres_server::Server,
    sandbox::Sandbox,
};

/// In the options, `NAME` is a name for the data, `TYPES` the readers' `types`, `URL` PostgreSQL's, and `MY_DB` MySQL's.
struct Place {
    name: &'static str,
    writer: &'static str,
    reader: &'static str,
    /// What the manual says that the place makes of a text.
    text: fn(Option<&str>) -> Option<&str>,
    /// The easy values that the manual says it refuses, if the zone isn't UTC.
    refused_in_a_zone: &'static [&'static str],
}

const fn place(name: &'static str, writer: &'static str, reader: &'static str) -> Place {
    Place { name, writer, reader, text: |text| text, refused_in_a_zone: &[] }
}

#[rustfmt::skip]
static PLACES: &[Place] = &[
    Place { text: |text| text.or(Some("")), ..place("csv", "csv: {path: NAME.csv}", "csv: {path: NAME.csv, types: TYPES}") },
    Place { text: |text| text.map(str::trim).or(Some("")), ..place("fixed_width", "fixed_width: {path: NAME.txt, widths: {id: 4, v: 400}}", "fixed_width: {path: NAME.txt, columns: {id: 1-4, v: 5-404}, types: TYPES}") },
    place("jsonl", "jsonl: {path: NAME.jsonl}", "jsonl: {path: NAME.jsonl, types: TYPES}"),
    place("json", "json: {path: NAME.json}", "json: {path: NAME.json, types: TYPES}"),
    Place { text: |text| text.map(|text| text.trim_matches([' ', '\t', '\r', '\n'])), ..place("xml", "xml: {path: NAME.xml, root: all, element: one}", "xml: {path: NAME.xml, items: one, columns: {id: id, v: v}, types: TYPES}") },
    place("xlsx", "xlsx: {path: NAME.xlsx}", "xlsx: {path: NAME.xlsx, types: TYPES}"),
    #[cfg(feature = "parquet")]
    place("parquet", "parquet: {path: NAME.parquet}", "parquet: {path: NAME.parquet}"),
    place("sqlite", "sql: {db: data.db, table: NAME, create: true}", "sql: {db: data.db, query: SELECT * FROM NAME, key: id}"),
    place("postgres", "sql: {db: URL, table: NAME, create: true}", "sql: {db: URL, query: SELECT * FROM NAME, key: id}"),
    Place { refused_in_a_zone: &["9999-12-31T", "2026-10-25T"], ..place("mysql", "sql: {db: MY_DB, table: NAME, create: true}", "sql: {db: MY_DB, query: SELECT * FROM NAME, key: id}") },
];

/// East and west, with summer time, half hours, and offsets of odd seconds in 1900.
const ZONES: [&str; 4] = ["UTC", "Europe/Paris", "America/St_Johns", "Pacific/Kiritimati"];
const GENERATED: usize = 25;

/// The values are JSON. A place may refuse those that are `hard`, and no others.
struct Kind {
    name: &'static str,
    /// The entry for `v` in `types`.
    declared: &'static str,
    easy: Vec<String>,
    hard: Vec<String>,
}

fn kinds() -> Vec<Kind> {
    let runner = &mut TestRunner::new(Config { rng_seed: RngSeed::Fixed(352), ..Config::default() });
    let mut kind = |name, declared, easy: &str, hard: &str, generated: BoxedStrategy<String>| {
        let words = |list: &str| list.split_whitespace().map(String::from).collect::<Vec<_>>();
        let generated = vec(generated, GENERATED).new_tree(runner).unwrap().current();
        Kind { name, declared, easy: words(easy), hard: [words(hard), generated].concat() }
    };
    let quoted = |text: String| json!(text).to_string();
    let huge = quoted("é".repeat(40_000));
    let day = (1..=3_652_059).prop_map(|day| NaiveDate::from_num_days_from_ce_opt(day).unwrap().to_string());
    let micros = prop_oneof![-62_135_596_800_000_000..253_402_300_800_000_000_i64, 0..2_000_000_000_000_000_i64];
    let instant = (micros, prop::sample::select(vec![1, 1000, 1_000_000])).prop_map(|(micros, unit)| {
        DateTime::from_timestamp_micros(micros / unit * unit).unwrap().to_rfc3339_opts(SecondsFormat::AutoSi, true)
    });
    let decimal = (any::<i64>(), 0..19_u32, 0..=28_u32)
        .prop_map(|(digits, cut, scale)| Decimal::new(digits / 10_i64.pow(cut), scale));
    let float = (prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL).prop_map(|number| format!("{number:e}"));
    let bytes = vec(any::<u8>(), 0..9)
        .prop_map(|bytes| bytes.iter().fold("\\x".into(), |hex: String, byte| hex + &format!("{byte:02x}")));
    vec![
        kind(
            "text",
            "v: text",
            r#"null "" "007" "1e5" "1.10" "true" "NULL" "\\N" "=1+1" "a,b;\"c\"'" "\u0020a\u0020" "2026-03-01" "é€😀" "_x0041_""#,
            &format!(r#""a\nb" "a\r\nb" "\r" "\t" "\u0000" "\u0001" "\ufeff" "\\." "\u00a0" "\u2028" "\uffff" {huge}"#),
            r#"[ -~\n\té😀]{0,12}"#.prop_map(quoted).boxed(),
        ),
        kind("bytes", "v: text", r#""\\x" "\\x00ff""#, "", bytes.prop_map(quoted).boxed()),
        kind(
            "int",
            "v: int",
            "null 0 -1 9007199254740993 9223372036854775807 -9223372036854775808",
            "",
            any::<i64>().prop_map(|n| n.to_string()).boxed(),
        ),
        kind(
            "decimal",
            "v: decimal",
            "null 0.00 1.10 -0.001 1.000 1234567890123.45 1234567890123450000.0 100000000000000000000000",
            "79228162514264337593543950335 0.0000000000000000000000000001 1234567890.123456789",
            decimal.prop_map(|number| number.to_string()).boxed(),
        ),
        kind(
            "float",
            "v: float",
            "null 0 0.1 0.30000000000000004 1e21 -1.5e-9",
            "1.7976931348623157e308 5e-324",
            float.boxed(),
        ),
        kind("bool", "v: bool", "null true false", "", any::<bool>().prop_map(|truth| truth.to_string()).boxed()),
        kind(
            "date",
            "v: date",
            r#"null "0001-01-01" "1900-01-01" "1900-02-28" "1900-03-01" "2024-02-29" "9999-12-31""#,
            "",
            day.prop_map(quoted).boxed(),
        ),
        kind(
            "timestamp",
            "v: timestamp",
            r#"null "1900-01-01T00:00:00Z" "9999-12-31T23:59:59.999999Z" "1969-12-31T23:59:59.500Z" "2026-03-01T00:00:00Z"
               "2026-02-28T23:00:00Z" "2026-10-25T00:30:00Z" "2026-10-25T01:30:00Z" "2026-03-01T10:00:00.000001Z""#,
            r#""0001-01-01T00:00:00Z""#,
            instant.prop_map(quoted).boxed(),
        ),
        kind(
            "json",
            "",
            r#"null [] {"a":[1.10,null,"\\\""]} ["é"]"#,
            "",
            vec(any::<i64>(), 0..3).prop_map(|list| json!(list).to_string()).boxed(),
        ),
    ]
}

impl Kind {
    fn values(&self) -> impl Iterator<Item = &String> {
        self.easy.iter().chain(&self.hard)
    }

    /// One spelling for all JSON that stands for the same value. A place may keep nested JSON as its text.
    fn meaning(&self, json: &str) -> Option<String> {
        let text: Option<String> = serde_json::from_str(json).unwrap_or_else(|_| Some(json.into()));
        match self.name {
            "json" => text.filter(|text| !text.is_empty()),
            "decimal" => text.map(|text| Decimal::from_str_exact(&text).unwrap().normalize().to_string()),
            "float" => text.map(|text| format!("{:e}", text.parse::<f64>().unwrap())),
            _ => text,
        }
    }

    fn expected(&self, sent: &str, route: &[&Place]) -> Option<String> {
        let meaning = self.meaning(sent);
        match self.name {
            "text" => route.iter().fold(meaning.as_deref(), |text, place| (place.text)(text)).map(String::from),
            _ => meaning,
        }
    }

    /// Steps that take the values through each place of the route in turn, and end in `NAME.out`.
    fn steps(&self, name: &str, route: &[&Place]) -> String {
        let readers =
            ["jsonl: {path: NAME.in, types: TYPES}"].into_iter().chain(route.iter().map(|place| place.reader));
        let writers = route.iter().map(|place| place.writer).chain(["jsonl: {path: NAME.out}"]);
        let step = |(hop, (reader, writer)): (usize, (&str, &str))| {
            let written = if hop == route.len() { name.to_string() } else { format!("{name}_{}", hop + 1) };
            let read = if hop == 0 { name.to_string() } else { format!("{name}_{hop}") };
            let (reader, writer) = (reader.replace("NAME", &read), writer.replace("NAME", &written));
            let skip = format!("{{limit: unlimited, only: [invalid, constraint], rejects: {name}_{hop}.rejects}}");
            format!("  - {{id: {name}_{hop}, chunk: {{read: {{{reader}}}, write: [{{{writer}}}], skip: {skip}}}}}\n")
        };
        let steps: String = readers.zip(writers).enumerate().map(step).collect();
        steps.replace("TYPES", &format!("{{id: int, {}}}", self.declared))
    }

    fn faults(&self, sandbox: &Sandbox, name: &str, route: &[&Place], is_utc: bool) -> Vec<String> {
        let output = sandbox.read(&format!("{name}.out"));
        let item = |line| serde_json::from_str::<BTreeMap<&str, &RawValue>>(line).unwrap();
        let back: BTreeMap<usize, &str> = output
            .split_terminator('\n')
            .map(item)
            .map(|item| (item["id"].get().parse().unwrap(), item["v"].get()))
            .collect();
        let rejects = (0..route.len())
            .filter_map(|hop| std::fs::read_to_string(sandbox.path(&format!("{name}_{hop}.rejects"))).ok());
        let refusals: Vec<Vec<String>> = rejects.flat_map(|rejects| csv_records(&rejects)).collect();
        let mut faults: Vec<String> = Vec::new();
        let may_refuse = |sent: &str| {
            !is_utc && route.iter().flat_map(|place| place.refused_in_a_zone).any(|time| sent.contains(time))
        };
        for (id, sent) in self.values().enumerate() {
            match back.get(&id) {
                Some(found) if self.meaning(found) == self.expected(sent, route) => {}
                Some(found) => faults.push(format!("{} {sent:.60} came back as {found:.60}", self.name)),
                None if id < self.easy.len() && !may_refuse(sent) => {
                    faults.push(format!("{} {sent:.60} is missing", self.name))
                }
                None => {}
            }
        }
        if back.len() + refusals.len() != self.values().count() {
            faults.push(format!("{}: {} came back and {} were refused", self.name, back.len(), refusals.len()));
        }
        let unclear = refusals.iter().map(|refusal| &refusal[3]).filter(|error| !error.contains('`'));
        faults.extend(unclear.map(|error| format!("{}: `{error}` names no field or table", self.name)));
        faults
    }
}

fn check(routes: Vec<Vec<&Place>>, postgres: &str, mysql: &str) {
    let kinds = kinds();
    let names = |route: &[&Place]| route.iter().map(|place| place.name).collect::<Vec<_>>().join("_");
    let cases = routes.iter().flat_map(|route| (0..ZONES.len()).map(|zone| (names(route), zone)));
    each(cases, |(route_name, zone)| {
        let (route, sandbox) = (routes.iter().find(|route| names(route) == route_name).unwrap(), Sandbox::new());
        // Only days and times can depend on the zone.
        let kinds = || kinds.iter().filter(|kind| zone == 0 || matches!(kind.name, "date" | "timestamp"));
        let name = |kind: &Kind| format!("{}_{route_name}_{zone}", kind.name);
        for kind in kinds() {
            let items = kind.values().enumerate().map(|(id, value)| format!("{{\"id\":{id},\"v\":{value}}}\n"));
            sandbox.write(&format!("{}.in", name(kind)), items.collect::<String>());
        }
        let steps: String = kinds().map(|kind| kind.steps(&name(kind), route)).collect();
        let steps = steps.replace("URL", &format!("'{postgres}'")).replace("MY_DB", &format!("'{mysql}'"));
        sandbox.job(&format!("timezone: {}\nsteps:\n{steps}", ZONES[zone]));
        sandbox.cli(&["run", "job.yaml"], 0);
        let faults: Vec<String> =
            kinds().flat_map(|kind| kind.faults(&sandbox, &name(kind), route, zone == 0)).collect();
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    });
}

/// Each place alone, and each database followed by each database: those routes that are this server's to test.
fn routes(server: Option<&str>) -> Vec<Vec<&'static Place>> {
    let databases = || PLACES.iter().filter(|place| place.writer.starts_with("sql:"));
    let pairs = databases().flat_map(|from| databases().map(move |to| vec![from, to]));
    let all = PLACES.iter().map(|place| vec![place]).chain(pairs);
    let server_of = |route: &[&Place]| {
        ["postgres", "mysql"].into_iter().rfind(|name| route.iter().any(|place| place.name == *name))
    };
    all.filter(|route| server_of(route) == server).collect()
}

#[test]
fn values_come_back_from_files_and_sqlite() {
    check(routes(None), "", "");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn values_come_back_from_postgres() {
    check(routes(Some("postgres")), &Server::start().url(), "");
}

#[test]
#[ignore = "needs MariaDB, MySQL and PostgreSQL"]
fn values_come_back_from_mysql() {
    on_each_server(|server| check(routes(Some("mysql")), &Server::start().url(), &server.url()));
}
