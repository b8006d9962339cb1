//! zstd both ways, and the members of zip archives.

use std::io::{Cursor, Write};

use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

use crate::{
    cases::{chunk_job, each, fixture},
    sandbox::{Sandbox, assert_mentions},
};

/// A job that copies a file to `out.csv`, with the name of each item's file.
fn copy_job(name: &str, options: &str, content: impl AsRef<[u8]>) -> Sandbox {
    let read = format!("read: {{csv: {{path: {name}, types: {{n: int}}, {options}}}}}");
    let write = "write: [{csv: {path: out.csv, header: false}}]";
    let sandbox = chunk_job(&["size: 2", &read, "process: [{set: {file: source.file}}]", write]);
    sandbox.write(name, content);
    sandbox
}

fn stored(members: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in members {
        archive.start_file(*name, SimpleFileOptions::default().compression_method(CompressionMethod::Stored)).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn every_frame_of_a_zstd_file_is_read() {
    let sandbox = copy_job("in.csv.zst", "", fixture("frames.csv.zst"));
    sandbox.run(&[], 0);
    assert_eq!(sandbox.read("out.csv"), "1,in.csv.zst\n2,in.csv.zst\n");
}

#[test]
fn zeros_after_a_zstd_frame_are_passed_over_and_nothing_else_is() {
    let frame = |text: &str| zstd::encode_all(text.as_bytes(), 0).unwrap();
    let (first, second, zeros) = (frame("n\n1\n"), frame("2\n"), vec![0; 70_000]);
    let skippable = b"\x50\x2a\x4d\x18\x02\0\0\0ab";
    let sandbox = copy_job("in.zst", "", [skippable, &first[..], &zeros, &second, &zeros].concat());
    sandbox.run(&[], 0);
    assert_eq!(sandbox.read("out.csv"), "1,in.zst\n2,in.zst\n");
    each([&b"3\n"[..], &second[..second.len() - 1], &second[..2]], |rest| {
        let sandbox = copy_job("in.zst", "", [&first[..], &zeros, rest].concat());
        assert_mentions(sandbox.run(&[], 1).message(), &["in.zst"]);
    });
}

#[test]
fn outputs_and_rejects_are_compressed_by_their_names() {
    let keys = ["read: {range: {from: 1, to: 3}}", "process: [{validate: {odd: n != 2}}]"];
    let sandbox = chunk_job(
        &[&keys[..], &["write: [{csv: {path: out.csv.ZST}}]", "skip: {limit: 1, rejects: bad.zst}"]].concat(),
    );
    sandbox.run(&[], 0);
    let unpacked = |name| zstd::decode_all(std::fs::File::open(sandbox.path(name)).unwrap()).unwrap();
    assert_eq!(unpacked("out.csv.ZST"), b"n\n1\n3\n");
    assert_mentions(&String::from_utf8(unpacked("bad.zst")).unwrap(), &["source,line", "odd"]);
}

#[test]
fn an_archive_is_its_members_in_name_order() {
    let (a, b, c) = ("1,in.zip/a.csv\n2,in.zip/a.csv\n", "3,in.zip/b.csv\n".repeat(100), "4,in.zip/more/c.csv.gz\n");
    let cases = [
        ("", [a, &b, c].concat()),
        ("member: '*.csv'", [a, &b].concat()),
        ("member: '*.gz'", c.into()),
        ("member: a.csv", a.into()),
    ];
    each(cases, |(member, expected)| {
        let sandbox = copy_job("in.zip", member, fixture("members.zip"));
        sandbox.run(&[], 0);
        assert_eq!(sandbox.read("out.csv"), expected);
    });
}

#[test]
fn what_cannot_be_unpacked_fails_by_name() {
    let cut = |name| fixture(name).split_last().unwrap().1.to_vec();
    let mut altered = stored(&[("a.csv", "n\n123456\n")]);
    let digits = altered.windows(6).position(|bytes| bytes == b"123456").unwrap();
    altered[digits] = b'9';
    let cases: [(_, _, _, &[&str]); 9] = [
        ("in.zst", "", cut("frames.csv.zst"), &["in.zst: "]),
        ("in.zst", "", Vec::new(), &["in.zst: "]),
        ("in.zst", "", b"n\n1\n".to_vec(), &["in.zst: "]),
        ("in.zip", "", fixture("members.zip")[..300].to_vec(), &["in.zip: ", "cut short"]),
        ("in.zip", "", altered, &["in.zip/a.csv: ", "checksum"]),
        ("in.zip", "", fixture("secret.zip"), &["in.zip: ", "`a.csv` is encrypted"]),
        ("in.zip", "", stored(&[]), &["in.zip: ", "no file"]),
        ("in.zip", "member: '*.txt'", fixture("members.zip"), &["no member matches *.txt", "`b.csv`"]),
        ("in.csv", "member: a.csv", b"n\n1\n".to_vec(), &["`member`", ".zip"]),
    ];
    each(0..cases.len(), |case| {
        let (name, options, content, words) = &cases[case];
        let sandbox = copy_job(name, options, content);
        assert_mentions(sandbox.run(&[], 1).message(), words);
        assert!(!sandbox.exists("out.csv"));
    });
}

#[test]
fn a_restart_goes_on_in_the_middle_of_a_member() {
    let archive =
        |first, last| stored(&[("b.csv", &format!("n\n3\n4\n{last}\n")), ("a.csv", &format!("n\n{first}\n2\n"))]);
    let sandbox = copy_job("in.zip", "", archive("1", "five"));
    assert_mentions(sandbox.run(&[], 1).message(), &["in.zip/b.csv, line 4"]);
    sandbox.write("in.zip", archive("9", "5"));
    assert_mentions(sandbox.restart(&[], 1).message(), &["in.zip/a.csv", "changed"]);
    sandbox.write("in.zip", archive("1", "5"));
    sandbox.restart(&[], 0).assert_counts("load", "metrics", &[("read", 1)]);
    assert_eq!(sandbox.read("out.csv").lines().map(|line| &line[..1]).collect::<String>(), "12345");
}
