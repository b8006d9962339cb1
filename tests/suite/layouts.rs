//! The `text` writer, and the `xml` writer in both its forms.

use std::fs;

use serde_json::{Value, json};

use crate::{
    cases::{chunk_job, csv_records, each, edit, hidden_files},
    sandbox::{Sandbox, assert_mentions},
};

const SKIP: &str = "skip: {limit: unlimited, rejects: bad.csv}";

/// From the items, as JSON, to the file `out`. YAML reads the writer's options as JSON too.
fn writing(kind: &str, mut options: Value, items: &[Value], keys: &[&str]) -> Sandbox {
    options["path"] = "out".into();
    let write = format!("write: [{}]", json!({kind: options}));
    let sandbox = chunk_job(&[&["size: 2", "read: {jsonl: {path: in.jsonl}}", &write], keys].concat());
    sandbox.write("in.jsonl", items.iter().map(|item| format!("{item}\n")).collect::<String>());
    sandbox
}

fn numbers(count: u64) -> Vec<Value> {
    (1..=count).map(|n| json!({"n": n})).collect()
}

fn rejected_lines(sandbox: &Sandbox) -> Vec<String> {
    csv_records(&sandbox.read("bad.csv")).into_iter().map(|row| row[1].clone()).collect()
}

#[test]
fn groups_nest_and_a_header_has_the_totals_of_what_follows() {
    let sales = [("N", "a", 1), ("N", "a", 2), ("N", "b", 3), ("X", "x\ny", 50), ("S", "b", 4), ("N", "b", 5)];
    let items = sales.map(|(region, shop, n)| json!({"region": region, "shop": shop, "n": n, "note": null}));
    let layout = json!({
        "header": "${{ sum(n) }} in ${{ count(distinct shop) }}\nfrom ${{ n }}\n",
        "groups": [
            {"by": "region", "header": "R${{ group_number() }} ${{ string_agg(shop, '+') }}", "footer": "/${{ shop }}\n\n"},
            {"by": ["shop"], "header": "S${{ group_number() }} ${{ n }}..${{ max(n) }} to #${{ max(item_number()) }}"},
        ],
        "item": "${{ item_number() }}/${{ group_number() }} ${{ shop }}[${{ note }}] line ${{ source.line }}",
        "footer": "to ${{ n }}, ${{ group_number() }} regions, ${{ steps.load.skip_count }} skipped, ${{ file.count }}",
    });
    let sandbox = writing("text", layout, &items, &[SKIP]);
    sandbox.run(&[], 0);
    let expected = "15 in 2\nfrom 1\nR1 a+a+b\nS1 1..2 to #2\n1/1 a[] line 1\n2/1 a[] line 2\nS2 3..3 to #3\n\
                    3/2 b[] line 3\n/b\n\nR2 b\nS3 4..4 to #4\n4/3 b[] line 5\n/b\n\nR3 b\nS4 5..5 to #5\n\
                    5/4 b[] line 6\n/b\n\nto 5, 3 regions, 1 skipped, 5\n";
    assert_eq!((sandbox.read("out"), rejected_lines(&sandbox)), (expected.into(), vec!["4".into()]));
}

#[test]
fn what_text_writes() {
    let ends = json!({"header": "<${{ n }} ${{ count(*) }}", "item": "${{ n }}", "footer": "${{ sum(n) }}>"});
    let cases: &[(Value, u64, &[u8])] = &[
        (ends.clone(), 0, b"< 0\n>\n"),
        (ends, 2, b"<1 2\n1\n2\n3>\n"),
        (json!({"item": "é\r\n${{ n }}", "encoding": "latin1", "line_ending": "crlf"}), 1, b"\xe9\r\n1\r\n"),
        (json!({"item": "${{ n }}", "encoding": "utf-16be"}), 1, b"\xfe\xff\x001\x00\n"),
        (
            json!({"item": "é${{ n }}.\n...", "line_length": 3, "block": {"lines": 3, "fill": "ab"}}),
            1,
            "é1.\n...\naba\n".as_bytes(),
        ),
        (json!({"item": "${{ n }}", "block": {"lines": 2, "fill": "-"}}), 2, b"1\n2\n"),
    ];
    each(cases, |(layout, count, expected)| {
        let sandbox = writing("text", layout.clone(), &numbers(*count), &[]);
        sandbox.run(&[], 0);
        assert_eq!(
            fs::read(sandbox.path("out")).unwrap().escape_ascii().to_string(),
            expected.escape_ascii().to_string()
        );
    });
}

#[test]
fn an_item_that_does_not_fit_its_number_reaches_no_writer() {
    let layout = json!({"item": "${{ zeros(item_number() * n, 1) }}", "footer": "${{ sum(6 / (n - 2)) }}"});
    let items = [1, 2, 5, 4, 7, 3].map(|n| json!({"n": n}));
    let sandbox = writing("text", layout, &items, &[SKIP]);
    edit(
        &sandbox,
        "job.yaml",
        "write: [",
        "write: [{json: {path: all.json}}, {sql: {db: t.db, table: t, create: true}}, ",
    );
    sandbox.run(&[], 0).assert_counts("load", "totals", &[("write", 3), ("write_skip", 3)]);
    assert_eq!(sandbox.read("out"), "1\n8\n9\n3\n");
    assert_eq!(sandbox.read("all.json"), "[\n{\"n\":1},\n{\"n\":4},\n{\"n\":3}\n]\n");
    assert_eq!(sandbox.sqlite("t.db", "SELECT group_concat(n) FROM t"), "1,4,3");
}

#[test]
fn a_bad_header_fails_the_step_and_can_be_mended_without_reading_again() {
    let layout = json!({"line_length": 2, "item": "#${{ n }}", "groups": [{"by": "n", "header": "${{ n * 4 + 90 }}"}]});
    let sandbox = writing("text", layout, &numbers(3), &[SKIP]);
    assert_mentions(sandbox.run(&[], 1).message(), &["`header` of group 3 by n", "'102' has 3 characters"]);
    assert!(!sandbox.exists("out"));
    edit(&sandbox, "job.yaml", "+ 90", "+ 80");
    sandbox.restart(&[], 0).assert_counts("load", "metrics", &[("read", 0)]);
    assert_eq!((sandbox.read("out"), hidden_files(&sandbox)), ("84\n#1\n88\n#2\n92\n#3\n".into(), vec![]));
}

#[test]
fn a_half_done_layout_keeps_its_item_and_the_fields_of_its_totals() {
    each([("#${{ n }}", "+${{ n }}"), ("count(*)", "sum(n)")], |(old, new)| {
        let layout = json!({"item": "#${{ n }}", "footer": "${{ count(*) }}"});
        let sandbox = writing("text", layout, &numbers(4), &["process: [{validate: {early: n < 4}}]"]);
        sandbox.run(&[], 1);
        edit(&sandbox, "job.yaml", old, new);
        assert_mentions(sandbox.restart(&[], 1).message(), &["changed"]);
    });
}

#[test]
fn distinct_values_are_counted_past_their_memory() {
    let mut sandbox = chunk_job(&[
        "read: {range: {from: 1, to: 3000}}",
        "write: [{text: {path: out, header: '${{ count(distinct n % 1100) }}', item: x}}]",
    ]);
    sandbox.env.push(("BATCH_TUI_SHRINK".into(), "1000".into()));
    sandbox.run(&[], 0);
    assert_eq!(sandbox.read("out"), "1100\n".to_string() + &"x\n".repeat(3000));
}

fn awkward_names() -> Vec<Value> {
    let names = [json!("\"A\" & <B>\t'é'\r\n]]"), json!("bell\u{7}"), json!(""), Value::Null];
    names.into_iter().zip(1..).map(|(name, n)| json!({"n": n, "Full Name": name})).collect()
}

const ESCAPED: &str = "&quot;A&quot; &amp; &lt;B&gt;&#9;&apos;é&apos;&#13;&#10;]]";

fn xml_forms() -> [(Value, String); 3] {
    let plain = |empty| {
        let first = format!("  <p><n>1</n><Full_Name>{ESCAPED}</Full_Name></p>");
        let rest = format!("  <p><n>3</n>{empty}</p>\n  <p><n>4</n></p>");
        format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<all>\n{first}\n{rest}\n</all>\n")
    };
    let templates = json!({
        "header": "<a xmlns:x='urn:x' n='${{ count(*) }}'>",
        "item": "<x:p a=\"${{ full_name }}\">\n  <n>${{ n }}</n>\n  <o k='1'><i>${{ full_name }}</i> <e/></o>\n</x:p>",
        "footer": "${{ first(full_name) }}></a>",
        "omit_empty": true,
    });
    let first = format!("<x:p a=\"{ESCAPED}\">\n  <n>1</n>\n  <o k='1'><i>{ESCAPED}</i> </o>\n</x:p>\n");
    let rest = [3, 4].map(|n| format!("<x:p a=\"\">\n  <n>{n}</n>\n</x:p>\n")).concat();
    [
        (json!({"root": "all", "element": "p"}), plain("<Full_Name></Full_Name>")),
        (json!({"root": "all", "element": "p", "omit_empty": true}), plain("")),
        (templates, format!("<a xmlns:x='urn:x' n='3'>\n{first}{rest}{ESCAPED}&gt;</a>\n")),
    ]
}

#[test]
fn xml_escapes_every_value_and_refuses_what_it_cannot_hold() {
    each(xml_forms(), |(options, expected)| {
        let sandbox = writing("xml", options, &awkward_names(), &[SKIP]);
        sandbox.run(&[], 0);
        assert_eq!((sandbox.read("out"), rejected_lines(&sandbox)), (expected, vec!["2".into()]));
    });
}

#[test]
#[ignore = "needs xmllint"]
fn xmllint_accepts_the_xml() {
    let accepts = |sandbox: &Sandbox, file: &str| {
        let output = std::process::Command::new("xmllint").arg("--noout").arg(sandbox.path(file)).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    };
    each(
        xml_forms().into_iter().flat_map(|(options, _)| [(options.clone(), awkward_names()), (options, vec![])]),
        |(options, items)| {
            let sandbox = writing("xml", options, &items, &[SKIP]);
            sandbox.run(&[], 0);
            accepts(&sandbox, "out");
        },
    );
    let examples = Sandbox::new();
    examples.cli(&["init"], 0);
    examples.cli(&["run", "jobs/payments.yaml"], 0);
    accepts(&examples, "out/payments/pain.001.xml");
}

#[test]
fn xml_is_written_in_the_encoding_that_it_declares() {
    let declared = "<?xml version='1.0' encoding='ISO-8859-1'?><a>";
    let options = json!({"header": declared, "item": "<b>${{ t }}</b>", "footer": "</a>"});
    let sandbox = writing("xml", options, &[json!({"t": "é"}), json!({"t": "€"})], &[SKIP]);
    sandbox.run(&[], 0).assert_counts("load", "totals", &[("write_skip", 1)]);
    assert_eq!(fs::read(sandbox.path("out")).unwrap(), [declared.as_bytes(), b"\n<b>\xe9</b>\n</a>\n"].concat());
}

#[test]
fn a_layout_that_cannot_work_is_refused_at_load() {
    let xml = |key: &str, value: Value| {
        let mut options = json!({"header": "<a>", "item": "<b>${{ n }}</b>", "footer": "</a>"});
        options[key] = value;
        ("xml", options)
    };
    let item = |template: &str| xml("item", template.into());
    let cases = [
        (("text", json!({"item": "${{ sum(n) }}"})), "aggregate"),
        (("text", json!({"item": "${{ group_number() }}"})), "`groups`"),
        (("text", json!({"item": "${{ file.count }}"})), "`footer`"),
        (("text", json!({"item": "x", "groups": [{"by": []}]})), "`by` is empty"),
        (("text", json!({"item": "x", "line_length": "${{ item_number() }}"})), "no value here"),
        (("xml", json!({"root": "a"})), "either"),
        (("xml", json!({"root": "a b", "element": "c"})), "can't name an element"),
        (xml("fields", json!(["n"])), "`fields`"),
        (xml("footer", "</c>".into()), "where </a> should"),
        (xml("footer", "</a><a/>".into()), "second root"),
        (xml("footer", "</a>${{ n }}".into()), "outside the root"),
        (xml("header", "".into()), "no element around"),
        (xml("header", " <?xml version='1.0'?><a>".into()), "must come first"),
        (xml("groups", json!([{"by": "n", "header": "<g>"}])), "<g> is not closed"),
        (item("<b>${{ n }}"), "<b> is not closed"),
        (item("</a><a>"), "isn't open"),
        (item("<b c=${{ n }}/>"), "not well-formed"),
        (item("<${{ n }}/>"), "not well-formed"),
        (item("<b c='1' c='2'/>"), "twice"),
        (item("<b>&${{ n }};</b>"), "&amp;"),
        (item("<b>&nbsp;</b>"), "&amp;"),
        (item("<b>&#1;</b>"), "&amp;"),
        (item("<x:b/>"), "prefix `x`"),
        (item("<!-- ${{ n }} -->"), "can't be escaped"),
        (item("<![CDATA[${{ n }}]]>"), "can't be escaped"),
    ];
    each(cases, |((kind, options), fault)| {
        let refusal = writing(kind, options, &[], &[]).cli(&["validate", "job.yaml"], 2).stderr;
        assert_mentions(&refusal, &["job.yaml:", fault]);
    });
}
