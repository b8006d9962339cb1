use chrono::{DateTime, Utc};
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::domain::{ErrorKind, Zone};

struct Fixed;

impl Scope for Fixed {
    fn value(&self, name: &Name) -> Result<Value<'static>> {
        match name {
            Name::Param(_) => Ok(Value::Int(7)),
            Name::Context(_) => Ok(Value::Null),
            Name::Bare(name) if name == "user" => Ok("ada".into()),
            other => Err(other.unavailable()),
        }
    }

    fn zone(&self) -> Zone {
        Zone::named("Asia/Tokyo").unwrap()
    }

    fn launched_at(&self) -> DateTime<Utc> {
        "2026-12-24T20:00:00Z".parse().unwrap()
    }
}

fn evaluate(source: &str) -> Result<Value<'static>> {
    source.parse::<Expression>().unwrap().evaluate(&Fixed)
}

#[test]
fn expressions_give_what_sql_gives() {
    for (source, expected) in [
        ("3 * 1.10", "3.30"),
        ("0 * 1.10", "0.00"),
        ("0.00 + 5", "5.00"),
        ("10 / 4 - -1", "3.5"),
        ("10.00 / 2", "5"),
        ("10 / 3", "3.333333333333333333333333333"),
        ("round(1 / 3 * 119.25, 2)", "39.75"),
        ("-7 % 3", "-1"),
        ("2 + 3 * 4 || 'x'", "'14x'"),
        ("NOT 1 = 2 AND NULL IS NULL", "true"),
        ("NULL AND false", "false"),
        ("NULL AND true", "NULL"),
        ("3 NOT IN (1, NULL)", "NULL"),
        ("3 NOT BETWEEN 1 AND 2 AND true", "true"),
        ("NULL IS NOT TRUE", "true"),
        ("NULL IS DISTINCT FROM 1", "true"),
        ("'50%' LIKE '%\\%'", "true"),
        ("'a.c' LIKE 'a_c' AND 'abc' NOT LIKE 'a.c'", "true"),
        ("CASE params.x WHEN 1 THEN 1 / 0 WHEN 7 THEN 'seven' END", "'seven'"),
        ("CAST('03/04/2026' AS date(%d/%m/%Y))", "2026-04-03"),
        ("CAST(2.000 AS int) + '5'::int", "7"),
        ("CAST(2.345 AS decimal(2))", "2.35"),
        ("round(1250, -2)", "1300"),
        ("round(CAST(2.675 AS float), 2)", "2.68"),
        ("greatest(1, NULL, 2.5)", "2.5"),
        ("coalesce(context.unset, upper(user))", "'ADA'"),
        ("substr('abcdef', 0, 3) || split_part('a;b', ';', -1) || rpad('xyz', 2)", "'abbxy'"),
        ("regexp_replace('ab', '(a)(b)', '\\2$\\1')", "'b$a'"),
        ("regexp_extract('INV-042', '-([0-9]+)')", "'042'"),
        ("json_get('{\"a\": {\"b\": [1, 2.50]}}', 'a.b.1')", "2.50"),
        ("json_get('{\"$\": {\"a[0]\": 1}}', '$.a[0]')", "1"),
        ("json_get('{\"b\": 1}', '$.a[0]')", "NULL"),
        ("regexp_extract('ab', '(x)?b', 1)", "NULL"),
        ("current_date", "2026-12-25"),
        ("to_char(current_timestamp, '%H:%M')", "'05:00'"),
        ("TIMESTAMP '2026-12-25 09:00' > DATE '2026-12-25'", "true"),
        ("fixed('Öl', 4) || fixed(1.50, 6) || fixed(NULL, 2) || fixed('7', 2)", "'Öl    1.50  7 '"),
        ("zeros(-1250.00, 7) || zeros(0, 1) || zeros(CAST(-0.0 AS float) * -1, 2)", "'-001250000'"),
        ("zeros(79228162514264337593543950335, 30)", "'079228162514264337593543950335'"),
        ("format_number(-999999.995, 2, '.', ',')", "'-1,000,000.00'"),
        ("format_number(-123456, 1, ',', ' ')", "'-123 456,0'"),
        ("format_number(-0.004, 2)", "'0.00'"),
        ("format_number(CAST(2.675 AS float), 2) || format_number(CAST(2.5 AS float), 3)", "'2.682.500'"),
        ("format_number(1250.5, -2) || format_number(1234.5, 0)", "'13001235'"),
        ("format_number(12.5, 2, '')", "'1250'"),
        ("format_number(NULL, 2)", "NULL"),
        ("weekday(DATE '2026-03-01') || weekday(current_timestamp)", "'75'"),
        ("last_day(DATE '2024-02-03') || last_day(DATE '9999-12-01')", "'2024-02-299999-12-31'"),
        ("to_char(current_timestamp, '%d %H:%M %Z', 'America/New_York')", "'24 15:00 EST'"),
        ("substr(sha256('abc'), 1, 8)", "'ba7816bf'"),
    ] {
        assert_eq!(evaluate(source).map(|value| value.literal()).as_deref(), Ok(expected), "{source}");
    }
}

#[test]
fn a_fault_of_values_is_skippable_and_one_of_types_is_not() {
    for source in [
        "1 / 0",
        "9223372036854775807 + 1",
        "CAST(1.5 AS int)",
        "CAST('x' AS date)",
        "DATE '9999-12-31' + 1",
        "79228162514264337593543950.33 * 1000.5",
        "7922816251426433759354395033.5 + 0.01",
        "lpad('', 99999999999)",
        "fixed('abcd', 3)",
        "fixed('', 99999999999)",
        "zeros(0.5, 5)",
        "zeros(NULL, 5)",
        "zeros(-100, 3)",
        "to_char(TIMESTAMP '9999-12-31 23:59:59 +00:00', '%F')",
        "to_char(current_timestamp, '%H', 'Mars/Olympus')",
    ] {
        assert_eq!(evaluate(source).unwrap_err().kind(), ErrorKind::Invalid, "{source}");
    }
    for source in [
        "'5' > 4",
        "'5' + 1",
        "upper(1)",
        "1 AND true",
        "to_char(current_date, '%Q')",
        "zeros('1', 2)",
        "format_number(1, 2, '.', '.')",
    ] {
        assert_eq!(evaluate(source).unwrap_err().kind(), ErrorKind::Fatal, "{source}");
    }
}

#[test]
fn mistakes_are_named() {
    let deep = "(".repeat(10_000);
    let long = "1 + ".repeat(10_000) + "1";
    for (source, word) in [
        ("1 = 1 oops", "`oops`"),
        ("a == 1", "write `=`"),
        ("uper(a)", "`upper`"),
        ("substr(a)", "2 or 3"),
        ("LEFT(a, 1)", "use substr(text, 1, n)"),
        ("steps.a-b.status", "quote"),
        ("steps.a.red_count", "`read_count`"),
        ("'open", "not closed"),
        ("DATE '2026-13-01'", "not a date"),
        (&deep, "more than"),
        (&long, "more than"),
    ] {
        let fault = source.parse::<Expression>().unwrap_err();
        assert!(fault.contains(word), "{fault}");
    }
}

#[test]
fn an_argument_in_another_dialect_fails_and_gives_no_value() {
    for (source, advice) in [
        ("to_char(current_date, 'YYYY-MM-DD')", "%d.%m.%Y"),
        ("to_date('2026-03-01', 'YYYY-MM-DD')", "%d.%m.%Y"),
        ("to_timestamp('2026-03-01', 'YYYY-MM-DD')", "%d.%m.%Y"),
        ("to_char(current_date, '%d %z')", "a date has no time zone"),
        ("json_get('{\"a\": [5]}', '$.a')", "write 'a'"),
        ("json_get('{\"a\": [{\"b\": 5}]}', 'a[0].b')", "write 'a.0.b'"),
        ("json_get('[5]', '$[0]')", "write '0'"),
        ("current_timestamp - 1", "::date"),
    ] {
        let error = evaluate(source).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Fatal, "{source}");
        assert!((error.hints().concat() + error.message()).contains(advice), "{source}: {error}");
    }
}

#[test]
fn templates_render_once_and_refuse_null() {
    let render = |source: &str| source.parse::<Template>().unwrap().render(&Fixed);
    assert_eq!(render("a-${{ params.x + 1 }}-${{ '${{ x }}' }}").unwrap(), "a-8-${{ x }}");
    assert!(render("${{ context.unset }}").unwrap_err().to_string().contains("null"));
}

#[test]
fn an_explanation_shows_the_values() {
    assert_eq!(
        "params.x > 0 AND user = 'x'".parse::<Expression>().unwrap().explain(&Fixed),
        "params.x (7) > 0 AND user ('ada') = 'x'"
    );
}

fn any_expression() -> impl Strategy<Value = String> {
    let words = |list: &'static str| prop::sample::select(list.split(';').collect::<Vec<_>>());
    let atoms = words(
        "0;-1;2;28;9223372036854775807;(-9223372036854775807 - 1);0.0000000000000000000000000001;\
         79228162514264337593543950335;1.5;CAST('1e308' AS float);NULL;true;'';'東%_';'%Y%s%z';'(';'[1]';\
         DATE '0001-01-01';DATE '9999-12-31';current_timestamp",
    );
    atoms.prop_map(String::from).prop_recursive(3, 16, 3, move |inner| {
        let functions = words(
            "upper;trim;length;substr;replace;split_part;lpad;regexp_like;regexp_replace;regexp_extract;coalesce;nullif;\
             least;abs;round;floor;ceil;year;add_months;to_date;to_timestamp;to_char;json_get;-;fixed;zeros;format_number;\
             weekday;last_day",
        );
        prop_oneof![
            (inner.clone(), words("+;-;*;/;%;||;=;<;AND;LIKE"), inner.clone()).prop_map(|(a, op, b)| format!("({a} {op} {b})")),
            (functions, prop::collection::vec(inner.clone(), 1..4)).prop_map(|(name, args)| format!("{name}({})", args.join(", "))),
            (inner, words("int;decimal(28);float;bool;date;timestamp;text")).prop_map(|(a, to)| format!("CAST({a} AS {to})")),
        ]
    })
}

/// An item whose fields are called `a`, `b` and `c`.
struct Three(Vec<Value<'static>>);

impl FieldNames for Three {
    fn locate(&self, name: &str) -> Option<Result<(usize, Option<crate::domain::Type>)>> {
        "abc".find(name).map(|slot| Ok((slot, None)))
    }
}

impl Slots for Three {
    fn slot(&self, at: usize) -> Value<'_> {
        self.0[at].borrowed()
    }

    fn source(&self, _: SourceProperty) -> Value<'_> {
        Value::Null
    }
}

fn any_three() -> impl Strategy<Value = Vec<Value<'static>>> {
    let digits =
        || prop_oneof![3 => -3i64..4, 1 => -4_000_000_000i64..4_000_000_000, 1 => any::<i64>(), 1 => Just(i64::MIN)];
    let decimal = (digits(), prop_oneof![0..3u32, 0..=28u32])
        .prop_map(|(digits, scale)| rust_decimal::Decimal::new(digits, scale));
    let text = "[aAbßé]{0,2}".prop_map(Value::from);
    prop::collection::vec(
        prop_oneof![3 => digits().prop_map(Value::Int), 3 => decimal.prop_map(Value::Decimal), 3 => text, 1 => Just(Value::Null)],
        3,
    )
}

const WITH_SHORTCUTS: [&str; 12] = [
    "a + b",
    "a - b",
    "a * b",
    "a * b - c * 1.50",
    "upper(a)",
    "lower(a)",
    "a",
    "a = b",
    "a != 'a'",
    "a < b",
    "a + b >= c OR b > 0",
    "a <= b AND b = c",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_shortcut_gives_what_the_general_evaluation_does(item in any_three(), source in prop::sample::select(&WITH_SHORTCUTS[..])) {
        let item = Three(item);
        let compiled = source.parse::<Expression>().unwrap().compile(&Fixed, &item).unwrap();
        let spelt = |value: Value| (value.kind(), value.to_string());
        let general = compiled.evaluate(&item).ok().map(spelt);
        let number = compiled.short_number(&item).map(|number| spelt(number.value()));
        let text = match compiled.shortcut() {
            Some(Shortcut::Recase(slot, change)) => item.0[slot].as_str().filter(|text| text.is_ascii()).map(|text| {
                let mut text = text.to_string();
                change(&mut text);
                spelt(text.into())
            }),
            _ => None,
        };
        for shortcut in number.into_iter().chain(text) {
            prop_assert_eq!(Some(shortcut), general.clone());
        }
        if source.contains(['=', '<']) {
            prop_assert_eq!(compiled.holds(&item).ok(), general.map(|(_, text)| text == "true"));
        }
    }

    #[test]
    fn no_expression_panics(source in prop_oneof![4 => any_expression(), 1 => "[a-c0-9 .,()'\"東*|<=:-]{0,12}"]) {
        if let Ok(expression) = source.parse::<Expression>() {
            let compiled = expression.compile(&Fixed, &NoFields);
            if let Ok(compiled) = compiled && let Ok(value) = compiled.evaluate(&NoFields) && let (Some(found), Some(predicted)) = (value.kind(), compiled.kind()) {
                prop_assert_eq!(found.widen(predicted), predicted);
            }
        }
    }
}
