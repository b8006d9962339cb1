//! Finds the file and the line for `E`, and runs the user's editor on them.

use std::{
    ffi::OsString,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    process::Command,
};

use super::request::{BadLine, Mend};
use crate::{
    definition::{Job, Registry, briefs},
    domain::{LineOrigin, Result, SourceLine, Status, text::grouped},
    repository::Tables,
    store::Packing,
};

pub(super) struct Editing {
    editor: OsString,
    file: PathBuf,
    line: u64,
    /// To be read before the editor opens.
    pub warning: Option<String>,
    /// To be read after it.
    pub remark: Option<String>,
}

/// The inner error is a refusal.
pub(super) fn find(tables: &Tables, registry: &Registry, mend: &Mend) -> Result<Result<Editing, String>> {
    let named = ["VISUAL", "EDITOR"].into_iter().filter_map(std::env::var_os).find(|editor| !editor.is_empty());
    let Some(editor) = named else {
        return Ok(Err("set $VISUAL or $EDITOR to your editor, and open the console again".into()));
    };
    let at =
        |file: &Path, line| Editing { editor: editor.clone(), file: file.into(), line, warning: None, remark: None };
    let job = mend.job_file.exists().then(|| Job::load(&mend.job_file, registry));
    // No restart gets past a broken job file, so it comes before the line that failed.
    let wanted_line = mend.bad_line.as_ref().filter(|bad| bad.is_skipped || !matches!(job, Some(Err(_))));
    let mut remark = None;
    if let Some(bad) = wanted_line {
        if let Some(file) = text_file(&bad.place, &mend.job_file) {
            return Ok(Ok(Editing { warning: commitment(tables, bad)?, ..at(&file, bad.place.line) }));
        }
        remark = Some(format!("{} is no text file on this machine, so that was the job file", bad.place.source));
    }
    let line = match job {
        None => return Ok(Err(format!("{} is gone", mend.job_file.display()))),
        Some(Err(invalid)) => invalid.line,
        Some(Ok(job)) => mend.element.as_ref().and_then(|id| Some(briefs(&job.source).get(id)?.line)).unwrap_or(1),
    };
    Ok(Ok(Editing { remark, ..at(&mend.job_file, line as u64) }))
}

/// The line's file, if it is text. An editor would spoil a workbook or a compressed file.
pub(super) fn text_file(place: &SourceLine, job_file: &Path) -> Option<PathBuf> {
    let file = place.folder.as_deref().or(job_file.parent())?.join(&place.source);
    let mut start = Vec::new();
    let is_read = file.is_file() && File::open(&file).and_then(|file| file.take(4096).read_to_end(&mut start)).is_ok();
    let is_utf16 = matches!(start[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
    (is_read && Packing::of(&file).is_none() && (is_utf16 || !start.contains(&0))).then_some(file)
}

/// Why a restart won't read the line again. None if it will, or if the instance is over and none is to come.
fn commitment(tables: &Tables, bad: &BadLine) -> Result<Option<String>> {
    let Some(execution_id) = bad.execution_id else { return Ok(None) };
    let Some(instance) = tables.instance_of(execution_id)? else { return Ok(None) };
    let latest = tables.latest_of_instance(instance)?;
    if latest.is_none_or(|latest| matches!(latest.status, Status::Completed | Status::Abandoned)) {
        return Ok(None);
    }
    let record = |before| Result::<_>::Ok(tables.history(instance, before, false)?.remove(&bad.step));
    let (then, Some(now)) = (record(execution_id + 1)?, record(i64::MAX)?) else { return Ok(None) };
    let has_gone_on = then.is_some_and(|then| now.totals.commit_count > then.totals.commit_count);
    let consequence = match bad.place.origin {
        LineOrigin::LookUp => return Ok(None),
        _ if now.status == Status::Completed => "The step has completed, so a restart doesn't read it again",
        LineOrigin::Spilled => "An earlier pass has spilled it, so a restart doesn't read it again",
        LineOrigin::Input if bad.is_skipped || has_gone_on => "If it changes, a restart fails with \"changed\"",
        LineOrigin::Input => return Ok(None),
    };
    let (line, source) = (grouped(bad.place.line), &bad.place.source);
    Ok(Some(format!(
        "Line {line} of {source} is already committed. {consequence}. F starts {} from scratch.",
        bad.step
    )))
}

impl Editing {
    /// Returns when the editor has ended.
    pub fn run(&self) -> Result<(), String> {
        let mut command = Command::new(&self.editor);
        if !Path::new(&self.editor).is_file() {
            // It may come with options, as `code --wait` does. The file's name is never shell text.
            let script = [self.editor.clone(), " \"$@\"".into()].into_iter().collect::<OsString>();
            command = Command::new("sh");
            command.arg("-c").arg(script).arg(&self.editor);
        }
        let file = std::path::absolute(&self.file).unwrap_or_else(|_| self.file.clone());
        match command.arg(format!("+{}", self.line)).arg(file).status() {
            Ok(status) if status.success() => Ok(()),
            Ok(status) => Err(format!("the editor `{}` ended with {status}", self.editor.display())),
            Err(error) => Err(format!("can't start the editor `{}`: {error}", self.editor.display())),
        }
    }
}
