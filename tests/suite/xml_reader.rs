//! The `xml` reader: paths, encodings, what isn't well-formed, and restarts in the middle of a document.

use crate::{
    cases::{chunk_job, csv_records, each, edit},
    readers::{assert_reads, assert_refuses, copy_job, items},
    sandbox::{Sandbox, assert_mentions},
};

#[test]
fn paths_lead_to_text_attributes_and_lists() {
    let columns = |paths: &str| format!("xml items: r, columns: {{{paths}}}");
    let cases = [
        (
            "a: x, b: x/@k, c: '@k', d: y/z",
            "<r k=' 1 '><x k='2'> a\n</x><y><x>no</x></y></r>",
            "{a:'a',b:'2',c:'1',d:null}",
        ),
        ("a: 'p:x', b: x/@lang", "<q:r xmlns:q='u'><q:x xml:lang='de'>1</q:x></q:r>", "{a:'1',b:'de'}"),
        ("a: x", "<r><x>&lt;&#x41;&#66;<!-- <x> --><![CDATA[ &amp;</r>]]><?pi ?></x></r>", "{a:'<AB &amp;</r>'}"),
        ("a: x, b: '@k'", "<r k='a\r\nb&#10;c'><x>a\r\nb\rc&#13;d</x></r>", r"{a:'a\nb\nc\rd',b:'a b\nc'}"),
        ("a: ., b: x", "<r>one <x>two <y>three</y></x>.</r>", "{a:'one two three.',b:'two three'}"),
        ("a: x, b: y", "<r xmlns:xsi='u'><x/><y xsi:nil='true'/></r>", "{a:'',b:null}"),
        (
            "a: 'x[]', b: 'y[]', c: 'x/@k[]'",
            "<r><x k='1'> a </x><x/><x s:nil='1'/></r>",
            "{a:['a','',null],b:[],c:['1']}",
        ),
        ("a: 'x[]'}, types: {a: decimal", "<r><x>1.50</x><x/></r>", "{a:[1.50,null]}"),
        ("a: r/x", "<all><r><r><x>inner</x></r></r></all>", "{a:'inner'}"),
        (
            "a: x",
            "<!DOCTYPE r SYSTEM 'no.dtd' [<!ATTLIST r k CDATA #IMPLIED>]>\n<r><x>1</x></r><!-- end -->\n",
            "{a:'1'}",
        ),
    ];
    each(cases, |(paths, document, expected)| assert_reads((&columns(paths), document, expected)));
}

#[test]
fn items_is_the_end_of_a_path() {
    let document = "<a><r n='1'/><b><r n='2'/><a><r n='3'/></a></b></a>";
    let cases =
        [("r", "{n:'1'} {n:'2'} {n:'3'}"), ("a/r", "{n:'1'} {n:'3'}"), ("/a/r", "{n:'1'}"), ("//b/r", "{n:'2'}")];
    each(cases, |(path, expected)| assert_reads((&format!("xml items: {path}"), document, expected)));
}

#[test]
fn going_up_reaches_only_what_the_enclosing_elements_held_before_the_item() {
    let reader =
        "xml items: r, columns: {g: ../@id, name: ../h/n, top: ../../t, notes: '../note[]', far: ../../../../t}";
    let document = "<all><t>T</t><g id='1'><h><n>one</n></h><r><h><n>no</n></h></r><note>x</note><r/></g>\
                    <g><r/><h><n>late</n></h></g></all>";
    let expected = "{g:'1',name:'one',top:'T',notes:[],far:null} {g:'1',name:'one',top:'T',notes:['x'],far:null} \
                    {g:null,name:null,top:'T',notes:[],far:null}";
    assert_reads((reader, document, expected));
}

#[test]
fn the_declared_encoding_is_obeyed() {
    let document = |name: &str| format!("<?xml version='1.0' encoding='{name}'?><r n='Zoë €'/>");
    let utf16 = |mark: &str, unit: fn(u16) -> [u8; 2]| {
        format!("{mark}{}", document("UTF-16")).encode_utf16().flat_map(unit).collect::<Vec<u8>>()
    };
    let latin = |name: &str| encoding_rs::ISO_8859_15.encode(&document(name)).0.into_owned();
    let cases = [
        ("xml items: r", format!("\u{feff}{}", document("utf-8")).into_bytes()),
        ("xml items: r", latin("ISO-8859-15")),
        ("xml items: r", utf16("\u{feff}", u16::to_be_bytes)),
        ("xml items: r", utf16("", u16::to_le_bytes)),
        ("xml items: r, encoding: iso-8859-15", latin("UTF-8")),
    ];
    each(cases, |(reader, bytes)| assert_reads((reader, bytes, "{n:'Zoë €'}")));
    let wrong: [(_, &[&str]); 3] = [
        (latin("UTF-8"), &["in, line 1", "aren't UTF-8", "`encoding`"]),
        (document("UTF-16").into_bytes(), &["in, line 1", "UTF-16", "`encoding`"]),
        (document("klingon").into_bytes(), &["in, line 1", "klingon"]),
    ];
    each(wrong, |(bytes, words)| assert_refuses(("xml items: r", bytes, words)));
}

#[test]
fn what_is_not_well_formed_fails_with_its_line_whatever_skip_says() {
    let deep = "<x>".repeat(1000);
    let cases = [
        ("<r>", "cut short"),
        ("<r/>", "cut short"),
        ("<r a='", "cut short"),
        ("<!-- x", "cut short"),
        ("<r></x></a>", "`</x>` stands where `</r>` should"),
        ("</a></a>", "closes nothing"),
        ("</a><a/>", "second root"),
        ("</a>x", "outside the root"),
        ("<r>a & b</r></a>", "&amp;"),
        ("<r>a & b; c</r></a>", "&amp;"),
        ("<r>&nbsp;</r></a>", "`&nbsp;`"),
        ("<x k='&nbsp;'/></a>", "`&nbsp;`"),
        ("<r>&#1;</r></a>", "U+0001"),
        ("<x k='&#xFFFE;'/></a>", "U+FFFE"),
        ("<r>\0</r></a>", "U+0000"),
        ("<r>1 < 2</r></a>", "&lt;"),
        ("<r>]]></r></a>", "]]&gt;"),
        ("<1r/></a>", "not an XML name"),
        ("<x k=1/></a>", "name=\"value\""),
        ("<x k='1' k='2'/></a>", "repeated"),
        ("<x k='1'j='2'/></a>", "space is missing"),
        ("<x k='<'/></a>", "&lt;"),
        ("<!-- a -- b --></a>", "--"),
        ("<?xml version='1.0'?></a>", "very start"),
        ("<?a=b?></a>", "processing instruction"),
        ("<!DOCTYPE a></a>", "before the root"),
        (&deep, "1,000 deep"),
    ];
    each(cases, |(rest, word)| {
        let read = "read: {xml: {path: in.xml, items: r, columns: {text: .}}}";
        let sandbox = chunk_job(&[read, "write: [{discard: {}}]", "skip: {limit: unlimited}"]);
        sandbox.write("in.xml", format!("<a>\r\n<r/>\n{rest}"));
        assert_mentions(sandbox.run(&[], 1).message(), &["in.xml, line 3", word]);
    });
    let documents: [(_, &[&str]); 6] = [
        ("<?xml version='1.0' encodng='latin1'?><r/>", &["declaration"]),
        ("<!DOCTYPE =><r/>", &["names no element"]),
        ("", &["no element"]),
        ("a,b\n1,2\n", &["not XML"]),
        ("<!DOCTYPE r [<!ENTITY x SYSTEM 'job.yaml'>]><r>&x;</r>", &["entity", "refused"]),
        ("<!DOCTYPE r [<!ATTLIST r n CDATA '1'>]><r/>", &["default", "refused"]),
    ];
    each(documents, |(document, words)| assert_refuses(("xml items: r", document, words)));
}

#[test]
fn an_item_that_never_ends_is_refused_at_its_start() {
    let document = format!("<a>\n<r>\n{}", format!("<x>{}</x>", "y".repeat(100_000)).repeat(170));
    assert_refuses(("xml items: r, columns: {z: z}", document, &["in, line 2", "16 MiB"]));
}

#[test]
fn without_columns_nothing_is_lost_unnoticed() {
    let read = "read: {xml: {path: in.xml, items: r}}";
    let sandbox = chunk_job(&[read, "write: [{jsonl: {path: out.jsonl}}]", "skip: {limit: 9, rejects: bad.csv}"]);
    let bad = [
        ("<r><late/></r>", "`late` is in none"),
        ("<r late=''/>", "`@late` is in none"),
        ("<r><name unit='kg'/></r>", "`name/@unit`"),
        ("<r><name><first/></name></r>", "`name/first`"),
        ("<r>text</r>", "text of its own"),
        ("<r><name/><name/></r>", "name[]"),
    ];
    let late: String = bad.iter().map(|(item, _)| format!("\n{item}")).collect();
    let first = "<r xmlns='u' id='1'><name> x </name></r><r><Name>y</Name></r>";
    sandbox.write("in.xml", format!("<a>{first}{}{late}</a>", "<r id='2'/>".repeat(998)));
    sandbox.run(&[], 0).assert_counts("load", "metrics", &[("read", 1000), ("read_skip", 6)]);
    assert!(items(&sandbox).starts_with("{id:'1',name:'x'} {id:null,name:'y'} {id:'2',name:null}"));
    for ((line, reject), (item, words)) in (2..).zip(csv_records(&sandbox.read("bad.csv"))).zip(bad) {
        assert_eq!((reject[1].as_str(), reject[4].as_str()), (line.to_string().as_str(), item));
        assert_mentions(&reject[3], &[words]);
    }
}

#[test]
fn paths_that_match_nothing_are_warned_of() {
    let cases = [
        ("xml items: Booking, types: {n: int}", ["`Booking`", "`Stmt`, `Ntry`, `Amt`"]),
        ("xml items: Ntry, columns: {amount: Amount}", ["no item has `Amount`", "`amount`"]),
    ];
    each(cases, |(reader, words)| {
        let sandbox = copy_job(reader, "<Stmt><Ntry><Amt>1</Amt></Ntry></Stmt>");
        sandbox.run(&[], 0);
        assert_mentions(&sandbox.cli(&["logs", "job"], 0).stdout, &words);
    });
}

#[test]
fn a_path_that_is_none_is_refused_at_load() {
    each(
        [
            "items: 'r[1]'",
            "items: r, columns: {a: '*'}",
            "items: r, columns: {a: ..}",
            "items: r, columns: {a: '@k/x'}",
        ],
        |options| {
            assert_mentions(
                &copy_job(&format!("xml {options}"), "").cli(&["validate", "job.yaml"], 2).stderr,
                &["job.yaml:6"],
            );
        },
    );
}

/// Several frames long, with tokens of every kind at every distance from a frame's end.
fn statements(file: u32) -> (String, String) {
    let (mut document, mut rows) = (format!("<all><file>{file}</file>\n"), String::new());
    for account in 0..3 {
        document += &format!("<s><iban>DE{account}</iban>\r\n");
        for n in 0..700 {
            let padding = " ".repeat(n * 7 % 61);
            document += &format!("<r n='{n}'{padding}><t>é&amp;\r\n<![CDATA[<r>]]>\u{feff}</t><!-- <r> --></r>\r\n");
            rows += &format!("{file},DE{account},{n},\"é&\n<r>\u{feff}\"\n");
        }
        document += "</s>";
    }
    (document + "</all>", rows)
}

fn statements_job() -> (Sandbox, String) {
    let read = "read: {xml: {path: '*.xml', items: r, columns: {file: ../../file, iban: ../iban, n: '@n', t: t}}}";
    let sandbox = chunk_job(&["size: 100", read, "write: [{csv: {path: out.csv, header: false}}]"]);
    let ((first, first_rows), (second, second_rows)) = (statements(1), statements(2));
    sandbox.write("1.xml", first);
    sandbox.write("2.xml", second);
    (sandbox, first_rows + &second_rows)
}

#[test]
fn a_restart_goes_on_inside_the_enclosing_elements() {
    let (sandbox, expected) = statements_job();
    let whole = sandbox.read("2.xml");
    sandbox.write("2.xml", whole[..whole.find("DE2").unwrap() - 2000].trim_end_matches(|c| c != '>'));
    sandbox.run(&[], 1).assert_counts("load", "totals", &[("write", 3400)]);
    sandbox.write("2.xml", whole.replace("DE1", "DE9"));
    assert_mentions(sandbox.restart(&[], 1).message(), &["2.xml", "changed"]);
    edit(&sandbox, "2.xml", "DE9", "DE1");
    sandbox.restart(&[], 0).assert_counts("load", "metrics", &[("read", 800)]);
    assert!(sandbox.read("out.csv") == expected);
}
