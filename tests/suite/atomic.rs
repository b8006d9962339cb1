//! `verify` and `atomic`: a load is there whole or not at all.

use rustix::process::Signal;

use crate::{
    cases::{await_line, csv_records, each, edit, litter, signal},
    mysql_server::on_each_server,
    postgres_server::Server,
    sandbox::{Sandbox, assert_mentions, until},
    sql::run_until_killed,
};

const TABLE: &str = "CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER)";
/// One record doesn't parse, and the table refuses the second 2.
const WHOLE: &str = "id,v\n1,10\n2,20\nx,30\n2,40\n5,50\n6,60\n7,70\nEND 6\n";
const SHORT: &str = "id,v\n8,80\ny,1\n8,81\n9,90\nEND 6\n";

/// With `TARGET` for the database. The throttle makes chunks go to it one by one.
const JOB: &str = r#"
    steps:
      - id: load
        chunk:
          atomic: true
          size: 2
          read: {csv: {path: in.csv, types: {id: int, v: int}, footer_lines: 1}}
          process: [{throttle: 999999}]
          write: [{sql: {db: TARGET, table: t}}, {csv: {path: out.csv}}]
          skip: {limit: 2, rejects: rejects.csv}
          sums: {total: v}
          verify:
            the trailer agrees: split_part(steps.load.context.footer, ' ', 2)::int = steps.load.read_count"#;

/// A database's URL, and the means to run SQL there.
struct Remote<'a> {
    url: String,
    sql: &'a dyn Fn(&str) -> String,
}

/// A job with an empty table, and the means to query that.
struct Load<'a> {
    sandbox: Sandbox,
    server: Option<&'a Remote<'a>>,
}

impl<'a> Load<'a> {
    fn new(server: Option<&'a Remote<'a>>, input: &str) -> Self {
        let target = server.map_or("shop.db".into(), |server| format!("{:?}", server.url));
        let load = Self { sandbox: Sandbox::with_job(&JOB.replace("TARGET", &target)), server };
        load.sql(&format!("DROP TABLE IF EXISTS t; {TABLE}"));
        load.sandbox.write("in.csv", input);
        load
    }

    fn sql(&self, sql: &str) -> String {
        self.server.map_or_else(|| self.sandbox.sqlite("shop.db", sql), |server| (server.sql)(sql))
    }

    #[track_caller]
    fn assert_empty(&self) {
        assert_eq!((self.sql("SELECT count(*) FROM t"), self.sandbox.exists("out.csv")), ("0".into(), false));
    }

    #[track_caller]
    fn assert_restarts_to_the_whole(&self) {
        let done = self.sandbox.restart(&[], 0);
        done.assert_counts("load", "totals", &[("read", 6), ("write", 5), ("read_skip", 1), ("write_skip", 1)]);
        assert_eq!(done.step("load")["context"]["total"], 210);
        assert_eq!(self.sql("SELECT count(*), sum(v) FROM t"), "5|210");
        assert_eq!(self.sandbox.read("out.csv"), "id,v\n1,10\n2,20\n5,50\n6,60\n7,70\n");
        let rejected: Vec<_> =
            csv_records(&self.sandbox.read("rejects.csv")).into_iter().map(|mut row| row.remove(4)).collect();
        assert_eq!(rejected, ["x,30", "2,40"]);
        assert_eq!(self.sandbox.sqlite("state/repository.db", "SELECT count(*) FROM skip"), "2");
        assert_eq!(self.sql("SELECT count(*) FROM batch_tui_checkpoint"), "0");
        assert_eq!(litter(&self.sandbox), [""; 0]);
    }
}

fn is_all_or_nothing(server: Option<&Remote>) {
    each(["{throttle: 999999}", "{filter: id > 0}", "{sort: [v]}"], |processor| {
        let load = Load::new(server, SHORT);
        edit(&load.sandbox, "job.yaml", "{throttle: 999999}", processor);
        for failed in [load.sandbox.run(&[], 1), load.sandbox.restart(&[], 1)] {
            assert_mentions(failed.message(), &["the trailer agrees", "END 6", "3"]);
            failed.assert_counts("load", "totals", &[("read", 0), ("write", 0), ("skip", 0)]);
            load.assert_empty();
        }
        assert_eq!(csv_records(&load.sandbox.read("rejects.csv")).len(), 2);
        load.sandbox.write("in.csv", WHOLE);
        load.assert_restarts_to_the_whole();
    });
    each(["files-written:3", "verified:1", "rows-uncommitted:1"], |point| {
        let load = Load::new(server, &WHOLE.replace("0\n", "1\n"));
        run_until_killed(&load.sandbox, point);
        load.assert_empty();
        load.sandbox.write("in.csv", WHOLE);
        load.assert_restarts_to_the_whole();
    });
    each(["chunk-committed:1", "files-finished:1", "renamed:1", "row-forgotten:1", "step-done:1"], |point| {
        let load = Load::new(server, WHOLE);
        run_until_killed(&load.sandbox, point);
        assert_eq!(load.sql("SELECT count(*) FROM t"), "5");
        std::fs::remove_file(load.sandbox.path("in.csv")).unwrap();
        load.assert_restarts_to_the_whole();
    });
}

#[test]
fn on_sqlite() {
    is_all_or_nothing(None);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn on_postgres() {
    let server = Server::start();
    is_all_or_nothing(Some(&Remote { url: server.url(), sql: &|sql| server.sql(sql) }));
}

#[test]
#[ignore = "needs MariaDB and MySQL"]
fn on_mysql() {
    on_each_server(|server| is_all_or_nothing(Some(&Remote { url: server.url(), sql: &|sql| server.sql(sql) })));
}

#[test]
fn a_stop_leaves_no_row() {
    let load = Load::new(None, WHOLE);
    let relay = r#"{run: 'while read -r item; do case $item in *:20*) echo > held; while [ -e hold ]; do sleep 0.02; done; esac; echo "$item"; done'}"#;
    edit(&load.sandbox, "job.yaml", "{throttle: 999999}", relay);
    load.sandbox.write("hold", "");
    let mut running = load.sandbox.spawn(&["run", "job.yaml"]);
    await_line(&load.sandbox, "held");
    signal(&running, Signal::TERM);
    until("the stop", || load.sandbox.latest().filter(|latest| latest.0["status"] != "STARTED"));
    std::fs::remove_file(load.sandbox.path("hold")).unwrap();
    running.exit_code();
    assert_eq!(load.sandbox.latest().unwrap().0["status"], "STOPPED");
    load.assert_empty();
    load.assert_restarts_to_the_whole();
}

#[test]
fn without_atomic_verify_holds_back_only_the_files_and_every_restart_checks_it() {
    let load = Load::new(None, SHORT);
    edit(&load.sandbox, "job.yaml", "atomic: true", "atomic: false");
    load.sandbox.run(&[], 1).assert_counts("load", "totals", &[("write", 2)]);
    assert_mentions(load.sandbox.restart(&[], 1).message(), &["the trailer agrees"]);
    edit(&load.sandbox, "job.yaml", "atomic: false", "atomic: true");
    assert_mentions(load.sandbox.restart(&[], 1).message(), &["the trailer agrees"]);
    assert!(!load.sandbox.exists("out.csv"));
    edit(&load.sandbox, "job.yaml", "= steps.load.read_count", "> steps.load.read_count");
    load.sandbox.restart(&[], 0).assert_counts("load", "totals", &[("write", 2)]);
    assert_eq!(load.sandbox.read("out.csv"), "id,v\n8,80\n9,90\n");
    assert_eq!(load.sql("SELECT count(*) FROM t"), "2");
}
