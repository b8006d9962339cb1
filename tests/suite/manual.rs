//! Keeps the README and docs/ true to the program.

use std::{
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

use crate::{
    library::worked_example,
    sandbox::{Execution, Sandbox, assert_mentions},
};

fn project(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

fn read(page: &Path) -> String {
    fs::read_to_string(page).unwrap()
}

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(project("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.filter(|path| path.extension().is_some_and(|end| end == "md")).chain([project("README.md")]).collect()
}

/// The first group of each match.
fn all(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_string()).collect()
}

fn blocks(language: &str, page: &Path) -> Vec<String> {
    all(&format!("(?ms)^```{language}\n(.*?)^```"), &read(page))
}

/// A block is a whole job, a list of elements, some top-level keys, or indented keys of a chunk. What it lacks is added.
fn as_job(block: &str) -> String {
    let chunk = "steps:\n  - id: a\n    chunk:\n      read: {csv: {path: in.csv}}\n      write: [discard: {}]\n";
    let mut job = match block.chars().next() {
        Some('-') => format!("steps:\n{block}"),
        Some(' ') => format!("{chunk}{block}"),
        _ => block.into(),
    };
    for (key, filler) in [("name:", "name: example\n"), ("steps:", "steps: [{id: filler, sleep: 0s}]\n")] {
        if !job.lines().any(|line| line.starts_with(key)) {
            job += filler;
        }
    }
    job
}

#[test]
fn every_yaml_block_is_valid() {
    let (sandbox, mut arguments) = (Sandbox::new(), vec!["validate".to_string()]);
    for page in pages() {
        for (number, block) in (1..).zip(blocks("yaml", &page)) {
            arguments.push(format!("{}-{number}.yaml", page.file_stem().unwrap().display()));
            sandbox.write(arguments.last().unwrap(), as_job(&block));
        }
    }
    assert!(arguments.len() > 20, "{arguments:?}");
    // This program also knows the components that library.md uses.
    worked_example(&sandbox, &arguments.iter().map(String::as_str).collect::<Vec<_>>(), 0);
}

#[test]
fn every_link_resolves() {
    let anchor = |heading: &String| {
        heading.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "").replace(' ', "-")
    };
    let mut broken = Vec::new();
    for page in pages() {
        for link in all(r"\]\(([^):\s]+)\)", &read(&page)) {
            let (file, section) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_section = || all("(?m)^#+ (.*)", &read(&target)).iter().any(|heading| anchor(heading) == section);
            if !target.exists() || !(section.is_empty() || has_section()) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_lists_every_page() {
    let readme = read(&project("README.md"));
    for page in pages().iter().filter_map(|page| page.strip_prefix(project("docs")).ok()) {
        assert_mentions(&readme, &[&format!("(docs/{})", page.display())]);
    }
}

#[test]
fn the_committed_schema_is_current() {
    let is_current = Sandbox::new().cli(&["schema"], 0).stdout == read(&project("assets/job.schema.json"));
    assert!(is_current, "run `batch-tui schema > assets/job.schema.json`");
}

#[test]
fn every_key_of_a_job_file_is_documented() {
    let manual = [
        "jobs",
        "tasks",
        "flow",
        "data",
        "readers",
        "types",
        "processors",
        "writers",
        "records",
        "xml",
        "parquet",
        "layouts",
        "many-files",
        "sets",
        "http",
        "inboxes",
        "cluster",
        "testing",
        "scheduling",
    ]
    .map(|page| read(&project(&format!("docs/{page}.md"))))
    .concat();
    let keys = all(r#"(?m)^ {4,}"([a-z_]+)": \{"#, &Sandbox::new().cli(&["schema"], 0).stdout);
    let is_missing = |key: &&String| {
        !["properties", "items"].contains(&key.as_str())
            && ![format!("`{key}`"), format!("{key}:")].iter().any(|spelt| manual.contains(spelt))
    };
    assert_eq!(keys.iter().filter(is_missing).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn every_command_and_flag_is_documented() {
    let (sandbox, page) = (Sandbox::new(), read(&project("docs/commands.md")));
    let flags = |help: &str| all(r"(?m)^ +(?:-\w, )?(--[a-z-]+)", help);
    let help = sandbox.cli(&["--help"], 0).stdout;
    let commands = all(r"(?m)^  ([a-z]+)  ", help.split("Commands:").nth(1).unwrap().split("\n\n").next().unwrap());
    assert!(commands.len() > 15, "{help}");
    flags(&help).iter().for_each(|flag| assert_mentions(&page, &[flag]));
    for command in commands.iter().filter(|command| *command != "help") {
        let row = page.lines().find(|line| line.starts_with(&format!("| `{command}"))).expect(command);
        let own = flags(&sandbox.cli(&[command, "--help"], 0).stdout);
        own.iter().filter(|flag| !flags(&help).contains(flag)).for_each(|flag| assert_mentions(row, &[flag]));
    }
}

#[test]
fn every_table_and_column_is_documented_and_the_queries_run() {
    let (sandbox, page) = (Sandbox::new(), project("docs/repository.md"));
    sandbox.cli(&["list"], 0);
    let tables = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'";
    let names = format!("{tables} UNION SELECT c.name FROM ({tables}) AS t, pragma_table_info(t.name) AS c");
    for name in sandbox.sqlite("state/repository.db", &names).lines() {
        assert!(read(&page).contains(&format!("`{name}`")), "{name}");
    }
    for query in blocks("sql", &page) {
        sandbox.sqlite("state/repository.db", &query);
    }
}

/// The page's tables end in the columns "example" and "result".
#[test]
fn the_expression_examples_give_their_results() {
    let page = read(&project("docs/expressions.md"));
    let (expressions, results) =
        (all(r"(?m)\| `([^`]+)` \| `[^`]+` \|$", &page), all(r"(?m)` \| `([^`]+)` \|$", &page));
    assert!(expressions.len() > 30 && expressions.len() == results.len());
    let entry = |(at, expression): (usize, &String)| {
        format!("\n      e{at}: |\n        coalesce(CAST(({}) AS text), 'NULL')", expression.replace("\\|", "|"))
    };
    let entries: String = expressions.iter().enumerate().map(entry).collect();
    let execution = Sandbox::with_job(&format!("steps:\n  - id: all\n    set:{entries}")).run(&[], 0);
    for (at, (expression, result)) in expressions.iter().zip(&results).enumerate() {
        assert_eq!(execution.step("all")["context"][format!("e{at}")], **result, "{expression}");
    }
}

#[test]
fn the_tutorial_goes_as_it_says() {
    let (sandbox, page) = (Sandbox::new(), project("docs/tutorial.md"));
    let (scripts, jobs) = (blocks("sh", &page), blocks("yaml", &page));
    let shell = |word: &str| {
        let script = scripts.iter().find(|script| script.contains(word)).unwrap();
        let status = std::process::Command::new("sh").args(["-ec", script]).current_dir(sandbox.path("")).status();
        assert!(status.unwrap().success());
    };
    shell("seq 1");
    let command = scripts.iter().find(|script| script.starts_with("batch-tui new")).unwrap();
    sandbox.cli(&command.split_whitespace().skip(1).collect::<Vec<_>>(), 0);
    assert_eq!(sandbox.read("orders.yaml"), jobs[0]);
    let (comment, hurried) =
        (Regex::new("(?m)^ +#.*\n").unwrap(), jobs[1].replace("throttle: 1000", "throttle: 1000000"));
    sandbox.write("orders.yaml", &*comment.replace(&jobs[0], hurried));
    sandbox.cli(&["run", "orders.yaml"], 0);
    let clean = sandbox.read("priced.csv");

    shell(",many,/'");
    let failed = Execution(sandbox.json(&["rerun", "orders"], 1));
    assert_mentions(&read(&page), &[failed.message()]);
    failed.assert_counts("load", "metrics", &[("write", 3400)]);
    shell("s/,many,");
    Execution(sandbox.json(&["restart", "orders"], 0)).assert_counts("load", "metrics", &[("write", 1600)]);
    assert_eq!(sandbox.read("priced.csv"), clean);

    shell(",many,/'");
    sandbox.write("orders.yaml", jobs[2..].concat());
    assert_mentions(&sandbox.cli(&["test", "orders.yaml"], 0).stdout, &["1 passed"]);
    assert_eq!(Execution(sandbox.json(&["run", "orders.yaml"], 10)).outcome(), "COMPLETED/HAS_REJECTS");
}
