//! `new`: a file gives a job that runs as it stands, and loads the file's values unchanged.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_mentions};

/// Drafts a job, runs it, and gives its text.
fn draft_and_run(sandbox: &Sandbox, arguments: &[&str]) -> String {
    let job = sandbox.cli(&[&["new"], arguments].concat(), 0).stdout;
    sandbox.write("job.yaml", &job);
    sandbox.run(&[], 0);
    job
}

/// The job, and the lines of JSON that it writes.
fn loaded(name: &str, content: impl AsRef<[u8]>) -> (String, String) {
    let sandbox = Sandbox::new();
    sandbox.write(name, content);
    (draft_and_run(&sandbox, &[name, "--into", "out.jsonl"]), sandbox.read("out.jsonl"))
}

#[test]
fn titles_delimiters_and_headers_are_found() {
    let clean = "{\"id\":1,\"name\":\"a\",\"price\":2.50}\n{\"id\":2,\"name\":\"b\",\"price\":1000.25}\n";
    for content in [
        "id,name,price\n1,a,2.50\n2,b,1000.25\n",
        "\u{feff}sep=;\r\nid;name;price\r\n1;a;2,50\r\n2;b;1.000,25\r\n",
        "Prices, March\n\nid\tname\tprice\n1\ta\t2.50\n\n2\tb\t1,000.25",
        "Prices,March,\n,,\nid,name,price\n1,a,2.50\n2,b,\"1,000.25\"\n",
        "Prices\nof\nthe\nmonth\nid|name|price\n1|a|2,50\n2|b|1 000,25\n",
        "id,name,price\n1,a,2.50,\n2,b,1000.25,\n",
    ] {
        assert_eq!(loaded("in.csv", content).1, clean, "{content}");
    }
}

#[test]
fn no_row_is_taken_for_a_title_or_a_header() {
    for (content, first, count) in [
        ("a,0,0\nb,1,2\n", json!({"column_1": "a", "column_2": 0, "column_3": 0}), 2),
        ("a,7.5,1974\nb,1.5,1980\n", json!({"column_1": "a", "column_2": 7.5, "column_3": 1974}), 2),
        ("7,,,\n8,b,c,d\n", json!({"column_1": 7, "column_2": "", "column_3": "", "column_4": ""}), 2),
        ("land,2024,2025\na,5,6\n", json!({"land": "a", "2024": 5, "2025": 6}), 1),
        (",x,y\n0,a,b\n1,c,d\n", json!({"column_1": 0, "x": "a", "y": "b"}), 2),
        ("n,n,N 2\nx,y,z\n", json!({"n": "x", "n_3": "y", "N 2": "z"}), 1),
        ("amount\n1,5\n2,25\n", json!({"amount": 1.5}), 2),
    ] {
        let (job, lines) = loaded("in.csv", content);
        let found: Value = serde_json::from_str(lines.lines().next().unwrap()).unwrap();
        assert_eq!((found, lines.lines().count()), (first, count), "{job}");
    }
}

#[test]
fn what_has_two_readings_stays_text() {
    for (one, other, written, remark) in [
        ("01067", "80331", "\"01067\"", "leading zeros"),
        ("123456789012345678901", "1", "\"123456789012345678901\"", "too long"),
        ("1.234", "5.678", "\"1.234\"", "two readings"),
        ("1,234", "5", "\"1,234\"", "two readings"),
        ("03/04/2026", "05/06/2026", "\"03/04/2026\"", "date(%d/%m/%Y) or date(%m/%d/%Y)"),
        ("+4930123", "+4940123", "\"+4930123\"", ""),
        ("192.168.100.200", "192.168.100.201", "\"192.168.100.200\"", ""),
        ("030 123 456", "140 123 456", "\"030 123 456\"", ""),
        ("1E5", "2E3", "\"1E5\"", ""),
        ("2026-03-01T00:00:00.1234567Z", "", "\"2026-03-01T00:00:00.1234567Z\"", ""),
        ("1.234", "5.5", "1.234", ""),
        ("1.234", "5,5", "1234", ""),
        ("03/04/2026", "12/25/2026", "\"2026-03-04\"", ""),
        ("03/04/2026 10:00", "25/12/2026 00:00", "\"2026-04-03T10:00:00Z\"", ""),
        ("TRUE", "false", "true", ""),
    ] {
        let (job, lines) = loaded("in.csv", format!("k;v\nx;{one}\ny;{other}\n"));
        assert_eq!(lines.lines().next().unwrap(), format!("{{\"k\":\"x\",\"v\":{written}}}"), "{job}");
        assert_mentions(&job, &[remark]);
    }
}

#[test]
fn a_stray_word_among_numbers_or_dates_is_pointed_out() {
    let (job, _) = loaded("in.csv", "id,day,name\n1,2026-03-01,a\n2,n/a,7\nTotal,2026-03-02,c\n");
    assert_mentions(&job, &["id stays text: 'Total'", "day stays text: 'n/a'"]);
    assert!(!job.contains("name stays text"), "{job}");
}

#[test]
fn any_name_stays_itself() {
    let names = [
        "a: b",
        "#",
        "*x",
        "null",
        "~",
        "it's",
        "say \"hi\"",
        "two\nlines",
        "${{ x }}",
        "<<",
        "- y",
        "\u{85}z\u{2028}z\\",
    ];
    let header: Vec<String> = names.iter().map(|name| format!("\"{}\"", name.replace('"', "\"\""))).collect();
    let content = format!("{}\n{}\n", header.join(","), ["7"; 12].join(","));
    let item: Value = serde_json::from_str(&loaded("2026 ${{ my }} [orders].csv", content).1).unwrap();
    assert_eq!(item, names.iter().map(|name| (name.trim(), 7)).collect::<Value>());
}

#[test]
fn every_format_is_read_and_written() {
    let sandbox = Sandbox::new();
    let items = "{\"id\":1,\"zip\":\"007\",\"day\":\"2026-03-01\",\"price\":2.5}\n{\"id\":2,\"zip\":\"120\",\"day\":\"2026-03-02\",\"price\":3.5}\n";
    sandbox.write("in.jsonl", items);
    for name in ["a.csv", "a.tsv.gz", "a.json", "a.parquet", "a.xlsx", "a.xml"] {
        draft_and_run(&sandbox, &["in.jsonl", "--into", name]);
        assert_mentions(&draft_and_run(&sandbox, &[name, "--into", "out.jsonl"]), &[name]);
        assert_eq!(sandbox.read("out.jsonl"), items, "{name}");
    }
    assert_mentions(&sandbox.cli(&["new", "a.xlsx"], 0).stdout, &["Only the first visible sheet is read"]);
    draft_and_run(&sandbox, &["a.csv"]);
    assert_eq!(sandbox.sqlite("a.db", "SELECT * FROM a WHERE id = 1"), "1|007|2026-03-01|2.5");
}

#[test]
fn nested_xml_gets_columns() {
    let document = "<d><head><n>x</n></head><o id='1'><a><b u='kg'>2</b></a><t>p</t><t>q</t></o><o id='2'/></d>";
    let first = "{\"id\":1,\"a_b\":2,\"a_b_u\":\"kg\",\"t\":[\"p\",\"q\"]}\n";
    assert!(loaded("in.xml", document).1.starts_with(first));
    assert_eq!(loaded("in.xml", "<d><os><o><a>1</a><b>x</b></o></os></d>").1, "{\"a\":1,\"b\":\"x\"}\n");
}

#[test]
fn a_bad_record_is_announced_and_kept() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "a,b\n1,x\n2,y\n3\n4,z\n");
    assert_mentions(&sandbox.cli(&["new", "in.csv"], 0).stderr, &["1 bad record", "in.csv, line 4"]);
    draft_and_run(&sandbox, &["in.csv"]);
    assert_eq!(sandbox.sqlite("in.db", "SELECT a FROM \"in\""), "1\n2\n4");
    assert_mentions(&sandbox.read("in-rejects.csv"), &["in.csv,4,"]);
}

#[test]
fn a_refusal_names_its_cause_and_prints_no_job() {
    let sandbox = Sandbox::new();
    sandbox.write("late.csv", [b"a,b\n", "x,y\n".repeat(50_000).as_bytes(), b"\xfc,y\n"].concat());
    sandbox.write("empty.csv", "");
    sandbox.write("cut.xml", "<a><b>1</b><b>");
    sandbox.write("both.csv", "a,b;c\nx,y;z\n");
    for (arguments, cause) in [
        (&["late.csv"][..], "--encoding"),
        (&["absent.csv"], "no such file"),
        (&["empty.csv"], "no fields"),
        (&["cut.xml"], "cut short"),
        (&["both.csv"], "equally"),
        (&["late.csv", "--into", "./late.csv"], "write over"),
        (&["late.csv", "--into", "out.doc"], "names no format"),
        (&["late.csv", "--encoding", "latin"], "error: --encoding latin is unknown"),
    ] {
        let refused = sandbox.cli(&[&["new"], arguments].concat(), 1);
        assert_eq!(refused.stdout, "");
        assert_mentions(&refused.stderr, &[cause]);
    }
    assert_mentions(
        &sandbox.cli(&["new", "late.csv", "--encoding", "windows-1252"], 0).stdout,
        &["encoding: windows-1252"],
    );
}

#[test]
fn a_saved_job_finds_its_files_and_holds_no_password() {
    let sandbox = Sandbox::new();
    sandbox.write("in/orders.csv", "id\n1\n");
    sandbox.cli(&["new", "in/orders.csv", "--output", "jobs/eu/orders.yaml"], 0);
    sandbox.cli(&["run", "jobs/eu/orders.yaml"], 0);
    assert_eq!(sandbox.sqlite("orders.db", "SELECT id FROM orders"), "1");
    let saved = sandbox.read("jobs/eu/orders.yaml");
    sandbox.cli(&["new", "in/orders.csv", "--into", "a.csv", "--output", "jobs/eu/orders.yaml"], 2);
    assert_eq!(sandbox.read("jobs/eu/orders.yaml"), saved);

    let drafted = sandbox.cli(&["new", "in/orders.csv", "--into", "postgres://me:s3cret@127.0.0.1:1/shop"], 0);
    assert_mentions(&drafted.stdout, &["${{ secrets.DB }}"]);
    assert!(!(drafted.stdout + &drafted.stderr).contains("s3cret"));
}

#[test]
fn each_command_has_a_man_page() {
    let sandbox = Sandbox::new();
    sandbox.cli(&["man", "man1"], 0);
    assert_mentions(&sandbox.read("man1/batch-tui.1"), &[".TH batch-tui 1", "batch\\-tui\\-restart(1)"]);
    assert_mentions(&sandbox.read("man1/batch-tui-restart.1"), &["\\-\\-from"]);
    assert!(!sandbox.exists("man1/batch-tui-slot-task.1"));
}
