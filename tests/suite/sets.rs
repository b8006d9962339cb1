//! What each set processor gives, counts and refuses, on small inputs.

use crate::{
    cases::{chunk_job, csv_records, each, edit, litter},
    sandbox::{Execution, Sandbox, assert_mentions},
};

/// JSON Lines from objects written as `{a:1} {a:'x'}`.
fn json_lines(items: &str) -> String {
    let keys = regex::Regex::new(r"(\w+):").unwrap();
    keys.replace_all(items, "\"$1\":").replace('\'', "\"").replace("} {", "}\n{")
}

/// `OTHER` among the processors stands for a reader of `other`.
fn job(input: &str, other: &str, processors: &str) -> Sandbox {
    let process = format!("process: [{processors}]").replace("OTHER", "{jsonl: {path: other}}");
    let sandbox = chunk_job(&["size: 2", "read: {jsonl: {path: in}}", &process, "write: [{jsonl: {path: out}}]"]);
    sandbox.write("in", json_lines(input));
    sandbox.write("other", json_lines(other));
    sandbox
}

#[track_caller]
fn assert_balanced(execution: &Execution) {
    let sum = |names: &[&str]| -> u64 {
        names.iter().map(|name| execution.step("load")["totals"][format!("{name}_count")].as_u64().unwrap()).sum()
    };
    assert_eq!(sum(&["read", "add"]), sum(&["write", "filter", "merge", "process_skip", "write_skip"]));
}

/// `preview` must show the same items as the run writes.
fn assert_gives((input, other, processors, expected): (&str, &str, &str, &str)) {
    let sandbox = job(input, other, processors);
    assert_balanced(&sandbox.run(&[], 0));
    assert_eq!(sandbox.read("out").trim_end(), json_lines(expected));
    assert_eq!(litter(&sandbox), [""; 0]);
    let previewed = sandbox.cli(&["preview", "job.yaml", "load", "--json"], 0).stdout;
    let values = |text: &str| -> Vec<serde_json::Value> {
        let values = serde_json::Deserializer::from_str(text).into_iter().map(Result::unwrap);
        values.flat_map(|value: serde_json::Value| value.as_array().cloned().unwrap_or(vec![value])).collect()
    };
    assert_eq!(values(&previewed), values(&sandbox.read("out")));
}

/// No `skip` lets these pass.
fn assert_fails((input, other, processors, words): (&str, &str, &str, &[&str])) {
    let sandbox = job(input, other, processors);
    edit(&sandbox, "job.yaml", "size: 2", "skip: {limit: unlimited}");
    assert_mentions(sandbox.run(&[], 1).message(), words);
    assert!(!sandbox.exists("out"));
}

#[test]
fn explode() {
    let cases = [
        ("{v:[1,'a',null,[2],{b:1.50}]}", "{explode: {field: v}}", "{v:1} {v:'a'} {v:null} {v:[2]} {v:{b:1.50}}"),
        ("{k:1,v:null} {k:2,v:[]} {k:3,v:''} {k:4,v:'[7]'}", "{explode: {field: v}}", "{k:4,v:7}"),
        ("{v:'a; b;;'}", "{explode: {field: v, separator: ;}}", "{v:'a'} {v:' b'} {v:''} {v:''}"),
        ("{v:[[1,2],[],[3]]}", "{explode: {field: v}}, {explode: {field: v}}", "{v:1} {v:2} {v:3}"),
        ("{v:[3,1,2]}", "{explode: {field: v}}, {filter: v > 1}, {sort: [v]}", "{v:2} {v:3}"),
    ];
    each(cases.map(|(input, processors, expected)| (input, "", processors, expected)), assert_gives);
    each(["5", "'a,b'", "{a:1}", "true"], |value| {
        let sandbox = job(&format!("{{v:[1,2]}} {{v:{value}}}"), "", "{explode: {field: v}}");
        edit(&sandbox, "job.yaml", "size: 2", "skip: {limit: 1, only: [invalid]}");
        sandbox.run(&[], 0).assert_counts("load", "totals", &[("add", 1), ("write", 2), ("process_skip", 1)]);
    });
}

#[test]
fn sort_and_distinct() {
    let numbers = "{k:10,n:1} {k:null,n:2} {k:1.0,n:3} {k:-2.5,n:4} {k:1,n:5} {k:null,n:6}";
    let cases = [
        (numbers, "{sort: [k]}", "4 3 5 1 2 6"),
        (numbers, "{sort: [k DESC]}", "1 3 5 4 2 6"),
        (numbers, "{sort: [k IS NULL desc, n % 2, -n asc]}", "6 2 4 5 3 1"),
        (numbers, "{sort: [source.line desc]}", "6 5 4 3 2 1"),
        ("{k:'é',n:1} {k:'a',n:2} {k:'Z',n:3} {k:'',n:4} {k:'😀',n:5} {k:'ﬁ',n:6}", "{sort: [k]}", "4 3 2 1 6 5"),
        (r"{k:'a\u0000',n:1} {k:'a',n:2} {k:'ab',n:3}", "{sort: [k desc, n]}", "3 1 2"),
        (numbers, "{distinct: {by: [k]}}", "1 2 3 4"),
        (numbers, "{distinct: {by: [k], keep: last}}", "1 4 5 6"),
        ("{k:1,n:1} {k:2,n:1} {k:1.00,n:1}", "{distinct: {}}", "1 1"),
        ("{a:'x',b:'yz',n:1} {a:'xy',b:'z',n:2}", "{distinct: {by: [a, b]}}", "1 2"),
    ];
    each(cases, |(input, processor, order)| {
        let expected: Vec<_> = order.split(' ').map(|n| format!("{{n:{n}}}")).collect();
        assert_gives((input, "", &format!("{processor}, {{select: [n]}}"), &expected.join(" ")));
    });
}

#[test]
fn aggregates() {
    let input = "{k:1.0,v:0.10,t:'b'} {k:null,v:null,t:null} {k:1,v:null,t:'a'} {k:1,v:0.2,t:'b'} {k:1,v:0.1,t:null}";
    let cases = [
        ("count(*)", "4", "1"),
        ("count(v)", "3", "0"),
        ("count(distinct v)", "2", "0"),
        ("count(DISTINCT t) + count(distinct v)", "4", "0"),
        ("sum(v)", "0.40", "null"),
        ("round(avg(v), 3)", "0.133", "null"),
        ("min(t) || max(t)", "'ab'", "null"),
        ("first(v) - last(v)", "0.00", "null"),
        ("string_agg(t, ', ')", "'b, a, b'", "null"),
        ("coalesce(sum(v * 10) + k, -1)", "5.00", "-1"),
    ];
    each(cases, |(aggregate, of_ones, of_null)| {
        let group = format!("{{group: {{by: [k], set: {{v: {aggregate:?}}}}}}}");
        assert_gives((input, "", &group, &format!("{{k:1.0,v:{of_ones}}} {{k:null,v:{of_null}}}")));
    });
    let reused = "{group: {set: {v: sum(v), most: max(v), twice: v * 2}}}";
    assert_gives((input, "", reused, "{v:0.40,most:0.2,twice:0.80}"));
    let huge = "{v:9223372036854775807} {v:9223372036854775807} {v:-1}";
    assert_gives((huge, "", "{group: {set: {v: sum(v)}}}", "{v:18446744073709551613}"));
}

#[test]
fn a_fault_in_an_aggregates_argument_costs_one_item() {
    let sandbox = job("{v:2} {v:0} {v:4}", "", "{group: {set: {n: count(*), sum: sum(4 / v)}}}");
    edit(&sandbox, "job.yaml", "size: 2", "skip: {limit: 1}");
    sandbox.run(&[], 0).assert_counts("load", "totals", &[("merge", 1), ("write", 1), ("process_skip", 1)]);
    assert_eq!(sandbox.read("out"), json_lines("{n:2,sum:3}\n"));
}

fn join(kind: &str) -> String {
    format!("{{join: {{kind: {kind}, read: OTHER, match: {{key: k}}, take: {{b: v}}}}}}")
}

#[test]
fn joins() {
    let input = "{k:2,v:1} {k:null,v:2} {k:1,v:3} {k:2,v:4}";
    let other = "{key:null,v:5} {key:2.0,v:6} {key:0,v:7} {key:2,v:8}";
    let pairs = "{k:2,v:1,b:6} {k:2,v:1,b:8} {k:2,v:4,b:6} {k:2,v:4,b:8}";
    let left = format!("{{k:1,v:3,b:null}} {pairs} {{k:null,v:2,b:null}}");
    let full = format!("{{k:null,v:null,b:7}} {left} {{k:null,v:null,b:5}}");
    each([("inner", pairs), ("left", &left), ("full", &full)], |(kind, expected)| {
        assert_gives((input, other, &join(kind), expected));
    });
}

const CHANGES: &str = "{changes: {since: OTHER, key: [k]}}";

#[test]
fn changes() {
    let (today, yesterday) = (
        "{k:3,v:null} {k:1,v:1.0} {k:null,v:2} {k:4,v:4} {k:5,v:null}",
        "{v:9,k:2,x:0} {v:1,k:1,x:0} {v:3,k:3,x:0} {v:2,k:null,x:0} {v:null,k:5,x:0}",
    );
    let expected = "{k:2,v:9,change:'removed'} {k:3,v:null,change:'changed'} {k:4,v:4,change:'added'}";
    assert_gives((today, yesterday, CHANGES, expected));
    assert_gives(("{k:1}", "{k:2}", &CHANGES.replace("key:", "as: op, key:"), "{k:1,op:'added'} {k:2,op:'removed'}"));
}

#[test]
fn a_side_may_be_empty() {
    let cases = [
        ("", "", "{sort: [k]}, {distinct: {}}, {explode: {field: k}}", ""),
        ("", "", "{group: {by: [k], set: {n: count(*)}}}", ""),
        ("", "", "{group: {set: {n: count(*), v: sum(v)}}}, {sort: [n]}", "{n:0,v:null}"),
        ("{v:1}", "", "{filter: v > 1}, {group: {set: {n: count(v), v: max(v)}}}", "{n:0,v:null}"),
        ("{k:1}", "", &join("inner"), ""),
        ("{k:1}", "", &join("left"), "{k:1,b:null}"),
        ("", "{key:1,v:2}", &join("left"), ""),
        ("", "{key:1,v:2}", &join("full"), "{b:2}"),
        ("{k:1}", "", CHANGES, "{k:1,change:'added'}"),
        ("", "{k:1}", CHANGES, "{k:1,change:'removed'}"),
        ("", "", CHANGES, ""),
    ];
    each(cases, assert_gives);
}

#[test]
fn what_would_make_the_whole_result_wrong_fails_the_step() {
    let (left, skip_first) = (join("left"), format!("{{validate: {{small: k < 2}}}}, {{sort: [k]}}, {CHANGES}"));
    let cases: [(_, _, &str, &[&str]); 11] = [
        ("{k:1} {k:null} {k:'1'}", "", "{sort: [k]}", &["line 3", "`k`", "mixed"]),
        ("{k:true} {k:1}", "", "{distinct: {}}", &["line 2", "mixed"]),
        ("{k:1} {k:'a'}", "", "{group: {set: {most: max(k)}}}", &["line 2", "max(k)"]),
        ("{k:'1'}", "", "{group: {set: {sum: sum(k)}}}", &["text", "types"]),
        ("{k:1}", "", "{group: {set: {next: k + 1}}}", &["`k`", "aggregate"]),
        ("{k:1}", "{key:'1',v:1}", &left, &["other, line 1", "mixed"]),
        ("{k:1}", "{key:1,v:1} {key:}", &left, &["other, line 2", "can't be skipped"]),
        ("{k:1} {k:1.0}", "{k:1}", CHANGES, &["in, line 2", "repeated"]),
        ("{k:1}", "{k:2} {k:2}", CHANGES, &["other, line 2", "repeated"]),
        ("{k:1,v:1}", "{k:1}", CHANGES, &["`since`", "`v`"]),
        ("{k:1} {k:2}", "{k:2}", &skip_first, &["line 2", "removed"]),
    ];
    each(cases, assert_fails);
}

#[test]
fn mistakes_are_refused_at_load() {
    let cases = [
        ("{group: {set: {x: sum(max(v))}}}", "aggregate"),
        ("{set: {x: sum(v)}}", "group"),
        ("{sort: [count(*)]}", "group"),
        ("{group: {}}", "`by`"),
        ("{sort: []}", "sort"),
        ("{distinct: {keep: any}}", "first or last"),
        ("{join: {read: OTHER, match: {k: k}}}", "kind"),
        ("{changes: {since: OTHER, key: []}}", "key"),
        ("{lookup: {read: OTHER, between: {value: k, from: a}}}", "`before`"),
    ];
    each(cases, |(processor, word)| {
        assert_mentions(&job("", "", processor).cli(&["validate", "job.yaml"], 2).stderr, &["job.yaml:", word]);
    });
}

fn dated(end: &str) -> String {
    let between = format!("between: {{value: n, from: a, {end}: z}}");
    format!("{{lookup: {{read: OTHER, match: {{k: k}}, {between}, take: {{n_a: a}}, missing: empty}}}}")
}

#[test]
fn a_lookup_picks_the_range_that_holds_a_value() {
    let ranges = "{k:1,a:20,z:null} {k:1,a:10,z:15} {k:2,a:12,z:13} {k:null,a:0,z:99}";
    let cases = [
        ("to", "k:1,n:9", "null"),
        ("to", "k:1,n:10", "10"),
        ("to", "k:1,n:15.0", "10"),
        ("before", "k:1,n:15", "null"),
        ("before", "k:1,n:14.99", "10"),
        ("to", "k:1,n:15.01", "null"),
        ("before", "k:1,n:99999", "20"),
        ("to", "k:1,n:null", "null"),
        ("to", "k:null,n:12", "null"),
        ("to", "k:2,n:12", "12"),
    ];
    each(cases, |(end, item, found)| {
        assert_gives((&format!("{{{item}}}"), ranges, &dated(end), &format!("{{{item},n_a:{found}}}")));
    });
    let without_match = "{lookup: {read: OTHER, between: {value: n, from: a, before: z}, take: [z], missing: filter}}";
    let touching = "{k:1,a:null,z:5} {k:1,a:5,z:9}";
    assert_gives(("{n:-7} {n:5} {n:9}", touching, without_match, "{n:-7,z:5} {n:5,z:9}"));
    let refusals: [(_, _, &str, &[&str]); 3] = [
        ("{k:1,n:1}", touching, &dated("to"), &["overlap", "line 1", "line 2", "5 to 9"]),
        ("{k:1,n:1}", "{k:1,a:5,z:4}", &dated("to"), &["ends before it begins"]),
        ("{k:1,n:'1'}", ranges, &dated("to"), &["text", "same type"]),
    ];
    each(refusals, assert_fails);
}

#[test]
fn numerals_left_as_text_are_refused_where_numbers_would_find_another_range() {
    let (bands, lookup) = ("{k:1,a:'100',z:'199'} {k:1,a:'200',z:'299'}", &dated("to"));
    let expected = "{k:1,n:'250',n_a:'200'} {k:1,n:'9999',n_a:null} {k:1,n:'20A',n_a:'200'}";
    assert_gives(("{k:1,n:'250'} {k:1,n:'9999'} {k:1,n:'20A'}", bands, lookup, expected));
    assert_gives(("{k:1,n:'1500'}", "{k:1,a:'100',z:'1ZZ'}", lookup, "{k:1,n:'1500',n_a:'100'}"));
    assert_fails(("{k:1,n:'1500'}", bands, lookup, &["'1500' as text", "`types`"]));
    assert_fails(("{k:1,n:'50'}", "{k:1,a:'0',z:'100'}", lookup, &["'50' as text"]));
}

#[test]
fn a_sort_key_without_a_field_gets_a_warning() {
    let said = |keys| job("{n:2} {n:1}", "", &format!("{{sort: {keys}}}")).cli(&["run", "job.yaml"], 0).stderr;
    assert_mentions(&said("[1 desc]"), &["warning", "`1` orders nothing"]);
    assert!(!said("[n, source.line]").contains("warning"));
}

#[test]
fn a_late_skip_is_reported_where_its_item_came_from() {
    let (own, other) = (["b.csv", "3", "x, \"2\""], "{csv: {path: other.csv, types: {n: int}}}");
    let cases = [
        ("{sort: [n desc]}, {set: {k: upper(k)}}, {distinct: {}}".into(), own),
        ("{explode: {field: k, separator: ;}}, {sort: [k]}".into(), own),
        (format!("{{join: {{kind: left, read: {other}, match: {{n: n}}}}}}"), own),
        (format!("{{changes: {{since: {other}, key: [n]}}}}"), own),
        (format!("{{filter: n != 2}}, {{changes: {{since: {other}, key: [n]}}}}"), ["other.csv", "2", "old,2"]),
        ("{group: {by: [k], set: {n: count(*)}}}, {sort: [k]}".into(), ["a.csv", "2", r#"{"k":"x","n":2}"#]),
    ];
    each::<(String, _)>(cases, |(processors, expected)| {
        let sandbox = chunk_job(&[
            "read: {csv: {path: '?.csv', types: {n: int}}}",
            &format!("process: [{processors}, {{validate: {{two: n != 2}}}}]"),
            "write: [{discard: {}}]",
            "skip: {limit: 1, rejects: rejects.csv}",
        ]);
        sandbox.write("a.csv", "k,n\nx,1\n");
        sandbox.write("b.csv", "k,n\ny,3\nx, \"2\"\n");
        sandbox.write("other.csv", "k,n\nold,2\n");
        assert_balanced(&sandbox.run(&[], 0));
        assert_eq!([0, 1, 4].map(|at| csv_records(&sandbox.read("rejects.csv"))[0][at].clone()), expected);
    });
}

#[test]
fn each_item_keeps_its_own_file_line_and_preamble() {
    each(["", "{sort: [n]}, ", "{distinct: {}}, ", "{group: {by: [n]}}, ", "{throttle: 9999}, "], |before| {
        let names = "file: source.file, line: source.line, own: source.preamble, first: steps.load.context.preamble";
        let sandbox = chunk_job(&[
            "read: {csv: {path: 'in/*', types: {n: int}}}",
            &format!("process: [{before}{{set: {{{names}}}}}, {{drop: [first]}}]"),
            "write: [{csv: {path: out.csv, header: false}}]",
        ]);
        sandbox.write("in/a", "North\nn\n1\n\n2\n");
        sandbox.write("in/b", "n\n3\n");
        sandbox.write("in/c", "South\n\nn\n4\n");
        sandbox.run(&[], 0);
        assert_eq!(sandbox.read("out.csv"), "1,in/a,3,North\n2,in/a,5,North\n3,in/b,2,\n4,in/c,4,South\n");
    });
}
