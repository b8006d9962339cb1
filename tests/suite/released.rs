//! What a released version left half done, every later version restarts.

use std::{fs, path::Path};

use serde_json::json;

use crate::{
    cases::{csv_records, edit, files_under, hidden_files, trail},
    sandbox::Sandbox,
};

const MADE_IN: &str = "/tmp/batch-tui-fixture/";

/// A copy of the fixture, with the absolute paths in its databases changed to the copy's.
fn copy_of(version: &str) -> Sandbox {
    let (sandbox, fixture) =
        (Sandbox::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(version));
    files_under(&fixture).iter().for_each(|file| sandbox.write(file, fs::read(fixture.join(file)).unwrap()));
    let here = sandbox.path("").display().to_string();
    let columns = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.type = 'TEXT'";
    for database in ["state/repository.db", "shop.db"] {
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
