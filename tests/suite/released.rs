//! What a released version left half done, every later version restarts.

use std::{fs, path::Path};

use calamine::Data;
use serde_json::json;

use crate::{
    cases::{csv_records, each, edit, files_under, gunzip, hidden_files, sheet_cells, trail},
    sandbox::{Execution, Sandbox, assert_mentions},
};

const MADE_IN: &str = "/tmp/batch-tui-fixture/";

/// A copy of the fixture, with the absolute paths in its databases changed to the copy's.
pub fn copy_of(version: &str) -> Sandbox {
    let (sandbox, fixture) =
        (Sandbox::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(version));
    files_under(&fixture).iter().for_each(|file| sandbox.write(file, fs::read(fixture.join(file)).unwrap()));
    let here = sandbox.path("").display().to_string();
    let columns = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.type = 'TEXT'";
    for database in files_under(&fixture).iter().filter(|file| file.ends_with(".db")) {
        let update = |(table, column)| {
            format!(
                "UPDATE {table} SET {column} = replace({column}, '{MADE_IN}', '{here}') WHERE instr({column}, '{MADE_IN}');"
            )
        };
        let columns = sandbox.sqlite(database, columns);
        sandbox
            .sqlite(database, &columns.lines().filter_map(|line| line.split_once('|')).map(update).collect::<String>());
    }
    sandbox
}

/// The id, amount and note of each good record in the input of the killed jobs.
fn orders() -> impl Iterator<Item = (u32, String, String)> {
    let note = |id| if id % 3 == 1 { format!("two\nlines, {id}") } else { format!("é{id}") };
    (1..=24).filter(|id| ![3, 20].contains(id)).map(move |id| (id, format!("{id}.50"), note(id)))
}

fn orders_as_csv() -> String {
    let quoted = |note: String| if note.contains('\n') { format!("\"{note}\"") } else { note };
    let rows: String = orders().map(|(id, amount, note)| format!("{id},{amount},{}\n", quoted(note))).collect();
    format!("id,amount,note\n{rows}")
}

/// `output` is a file in `out`, or else `DATABASE:TABLE`.
#[track_caller]
fn assert_holds_the_orders(sandbox: &Sandbox, output: &str) {
    if let Some((database, table)) = output.split_once(':') {
        let rows: Vec<String> = orders().map(|(id, amount, note)| format!("{id}|{amount}|{note}")).collect();
        let query = format!("SELECT id, printf('%.2f', amount), note FROM {table} ORDER BY rowid");
        return assert_eq!(sandbox.sqlite(database, &query), rows.join("\n"));
    }
    let file = format!("out/{output}");
    match output.rsplit('.').next().unwrap() {
        "csv" => assert_eq!(sandbox.read(&file), orders_as_csv()),
        "gz" => assert_eq!(gunzip(&sandbox.path(&file)), orders_as_csv()),
        "txt" => {
            let lines: String = orders().map(|(id, amount, _)| format!("{id:>4}{amount:>8}\n")).collect();
            assert_eq!(sandbox.read(&file), lines);
        }
        "jsonl" => {
            let line = |(id, amount, note)| format!("{{\"id\":{id},\"amount\":{amount},\"note\":{}}}\n", json!(note));
            assert_eq!(sandbox.read(&file), orders().map(line).collect::<String>());
        }
        "xlsx" => {
            let header = ["id", "amount", "note"].map(|name| Data::String(name.into())).to_vec();
            let rows = orders().map(|(id, _, note)| {
                vec![Data::Float(id.into()), Data::Float(f64::from(id) + 0.5), Data::String(note)]
            });
            assert_eq!(sheet_cells(&sandbox.path(&file)), [header].into_iter().chain(rows).collect::<Vec<_>>());
        }
        other => panic!("no check for .{other}"),
    }
}

/// Restarts a killed job, and checks that it goes on from its checkpoint and ends as an unbroken run would.
#[track_caller]
fn assert_restarts(sandbox: &Sandbox, job: &str, outputs: &[&str]) {
    let restarted = Execution(sandbox.json(&["restart", job, "rate=1000000"], 0));
    restarted.assert_counts("load", "totals", &[("read", 22), ("write", 22), ("read_skip", 2), ("commit", 12)]);
    assert!(restarted.step("load")["metrics"]["read_count"].as_u64().unwrap() <= 14, "it began again");
    assert_eq!(restarted.step("load")["context"]["total"], 288.0);
    outputs.iter().for_each(|output| assert_holds_the_orders(sandbox, output));
    let rejects = csv_records(&sandbox.read(&format!("out/{job}-rejects.csv")));
    let first_number = |record: &str| record.split(|c: char| !c.is_ascii_digit()).find_map(|part| part.parse().ok());
    assert_eq!(rejects.iter().map(|row| first_number(&row[4])).collect::<Vec<_>>(), [Some(3), Some(20)]);
}

#[test]
fn what_0_1_0_left_when_killed_is_restarted() {
    let sandbox = copy_of("0.1.0-killed");
    let jobs: [(&str, &[&str]); 10] = [
        ("csv", &["csv.csv"]),
        ("gzip", &["gzip.csv.gz"]),
        ("fixed_width", &["fixed_width.txt"]),
        ("jsonl", &["jsonl.jsonl"]),
        ("xlsx", &["xlsx.xlsx"]),
        ("from_xlsx", &["from_xlsx.csv"]),
        ("from_json", &["from_json.csv"]),
        ("table", &["shop.db:committed"]),
        ("table_and_file", &["shop.db:uncommitted", "table_and_file.csv"]),
        ("publishing", &["publishing.csv", "publishing.csv.gz", "publishing.xlsx", "shop.db:published"]),
    ];
    each(jobs, |(job, outputs)| assert_restarts(&sandbox, job, outputs));
    assert_eq!(hidden_files(&sandbox), [""; 0]);
    assert_eq!(sandbox.sqlite("shop.db", "SELECT count(*) FROM batch_tui_checkpoint"), "0");
}

fn sealed_copy(password: &str) -> Sandbox {
    let mut sandbox = copy_of("0.1.0-sealed");
    sandbox.env.push(("PASSWORD".into(), password.into()));
    sandbox
}

#[test]
fn what_0_1_0_sealed_opens_with_the_same_secret() {
    let sandbox = sealed_copy("shop");
    let jobs = [("path", "shop.csv"), ("key", "key.csv"), ("row", "copy.db:orders")];
    each(jobs, |(job, output)| assert_restarts(&sandbox, job, &[output]));
    sandbox.cli(&["restart", "plan"], 0);
    assert_eq!(sandbox.read("out/plan.txt"), "shop-01\nshop-02\nshop-03\n");
    assert_eq!(hidden_files(&sandbox), [""; 0]);
}

#[test]
fn what_0_1_0_sealed_waits_for_the_old_value_of_a_changed_secret() {
    let mut sandbox = sealed_copy("zebra");
    let refused = |sandbox: &Sandbox, job, words| assert_mentions(&sandbox.cli(&["restart", job], 1).stderr, words);
    each(["path", "key", "row", "plan"], |job| refused(&sandbox, job, &["its old value", "--from"]));
    sandbox.env.clear();
    each(["path", "key", "row", "plan"], |job| refused(&sandbox, job, &["PASSWORD"]));

    sandbox.env.push(("PASSWORD".into(), "shop".into()));
    let jobs = [("path", "shop.csv"), ("key", "key.csv"), ("row", "copy.db:orders")];
    each(jobs, |(job, output)| assert_restarts(&sandbox, job, &[output]));
}

#[test]
fn a_key_that_0_1_0_sealed_only_in_the_target_is_checked_too() {
    let sandbox = sealed_copy("zebra");
    sandbox.sqlite(
        "state/repository.db",
        "UPDATE step_execution_context SET checkpoint = json_set(checkpoint, '$.state', NULL)",
    );
    assert_mentions(&sandbox.cli(&["restart", "row"], 1).stderr, &["its old value"]);
}

#[test]
fn a_password_that_0_1_0_masked_in_a_context_is_not_used() {
    let sandbox = sealed_copy("shop");
    let restarted = Execution(sandbox.json(&["restart", "context"], 1));
    assert_eq!(sandbox.read("out/header.txt"), "Bearer shop\n");
    assert_mentions(restarted.message(), &["step url", "password", "--from"]);
    sandbox.cli(&["restart", "context", "--from", "prepare"], 0);
    assert_eq!(sandbox.read("out/url.txt"), "postgres://etl:pw@db/orders\n");
}

#[test]
fn a_half_done_step_of_0_1_0_is_restarted() {
    let sandbox = copy_of("0.1.0");
    sandbox.cli(&["run", "job.yaml", "day=2026-03-01"], 4);
    assert_eq!(sandbox.json(&["skips", "2"], 0)[0]["record"], "3,three");

    edit(&sandbox, "in/2026-03-02.csv", "five", "5.00");
    let restarted = sandbox.run(&["day=2026-03-02"], 0);
    assert_eq!((trail(&restarted).as_str(), &restarted.0["instance_id"]), ("load", &json!(2)));
    restarted.assert_counts("load", "metrics", &[("write", 2), ("skip", 0)]);
    restarted.assert_counts("load", "totals", &[("write", 4), ("skip", 1), ("commit", 3)]);
    assert_eq!(restarted.step("load")["context"]["total"], 17.0);
    let rows =
        ["2,2.00,2.2000", "4,4.00,4.4000", "5,5.00,5.5000", "6,6.00,6.6000"].map(|row| format!("{row},2026-03-01\n"));
    assert_eq!(sandbox.read("out/orders.csv"), format!("id,amount,gross,since\n{}", rows.concat()));
    assert_eq!(sandbox.sqlite("shop.db", "SELECT group_concat(id) FROM orders"), "1,2,4,5,6");
    assert_eq!(csv_records(&sandbox.read("out/rejects.csv")).len(), 1);
    assert_eq!(hidden_files(&sandbox), [""; 0]);

    sandbox.write("in/2026-03-03.csv", "id,amount\n7,1\n");
    sandbox.run(&["day=2026-03-03"], 0);
    assert_eq!(sandbox.read("out/orders.csv"), "id,amount,gross,since\n7,1,1.10,2026-03-02\n");
}
