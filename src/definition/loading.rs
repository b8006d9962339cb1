//! Reads a job from its file, or from a copy of it.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{
    assemble,
    diagnostic::{Diagnostic, Invalid, Span, refuse},
    job::Job,
    registry::Registry,
    schedule::read_days,
    small_file::{self, Unreadable},
    stored_copy::LostPasswords,
    yaml,
};

impl Job {
    /// Reads and checks a job file, and looks for a cycle among the job files that it names.
    pub fn load(file: &Path, registry: &Registry) -> Result<Self, Invalid> {
        let mut job = Self::load_alone(file, registry)?;
        job.read_except_file().map_err(|found| found.refuse(&file.display().to_string(), &job.source))?;
        let mut visited = BTreeSet::new();
        for (child, span) in job.children.clone() {
            let (mut trail, path) = (vec![job.file.clone()], job.folder().join(&child));
            let render = |found: Diagnostic| found.render(&file.display().to_string(), &job.source);
            if leads_to_cycle(&path, &mut trail, &mut visited, registry) {
                let names: Vec<_> = trail.iter().filter_map(|file| file.file_name()?.to_str()).collect();
                let message = format!("a cycle of job files: {}", names.join(" → "));
                let cycle = Diagnostic::error(span, message).hint("a job can't run itself, even through others");
                return Err(cycle.refuse(&file.display().to_string(), &job.source));
            }
            if Self::load_alone(&path, registry).is_err() {
                let warning = Diagnostic::warning(span, format!("the child job {child} is missing or invalid"));
                job.warnings.push(render(
                    warning.hint("this step will fail unless that changes; validate the file to see why"),
                ));
            }
        }
        Ok(job)
    }

    fn read_except_file(&mut self) -> Result<(), Diagnostic> {
        if let (Some(path), Some(written), Some(schedule)) = (self.except_file(), &self.except_file, &mut self.schedule)
        {
            let locate = |error| Diagnostic::from_text(Some(written.span), &format!("{}: {error}", written.value));
            schedule.timetable.except = read_days(&path).map_err(locate)?;
        }
        Ok(())
    }

    fn load_alone(file: &Path, registry: &Registry) -> Result<Self, Invalid> {
        let refuse = |fault: &dyn std::fmt::Display| Invalid::new(format!("error: {}: {fault}", file.display()));
        let at_start = |message: &str, hint: &str| {
            Diagnostic::error(Span::START, message).hint(hint).refuse(&file.display().to_string(), "")
        };
        let source = small_file::read(file).map_err(|fault| match fault {
            Unreadable::System(error) => refuse(&error),
            Unreadable::TooLarge => {
                at_start("the job file is over 1 MiB", "split it into child jobs, or use `partition`")
            }
            Unreadable::Malformed(_) => at_start("the job file isn't UTF-8", "save it with the encoding UTF-8"),
        })?;
        // The file's own name is kept: a link's folder, not its target's, is the job's folder.
        let absolute = std::path::absolute(file).map_err(|error| refuse(&error))?;
        let folder = crate::store::real_path(absolute.parent().unwrap_or(&absolute));
        assemble::job(source, folder.join(file.file_name().unwrap_or_default()), &file.display().to_string(), registry)?
            .with_shared_profiles(file)
    }

    fn with_shared_profiles(mut self, shown: &Path) -> Result<Self, Invalid> {
        let (Some(path), Some(written)) = (self.profiles_file(), &self.profiles.shared_file) else { return Ok(self) };
        let in_job = |faults| refuse(faults, &shown.display().to_string(), &self.source);
        let source = small_file::read(&path).map_err(|error| {
            let hint = match error {
                Unreadable::Malformed(_) => "save it with the encoding UTF-8",
                _ => "give the profiles, or a YAML file of them; its path starts at the job's folder",
            };
            in_job(vec![Diagnostic::error(written.span, format!("{}: {error}", written.value)).hint(hint)])
        })?;
        let (shown_file, mut faults) = (shown.with_file_name(&written.value), Vec::new());
        match yaml::parse(&source, &mut faults) {
            Ok(root) => faults.extend(self.profiles.read(&root, &self.params)),
            Err(fault) => faults.push(fault),
        }
        if !faults.is_empty() {
            return Err(refuse(faults, &shown_file.display().to_string(), &source));
        }
        let faults = self.profiles.check_usages();
        if faults.is_empty() { Ok(self) } else { Err(in_job(faults)) }
    }

    /// Checks the repository's copy of the job file that was at `file`.
    pub fn parse_stored(source: String, file: &Path, registry: &Registry) -> Result<Self, Invalid> {
        let job = Self::parse(source, file, registry)?.with_shared_profiles(file)?;
        Ok(Self { lost_passwords: LostPasswords::of(&job.source), ..job })
    }

    /// Checks a copy of the job file that was at `file`. It reads no other file, and so lacks any shared profiles.
    pub fn parse(source: String, file: &Path, registry: &Registry) -> Result<Self, Invalid> {
        assemble::job(source, file.into(), &file.display().to_string(), registry)
    }
}

/// False for YAML that has none of a job's main keys. What can't be read might be a job.
pub(crate) fn is_meant_as_job(file: &Path) -> bool {
    let source = small_file::read_start(file).unwrap_or_default();
    let Ok(root) = yaml::parse(&source, &mut Vec::new()) else { return true };
    root.is_blank() || ["name", "steps", "schedule"].iter().any(|key| root.get(key).is_some())
}

/// Leaves the way to the cycle in `trail`.
fn leads_to_cycle(file: &Path, trail: &mut Vec<PathBuf>, visited: &mut BTreeSet<PathBuf>, registry: &Registry) -> bool {
    let Ok(job) = Job::load_alone(file, registry) else { return false };
    let closes = trail.contains(&job.file);
    trail.push(job.file.clone());
    let mut children = job.children.iter().map(|(child, _)| job.folder().join(child));
    if closes
        || (visited.insert(job.file.clone()) && children.any(|child| leads_to_cycle(&child, trail, visited, registry)))
    {
        return true;
    }
    trail.pop();
    false
}
