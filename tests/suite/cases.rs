//! Tables of cases, and short ways to write the jobs that they run.

use std::{
    fmt::Debug,
    fs,
    os::unix::process::ExitStatusExt,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
};

use rustix::process::{Pid, Signal, kill_process};

use crate::sandbox::{BINARY, Execution, Finished, Sandbox, Spawned, until};

/// Checks every case, also after one has failed, and then names all that did.
#[track_caller]
pub fn each<T: Debug>(cases: impl IntoIterator<Item = T>, check: impl Fn(T)) {
    let failed = cases.into_iter().filter_map(|case| {
        let name = format!("{case:?}");
        catch_unwind(AssertUnwindSafe(|| check(case))).is_err().then(|| {
            eprintln!("^^^ {name}");
            name
        })
    });
    let failed: Vec<String> = failed.collect();
    assert!(failed.is_empty(), "these cases failed:\n{}", failed.join("\n"));
}

/// The `steps` key, from one YAML mapping for each element.
pub fn steps(elements: &[&str]) -> String {
    elements.iter().fold("steps:\n".into(), |yaml, element| format!("{yaml}  - {element}\n"))
}

pub fn steps_job(elements: &[&str]) -> Sandbox {
    Sandbox::with_job(&steps(elements))
}

/// The `steps` key with one chunk step, `load`, from one line for each of the chunk's keys.
pub fn chunk(keys: &[&str]) -> String {
    keys.iter().fold("steps:\n  - id: load\n    chunk:\n".into(), |yaml, key| format!("{yaml}      {key}\n"))
}

pub fn chunk_job(keys: &[&str]) -> Sandbox {
    Sandbox::with_job(&chunk(keys))
}

#[track_caller]
pub fn edit(sandbox: &Sandbox, file: &str, old: &str, new: &str) {
    let text = sandbox.read(file);
    assert!(text.contains(old), "{old:?} is not in:\n{text}");
    sandbox.write(file, text.replace(old, new));
}

/// The steps' names in the order they started; one that didn't complete has `!` (FAILED) or `?` (STOPPED) after it.
pub fn trail(execution: &Execution) -> String {
    let mark = |status: &str| match status {
        "COMPLETED" => "",
        "FAILED" => "!",
        "STOPPED" => "?",
        other => panic!("a step was left {other}"),
    };
    let marked = |step: &serde_json::Value| {
        format!("{}{}", step["name"].as_str().unwrap(), mark(step["status"].as_str().unwrap()))
    };
    execution.steps().iter().map(marked).collect::<Vec<_>>().join(" ")
}

/// `trail`, sorted, for steps that run at the same time.
pub fn sorted_trail(execution: &Execution) -> String {
    let trail = trail(execution);
    let mut names: Vec<&str> = trail.split(' ').collect();
    names.sort_unstable();
    names.join(" ")
}

/// The files at any depth of a folder, by their paths within it, sorted.
pub fn files_under(folder: &Path) -> Vec<String> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_dir() {
            files.extend(files_under(&entry.path()).iter().map(|inner| format!("{name}/{inner}")));
        } else {
            files.push(name);
        }
    }
    files.sort();
    files
}

/// Staged files and locks, outside the repository's folder.
pub fn hidden_files(sandbox: &Sandbox) -> Vec<String> {
    let is_hidden = |file: &String| !file.starts_with("state/") && file.split('/').any(|part| part.starts_with('.'));
    files_under(&sandbox.path("")).into_iter().filter(is_hidden).collect()
}

pub fn csv_records(text: &str) -> Vec<Vec<String>> {
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    reader.records().map(|record| record.unwrap().iter().map(String::from).collect()).collect()
}

/// Waits until a command has written a whole line to a file, and gives it.
#[track_caller]
pub fn await_line(sandbox: &Sandbox, file: &str) -> String {
    until(file, || Some(fs::read_to_string(sandbox.path(file)).ok()?.strip_suffix('\n')?.to_string()))
}

pub fn signal(process: &Spawned, signal: Signal) {
    kill_process(Pid::from_child(&process.0), signal).unwrap();
}

/// A file that another program wrote.
pub fn fixture(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/files").join(name)).unwrap()
}

pub fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

pub fn gunzip(path: &Path) -> String {
    std::io::read_to_string(flate2::read::MultiGzDecoder::new(fs::File::open(path).unwrap())).unwrap()
}

/// The cells of a workbook's first sheet.
pub fn sheet_cells(path: &Path) -> Vec<Vec<calamine::Data>> {
    use calamine::Reader;
    let mut workbook: calamine::Xlsx<_> = calamine::open_workbook(path).unwrap();
    workbook.worksheet_range_at(0).unwrap().unwrap().rows().map(<[_]>::to_vec).collect()
}

/// What no step may leave once it has completed: staged files, and spills beside the repository.
pub fn litter(sandbox: &Sandbox) -> Vec<String> {
    let scratch = fs::read_dir(sandbox.path("state/repository.db-scratch")).into_iter().flatten();
    scratch.map(|entry| entry.unwrap().path().display().to_string()).chain(hidden_files(sandbox)).collect()
}

/// A chunk step from the text of `in.csv` to `out.csv`. `reader` holds the reader's further options.
pub fn csv_job(input: &str, reader: &str, keys: &[&str]) -> Sandbox {
    let read = format!("read: {{csv: {{path: in.csv, {reader}}}}}");
    let sandbox = chunk_job(&[&[&read, "write: [{csv: {path: out.csv}}]"], keys].concat());
    sandbox.write("in.csv", input);
    sandbox
}

/// Runs the job where no file can grow past so many KiB. With the signal ignored, a write past the limit fails as one
/// to a full disk does.
pub fn run_with_file_limit(sandbox: &Sandbox, kib: u32) -> Finished {
    let script = format!("trap '' XFSZ; ulimit -f {}; exec \"$0\" run job.yaml --db state/repository.db", 2 * kib);
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", &script, BINARY]).current_dir(sandbox.path(""));
    Sandbox::finish(limited)
}

/// Runs a command that must be killed at a crash point, `NAME:N`.
#[track_caller]
pub fn kill_at(sandbox: &Sandbox, arguments: &[&str], point: &str) {
    let output = sandbox.command(arguments).env("BATCH_TUI_CRASH_AT", point).output().unwrap();
    assert_eq!(output.status.signal(), Some(9), "not killed: {}", String::from_utf8_lossy(&output.stderr));
}
