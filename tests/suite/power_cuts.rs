//! A power cut loses all that wasn't synced: as root, `cargo test --test suite power_cuts -- --ignored`.
//!
//! The job's folders are ext4 images on loop devices. What the kernel has only cached is not in an image, so a copy of
//! the image is the disk as a cut would leave it. Each folder has its own, so that one's sync does nothing for another.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::Command,
};

use crate::{
    cases::{chunk_job, csv_records, each, files_under},
    sandbox::Sandbox,
};

const ROWS: usize = 600;
const FILE: &str = "{csv: {path: out/all.csv}}";
const TABLE: &str = "{sql: {db: db/target.db, table: t, create: true}}";

#[track_caller]
fn call(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

struct Disk {
    folder: PathBuf,
    image: PathBuf,
}

impl Disk {
    fn new(folder: PathBuf) -> Self {
        let disk = Self { image: folder.with_extension("img"), folder };
        fs::create_dir(&disk.folder).unwrap();
        File::create(&disk.image).unwrap().set_len(16 << 20).unwrap();
        call(Command::new("/sbin/mkfs.ext4").args(["-q", "-b", "4096", "-E", "lazy_itable_init=0"]).arg(&disk.image));
        disk.mount();
        disk
    }

    /// With none of the favours that ext4 does programs which forget to sync.
    fn mount(&self) {
        let options = "loop,data=writeback,noauto_da_alloc,commit=600";
        call(Command::new("mount").args(["-o", options]).arg(&self.image).arg(&self.folder));
    }

    fn cut_power(&self, names: Names) {
        if let Names::Kept = names {
            File::create(self.folder.join("lost+found/other")).unwrap().sync_all().unwrap();
        }
        let after_cut = self.image.with_extension("cut");
        call(Command::new("cp").arg("--sparse=always").arg(&self.image).arg(&after_cut));
        call(Command::new("umount").arg(&self.folder));
        fs::rename(after_cut, &self.image).unwrap();
        self.mount();
        let _ = fs::remove_file(self.folder.join("lost+found/other"));
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.folder).status();
    }
}

/// What becomes of creations, renames and removals that the job hasn't synced, outside the repository's folder.
#[derive(Clone, Copy, Debug)]
enum Names {
    Lost,
    /// Another program's sync has committed the journal, though not the contents of the job's files.
    Kept,
}

fn job(process: &str, write: &[&str]) -> Sandbox {
    let mut sandbox = chunk_job(&[
        "size: 50",
        "memory: 16MB",
        "scratch: scratch",
        &format!("read: {{range: {{from: 1, to: {ROWS}}}}}"),
        // The throttle makes the first pass outlast the interval between checkpoints.
        &format!("process: [{{throttle: 1200}}, {{validate: {{round: n % 100 != 0}}}}, {process}]"),
        &format!("write: [{}]", write.join(", ")),
        "skip: {limit: 6, rejects: out/rejects.csv}",
    ]);
    sandbox.env.push(("BATCH_TUI_SHRINK".into(), "1000".into()));
    sandbox
}

fn assert_whole(sandbox: &Sandbox, write: &[&str], expected: &str) {
    let execution = sandbox.latest().unwrap();
    assert_eq!(execution.outcome(), "COMPLETED/COMPLETED");
    execution.assert_counts("load", "totals", &[("read", ROWS as u64), ("write", ROWS as u64 - 6), ("skip", 6)]);
    if write.contains(&FILE) {
        assert_eq!(sandbox.read("out/all.csv"), format!("n\n{expected}\n"));
    }
    if write.contains(&TABLE) {
        assert_eq!(sandbox.sqlite("db/target.db", "SELECT n FROM t ORDER BY rowid"), expected);
    }
    let rejected: Vec<_> = csv_records(&sandbox.read("out/rejects.csv")).iter().map(|row| row[1].clone()).collect();
    assert_eq!(rejected, ["100", "200", "300", "400", "500", "600"]);
}

/// At the point `end` the power fails right after the job has reported that it completed.
fn survives(is_sorted: bool, write: &[&str], points: &str) {
    let mut numbers: Vec<String> = (1..=ROWS).filter(|n| n % 100 != 0).map(|n| n.to_string()).collect();
    if is_sorted {
        numbers.reverse();
    }
    let expected = numbers.join("\n");
    each(points.split_whitespace().flat_map(|point| [(point, Names::Lost), (point, Names::Kept)]), |(point, names)| {
        let sandbox = job(if is_sorted { "{sort: [n desc]}" } else { "{filter: n > 0}" }, write);
        let [repository, others @ ..] = ["state", "out", "db", "scratch"].map(|name| Disk::new(sandbox.path(name)));
        let mut doomed = sandbox.command(&["run", "job.yaml"]);
        doomed.env("BATCH_TUI_CRASH_AT", point);
        let finished = Sandbox::finish(doomed);
        assert_eq!(finished.code, (point == "end").then_some(0), "{}", finished.stderr);
        // The repository's disk gets the opposite, since harm comes from one disk being ahead of another.
        repository.cut_power(if let Names::Lost = names { Names::Kept } else { Names::Lost });
        others.iter().for_each(|disk| disk.cut_power(names));

        if sandbox.exists("out/all.csv") {
            assert_eq!(sandbox.read("out/all.csv"), format!("n\n{expected}\n"), "a part of the file is visible");
        }
        if point != "end" {
            // Until a step has files to publish, a database or a spill, the cut may take back the whole execution.
            let launch = if sandbox.latest().is_some() { ["restart", "job"] } else { ["run", "job.yaml"] };
            sandbox.cli(&launch, 0);
            assert_eq!(files_under(&sandbox.path("scratch")), [""; 0]);
        }
        assert_whole(&sandbox, write, &expected);
    });
}

#[test]
#[ignore = "needs root and loop devices"]
fn files() {
    let points = "files-written:8 files-synced:1 checkpoint-saved:2 files-finished:1 publishing:1 renamed:1 renamed:2 \
                  step-done:1 end";
    survives(false, &[FILE], points);
}

#[test]
#[ignore = "needs root and loop devices"]
fn split_files() {
    // Few files are synced one by one, and many all at once.
    let points = ["checkpoint-saved:3", "publishing:1", "renamed:2", "end"];
    each([3, 40].into_iter().flat_map(|count| points.map(|point| (count, point))), |(count, point)| {
        let writer = format!(r#"{{csv: {{path: "out/${{{{ file.key }}}}/n.csv", split: {{by: n % {count}}}}}}}"#);
        let sandbox = job("{filter: n > 0}", &[&writer]);
        let [repository, out] = ["state", "out"].map(|name| Disk::new(sandbox.path(name)));
        let mut doomed = sandbox.command(&["run", "job.yaml"]);
        doomed.env("BATCH_TUI_CRASH_AT", point);
        assert_eq!(Sandbox::finish(doomed).code, (point == "end").then_some(0));
        repository.cut_power(Names::Kept);
        out.cut_power(Names::Lost);
        if point != "end" {
            sandbox.restart(&[], 0);
        }
        for key in 0..count {
            let numbers = (1..=ROWS).filter(|n| n % 100 != 0 && n % count == key);
            let expected = numbers.fold("n\n".to_string(), |text, n| format!("{text}{n}\n"));
            assert_eq!(sandbox.read(&format!("out/{key}/n.csv")), expected);
        }
    });
}

#[test]
#[ignore = "needs root and loop devices"]
fn a_database_and_a_file() {
    let points = "rows-uncommitted:5 chunk-committed:1 chunk-committed:6 checkpoint-saved:3 publishing:1 \
                  row-forgotten:1 step-done:1 end";
    survives(false, &[TABLE, FILE], points);
}

#[test]
#[ignore = "needs root and loop devices"]
fn a_step_that_spills() {
    let points = "run-written:8 checkpoint-saved:2 pass-ended:1 runs-merged:1 runs-merged:4 rows-uncommitted:1 \
                  publishing:1 row-forgotten:1 end";
    survives(true, &[TABLE, FILE], points);
}
