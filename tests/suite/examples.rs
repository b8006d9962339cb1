//! The example jobs, as `init` writes them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::sandbox::{Execution, Sandbox, assert_mentions};

fn examples() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.cli(&["init"], 0);
    sandbox
}

#[track_caller]
fn run(sandbox: &Sandbox, job: &str, params: &[&str], code: i32) -> Execution {
    Execution(sandbox.json(&[&["run", &format!("jobs/{job}.yaml")], params].concat(), code))
}

fn files_under(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| files_under(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

#[test]
fn init_writes_every_job_and_data_file() {
    let (sandbox, project) = (examples(), Path::new(env!("CARGO_MANIFEST_DIR")));
    for file in ["jobs", "assets/data", "assets/job.schema.json"].iter().flat_map(|at| files_under(project.join(at))) {
        let name = file.strip_prefix(project).unwrap().to_str().unwrap();
        assert!(fs::read(sandbox.path(name)).ok() == fs::read(&file).ok(), "`init` doesn't write {name}");
        if name.starts_with("jobs/") {
            assert!(sandbox.read(name).starts_with("# yaml-language-server: $schema=../assets/job.schema.json\n"));
            assert_eq!(sandbox.cli(&["validate", name], 0).stderr, "", "{name} has a warning");
        }
    }
}

#[test]
fn init_can_be_repeated_but_keeps_an_edited_file() {
    let sandbox = examples();
    sandbox.cli(&["init"], 0);
    sandbox.write("jobs/flow.yaml", "edited");
    assert_mentions(&sandbox.cli(&["init"], 1).stderr, &["flow.yaml", "nothing was written"]);
    assert_eq!(sandbox.read("jobs/flow.yaml"), "edited");
}

#[test]
fn split_finds_the_skips_of_one_flow() {
    let sandbox = examples();
    let split = run(&sandbox, "split", &[], 0);
    assert_eq!(split.outcome(), "COMPLETED/SKIP_FOUND");
    split.assert_counts("flow1-step2", "metrics", &[("read", 600), ("write", 565), ("filter", 35), ("skip", 0)]);
    split.assert_counts("flow2-step2", "metrics", &[("read", 597), ("write", 562), ("read_skip", 3), ("skip", 4)]);
    split.assert_counts("flow3-step2", "metrics", &[("read", 600), ("write", 574), ("filter", 26), ("skip", 0)]);
    assert_eq!(split.0["decisions"][0]["inputs"], serde_json::json!(["flow1-step2", "flow2-step2", "flow3-step2"]));
    assert_eq!(split.names().last(), Some(&"warn"));
    assert_mentions(&sandbox.cli(&["logs", "split", "warn"], 0).stdout, &["'two' is not an int", "must be positive"]);
}

/// The figures are those of a published JBeret run of a job of this shape.
#[test]
fn decision_counts_as_jberet_does() {
    let sandbox = examples();
    let clean = run(&sandbox, "decision", &[], 0);
    assert_eq!((clean.outcome(), clean.names()), ("COMPLETED/SKIP_NOT_FOUND".into(), vec!["copy", "accept"]));
    clean.assert_counts("copy", "metrics", &[("read", 10), ("write", 10), ("commit", 4), ("skip", 0)]);

    let damaged = run(&sandbox, "decision", &["input=damaged"], 0);
    assert_eq!((damaged.outcome(), damaged.names()), ("COMPLETED/SKIP_FOUND".into(), vec!["copy", "warn"]));
    damaged.assert_counts("copy", "metrics", &[("read", 9), ("write", 9), ("commit", 4), ("read_skip", 1)]);
}

#[test]
fn flow_takes_either_branch() {
    let sandbox = examples();
    let low = run(&sandbox, "flow", &[], 0);
    assert_eq!(low.outcome(), "COMPLETED/REORDER");
    low.assert_counts("find_low", "metrics", &[("read", 10), ("write", 2), ("filter", 8)]);
    let enough = run(&sandbox, "flow", &["threshold=0"], 0);
    assert_eq!((enough.outcome(), enough.names()), ("COMPLETED/IN_STOCK".into(), vec!["await_count", "find_low"]));
}

#[test]
fn restart_fails_once_in_each_instance() {
    let sandbox = examples();
    let failed = run(&sandbox, "restart", &[], 1);
    failed.assert_counts("export", "metrics", &[("read", 350), ("write", 350)]);
    assert!(!sandbox.exists("out/restart/orders.csv"));

    let resumed = Execution(sandbox.json(&["restart", "restart"], 0));
    assert_eq!(resumed.names(), ["export", "verify"]);
    resumed.assert_counts("export", "metrics", &[("write", 250)]);
    let ids = |file| sandbox.read(file).lines().map(|line| line[..6].to_string()).collect::<Vec<_>>();
    assert_eq!(ids("out/restart/orders.csv"), ids("assets/data/orders/americas.csv"));

    assert_mentions(Execution(sandbox.json(&["rerun", "restart"], 1)).message(), &["line 381", "a staged fault"]);
}

#[test]
fn partition_adds_up_its_files() {
    let sandbox = examples();
    let execution = run(&sandbox, "partition", &[], 0);
    execution.assert_counts("convert", "metrics", &[("write", 1797), ("skip", 3)]);
    let lines = |region| sandbox.read(&format!("out/partition/{region}.jsonl")).lines().count();
    assert_eq!(["americas", "apac", "emea"].map(lines), [600, 600, 597]);
    assert_mentions(&sandbox.cli(&["logs", "partition", "report"], 0).stdout, &["1797 orders, worth"]);
}

#[test]
fn pipeline_waits_for_approval_and_reports_a_failure() {
    let sandbox = examples();
    assert_eq!(run(&sandbox, "pipeline", &[], 3).outcome(), "STOPPED/AWAITING_APPROVAL");
    assert!(!sandbox.exists("out/pipeline/invoices-apac.csv"));
    assert_eq!(Execution(sandbox.json(&["restart", "pipeline"], 0)).names(), ["publish"]);
    assert_eq!(sandbox.read("out/pipeline/invoices-apac.csv").lines().count(), 1 + 494);
    assert!(!sandbox.exists("out/pipeline/alerts.log"));

    run(&sandbox, "pipeline", &["region=emea"], 1);
    assert_mentions(&sandbox.read("out/pipeline/alerts.log"), &["invoices", "emea.csv, line 88"]);
}

#[test]
fn price_list_is_upserted() {
    let sandbox = examples();
    for _ in 0..2 {
        let counts = [("read", 11), ("write", 9), ("read_skip", 1), ("process_skip", 2)];
        run(&sandbox, "price-list", &[], 0).assert_counts("load", "metrics", &counts);
    }
    let ask = |sql| sandbox.sqlite("out/price-list/catalogue.db", sql);
    assert_eq!(ask("SELECT count(*) FROM prices"), "9");
    assert_eq!(
        ask("SELECT * FROM prices WHERE price > 1000"),
        "42-3002|Kreiselpumpe 4 kW; Edelstahl|1249|2026-03-01|Pumps"
    );
    assert_eq!(ask("SELECT name FROM prices WHERE article = '43-4001'"), "Ölfilter 10 µm");
}

#[test]
fn a_short_price_list_loads_nothing() {
    let sandbox = examples();
    run(&sandbox, "price-list", &[], 0);
    let ask = |sql| sandbox.sqlite("out/price-list/catalogue.db", sql);
    ask("UPDATE prices SET price = 1");

    let whole = fs::read(sandbox.path("assets/data/vendor-prices.csv")).unwrap();
    let lines = whole.split_inclusive(|byte| *byte == b'\n').filter(|line| !line.starts_with(b"40-1002"));
    sandbox.write("new.csv", lines.collect::<Vec<_>>().concat());
    assert_mentions(run(&sandbox, "price-list", &["file=new.csv"], 1).message(), &["as its trailer says"]);
    assert_eq!(ask("SELECT count(*) FROM prices WHERE price = 1"), "9");

    sandbox.write("new.csv", whole);
    sandbox.cli(&["restart", "price-list"], 0);
    assert_eq!(ask("SELECT count(*) FROM prices WHERE price != 1"), "9");
}

/// The figures were worked out apart, with Python's `decimal`.
#[test]
fn billing_prices_each_event_once_at_the_tariff_of_its_day() {
    let sandbox = examples();
    run(&sandbox, "billing", &[], 0);
    let summary = [
        "customer,lines,net,tax,total",
        "AP-009,4,569.71,108.24,677.95",
        "AM-004,4,474.62,90.18,564.80",
        "EM-006,4,460.39,87.47,547.86",
        "AM-017,4,377.17,71.66,448.83",
        "EM-022,4,332.40,63.16,395.56",
    ];
    assert_eq!(sandbox.read("out/billing/summary-2026-03.csv").lines().collect::<Vec<_>>(), summary);

    assert_mentions(run(&sandbox, "billing", &["month=2026-05-01"], 1).message(), &["the month has usage"]);
    assert!(!sandbox.exists("out/billing/lines-2026-05.csv"));
}

#[test]
fn the_examples_of_0_1_0_give_what_todays_do() {
    let (today, released) = (examples(), examples());
    released.write("jobs/reconcile.yaml", include_str!("../fixtures/0.1.0-examples/reconcile.yaml"));
    released.write("jobs/price-list.yaml", include_str!("../fixtures/0.1.0-examples/price-list.yaml"));
    let results = |sandbox: &Sandbox| {
        let second_payment = "20260322INV-26006          10.00 The rest, nearly\n";
        let statement = "assets/data/bank-statement.txt";
        sandbox.write(statement, sandbox.read(statement) + second_payment);
        run(sandbox, "reconcile", &[], 10);
        run(sandbox, "price-list", &[], 0);
        let files = ["reconcile/matched", "reconcile/different", "reconcile/unmatched"];
        (
            files.map(|name| sandbox.read(&format!("out/{name}.csv"))),
            sandbox.read("out/price-list/rejects.csv").replace(sandbox.path("").to_str().unwrap(), ""),
            sandbox.sqlite("out/price-list/catalogue.db", "SELECT * FROM prices ORDER BY article"),
        )
    };
    assert_eq!(results(&released), results(&today));
}

#[test]
fn export_takes_only_new_rows() {
    let sandbox = examples();
    for (file, first) in [("orders-1-25.csv", "1,"), ("orders-26-50.csv", "26,")] {
        run(&sandbox, "export", &[], 0).assert_counts("extract", "metrics", &[("write", 25)]);
        assert!(sandbox.read(&format!("out/export/{file}")).lines().nth(1).unwrap().starts_with(first));
    }

    let job = sandbox.read("jobs/export.yaml");
    sandbox.write("jobs/export.yaml", job.replace("12 FROM n;", "12 FROM n WHERE false;"));
    assert_eq!(run(&sandbox, "export", &[], 0).outcome(), "COMPLETED/NO_DATA");
    sandbox.write("jobs/export.yaml", job);
    run(&sandbox, "export", &[], 0);
    assert!(sandbox.exists("out/export/orders-51-75.csv"));
}

#[test]
fn reconcile_routes_to_three_files_and_has_its_own_exit_code() {
    let sandbox = examples();
    for _ in 0..2 {
        assert_eq!(run(&sandbox, "reconcile", &[], 10).outcome(), "COMPLETED/DIFFERENCES");
    }
    let rows = |name| sandbox.read(&format!("out/reconcile/{name}.csv")).split_once('\n').unwrap().1.to_string();
    assert_eq!(rows("matched").lines().count(), 17);
    assert_eq!(rows("different"), "INV-26006,4470.43,4485.43,-15.00\nINV-26014,3466.94,3481.94,-15.00\n");
    assert_eq!(rows("unmatched"), "FEE-2603,-12.50,,-12.50\nINV-26019,,2228.43,-2228.43\n");

    sandbox.write("assets/data/bank-statement.txt", "STATEMENT\n20260302INV-1              10.50 Transfer\n");
    sandbox.write("assets/data/ledger.csv", "reference,posted_on,account,amount\nINV-1,2026-03-02,EM-001,10.5\n");
    assert_eq!(run(&sandbox, "reconcile", &[], 0).outcome(), "COMPLETED/BALANCED");
}

#[test]
fn statement_gives_the_same_rows_from_records_and_from_camt() {
    let sandbox = examples();
    run(&sandbox, "statement", &[], 0).assert_counts("from_camt", "metrics", &[("write", 6)]);
    let rows = sandbox.read("out/statement/from-records.csv");
    assert_eq!(rows, sandbox.read("out/statement/from-camt.csv"));
    assert_mentions(
        &rows,
        &["4711,EUR,2026-03-02,INV-26101,1249.00,Müller & Söhne KG\n", "4712,EUR,2026-03-04,REF-26088,-219.99,"],
    );

    let records = sandbox.read("assets/data/statement-records.txt");
    sandbox.write("assets/data/statement-records.txt", &records[..records.rfind("\nT").unwrap()]);
    assert_mentions(run(&sandbox, "statement", &[], 1).message(), &["trailer"]);
}

#[test]
fn payments_add_up_in_both_files() {
    let sandbox = examples();
    let context = run(&sandbox, "payments", &[], 0).step("pay")["context"].clone();
    assert_mentions(&context.to_string(), &["38580.4", "24791.87"]);

    let ach = sandbox.read("out/payments/payments.ach");
    let records: Vec<&str> = ach.split_terminator("\r\n").collect();
    assert!(records.iter().all(|record| record.len() == 94));
    assert_eq!(records.iter().map(|record| &record[..1]).collect::<String>(), "15666685666899999999");
    let entries = records.iter().filter(|record| record.starts_with('6'));
    let sum = |from, to| entries.clone().map(|entry| entry[from..to].parse::<u64>().unwrap()).sum::<u64>();
    assert_eq!(records[12].trim_end(), format!("900000200000200000007{:010}{:012}{:012}", sum(3, 11), 0, sum(29, 39)));
    assert_eq!(sum(29, 39), 3_858_040);
    assert_mentions(&ach, &["CAFE PLACEHOLDER LLC    0995260180000006"]);

    let pain = sandbox.read("out/payments/pain.001.xml");
    assert_mentions(&pain, &["<CtrlSum>24791.87</CtrlSum>", "Muster &amp; Söhne", "&quot;Beispiel&quot;"]);
    assert_eq!(["<PmtInf>", "<CdtTrfTxInf>", "<RmtInf>"].map(|tag| pain.matches(tag).count()), [2, 5, 4]);
}

#[test]
fn the_inbox_loads_each_delivery_once_and_quarantines_the_bad_one() {
    let sandbox = examples();
    for _ in 0..2 {
        assert_eq!(run(&sandbox, "inbox", &[], 0).outcome(), "COMPLETED/QUARANTINED");
        assert_eq!(sandbox.sqlite("out/inbox/shop.db", "SELECT count(*), sum(qty) FROM shipments"), "6|61");
    }
    let files = crate::cases::files_under(&sandbox.path("out/inbox"));
    let count_in = |folder: &str| files.iter().filter(|file| file.starts_with(folder)).count();
    assert_eq!(["in/", "archive/", "repeated/", "quarantine/"].map(count_in), [0, 2, 4, 4]);
    assert_mentions(
        &sandbox.read("out/inbox/quarantine/tuesday.csv.error.txt"),
        &["line 3", "'a dozen' is not an int"],
    );
}
