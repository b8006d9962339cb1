//! Puts a draft's parts together.

use std::path::{Path, PathBuf};

use super::{
    Draft,
    probe::{SAMPLED_RECORDS, Sample},
    reading::Reading,
    target::Target,
    yaml::{Lines, literal},
};
use crate::{
    domain::{
        mask_passwords,
        text::{counted, grouped},
    },
    store::real_path,
};

pub(super) fn write(reading: &Reading, target: &Target, sample: &Sample, folder: Option<&Path>) -> Draft {
    let (name, mut warnings) = (reading.name(), Vec::new());
    let mut template = |place: &str, secret: &str| match folder {
        _ if mask_passwords(place) != place => {
            warnings.push(format!(
                "{} has a password, so the job takes it from the variable {secret}",
                mask_passwords(place)
            ));
            format!("${{{{ secrets.{secret} }}}}")
        }
        Some(folder) if !place.contains("://") => literal(&seen_from(folder, Path::new(place)).to_string_lossy()),
        _ => literal(place),
    };
    let mut chunk = reading.lines(&template(&reading.path, "SOURCE")).under("read");
    chunk.comment("To filter, check or compute, add `process` here.");
    let place = template(&target.place, if target.is_database() { "DB" } else { "TARGET" });
    chunk.append(target.lines(&place, &name).listed().under("write"));
    if let Some(fault) = &sample.first_fault {
        let (rejects, bad) = (format!("{name}-rejects.csv"), counted(sample.bad_records as u64, "bad record"));
        let mut skip = Lines::default();
        skip.push(format!("limit: {}", sample.bad_records));
        skip.set("rejects", &template(&rejects, ""));
        chunk.comment(format!("The file has {bad}. The first: {}", fault.message()));
        chunk.append(skip.under("skip"));
        warnings.push(format!("the job skips {bad}, listed in {rejects}. The first: {fault}"));
    }

    let (mut job, mut step) = (Lines::default(), Lines::default());
    job.comment(
        match sample.records {
            SAMPLED_RECORDS => format!("The types fit the first {} records.", grouped(SAMPLED_RECORDS as u64)),
            all => format!("The types fit the file's {}.", counted(all as u64, "record")),
        } + " A field without one is read as it stands.",
    );
    job.set("name", &name);
    step.push("id: load");
    step.append(chunk.under("chunk"));
    job.append(step.listed().under("steps"));
    Draft { yaml: job.to_string(), warnings }
}

/// The way from a folder to a file. The file's own name is kept, even if it is a link.
fn seen_from(folder: &Path, file: &Path) -> PathBuf {
    let real = |path: &Path| real_path(&std::path::absolute(Path::new(".").join(path)).unwrap_or_else(|_| path.into()));
    let (from, to) = (real(folder), real(file.parent().unwrap_or(file)));
    let shared = from.components().zip(to.components()).take_while(|(ours, theirs)| ours == theirs).count();
    let up = from.components().skip(shared).map(|_| std::path::Component::ParentDir);
    up.chain(to.components().skip(shared)).collect::<PathBuf>().join(file.file_name().unwrap_or_default())
}
