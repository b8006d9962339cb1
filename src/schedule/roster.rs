//! The scheduled jobs of a folder, checked against each other.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use super::files::{JobFiles, ListedFile, Listing};
use crate::{
    definition::{Job, Registry},
    domain::{Track, schedule::Schedule, text::nearest},
    engine::OperatorError,
    store::real_path,
};

#[derive(Clone)]
pub(crate) struct Scheduled {
    pub file: PathBuf,
    pub track: Track,
    /// All that the job has. Other schedulers may serve the others.
    pub profiles: Vec<String>,
    pub schedule: Schedule,
    pub is_concurrent: bool,
    pub has_on_late: bool,
    /// The job, if it has identifying parameters.
    pub identifying_job: Option<Arc<Job>>,
    /// What is wrong with its `after`. Its slots are still recorded, and wait, so that they become late.
    pub fault: Option<String>,
}

/// A file or a subfolder that gives no slots, and perhaps should.
#[derive(Clone, PartialEq)]
pub(crate) struct Refused {
    pub path: PathBuf,
    /// Rendered, with its heading.
    pub message: String,
}

#[derive(Clone, Default)]
pub(crate) struct Roster {
    pub jobs: BTreeMap<String, Scheduled>,
    pub refused: Vec<Refused>,
    /// The one in which its jobs run.
    pub profile: Option<String>,
    /// The names of the other jobs.
    pub(super) unscheduled: BTreeSet<String>,
}

impl Roster {
    pub fn of<'a>(files: impl Iterator<Item = &'a ListedFile>, profile: Option<&str>) -> Self {
        let (mut roster, mut by_name) = (
            Self { profile: profile.map(String::from), ..Self::default() },
            BTreeMap::<&str, Vec<(&PathBuf, &Arc<Job>, &Schedule)>>::new(),
        );
        for file in files.filter(|file| file.is_meant_as_job) {
            match file.job.as_ref().map(|job| (job, &job.schedule)) {
                Ok((job, Some(schedule))) => {
                    by_name.entry(&job.outline.name).or_default().push((&file.path, job, schedule))
                }
                Ok((job, None)) => drop(roster.unscheduled.insert(job.outline.name.clone())),
                Err(errors) => roster.refused.push(Refused { path: file.path.clone(), message: errors.clone() }),
            }
        }
        for (name, files) in by_name {
            if let [(path, job, schedule)] = files[..] {
                let track = match job.track(profile) {
                    Ok(track) => track,
                    Err(fault) => {
                        let message = format!("error: {}: {fault}", path.display());
                        roster.refused.push(Refused { path: path.clone(), message });
                        continue;
                    }
                };
                let (is_concurrent, has_on_late) = (job.outline.concurrent, job.listeners.on_late.is_some());
                let scheduled = Scheduled {
                    file: path.clone(),
                    track,
                    profiles: job.profiles.names().map(String::from).collect(),
                    schedule: schedule.clone(),
                    is_concurrent,
                    has_on_late,
                    identifying_job: job.params.identifying().next().map(|_| job.clone()),
                    fault: None,
                };
                roster.jobs.insert(name.into(), scheduled);
                continue;
            }
            let paths = files.iter().map(|(path, ..)| path.display().to_string()).collect::<Vec<_>>().join(" and ");
            let message =
                format!("error: {paths} each schedule a job named `{name}`, so none runs; rename or remove one");
            roster
                .refused
                .extend(files.iter().map(|(path, ..)| Refused { path: (*path).clone(), message: message.clone() }));
        }
        roster.check_after();
        roster
    }

    /// Each message once.
    pub fn faults(&self) -> Vec<String> {
        let of_jobs = self.jobs.iter().filter_map(|(name, job)| {
            Some(format!("error: {}: `{name}` doesn't run: {}", job.file.display(), job.fault.as_ref()?))
        });
        let mut faults: Vec<String> =
            self.refused.iter().map(|refused| refused.message.clone()).chain(of_jobs).collect();
        faults.dedup();
        faults
    }

    fn check_after(&mut self) {
        let tangled = self.in_or_behind_circles();
        let fault_of = |(name, job): (&String, &Scheduled)| {
            let unknown = job.schedule.after.iter().find(|other| !self.jobs.contains_key(*other));
            let circle = || Some(format!("`after` goes in a circle: {}", self.circle(name, &tangled)?.join(" → ")));
            unknown.map(|other| self.why_unknown(other)).or_else(circle)
        };
        let faults: Vec<_> = self.jobs.iter().map(fault_of).collect();
        self.jobs.values_mut().zip(faults).for_each(|(job, fault)| job.fault = fault);
    }

    fn why_unknown(&self, name: &str) -> String {
        if self.unscheduled.contains(name) {
            return format!("`after` names `{name}`, which has no schedule; give it one, or run it in a `job` step");
        }
        let hint = match nearest(name, self.jobs.keys().map(String::as_str)) {
            _ if !self.refused.is_empty() => "its file may be one that is refused".into(),
            Some(near) => format!("did you mean `{near}`?"),
            None => "give a job's full name, with its group".into(),
        };
        format!("`after` names `{name}`, which is no scheduled job in this folder; {hint}")
    }

    /// What is left when the jobs that wait for nothing are taken away, again and again.
    fn in_or_behind_circles(&self) -> BTreeSet<&str> {
        let (mut needs, mut dependants) = (BTreeMap::<&str, usize>::new(), BTreeMap::<&str, Vec<&str>>::new());
        for (name, job) in &self.jobs {
            for other in job.schedule.after.iter().filter(|other| self.jobs.contains_key(*other)) {
                *needs.entry(name).or_default() += 1;
                dependants.entry(other).or_default().push(name);
            }
        }
        let mut free: Vec<&str> = dependants.keys().copied().filter(|name| !needs.contains_key(name)).collect();
        while let Some(name) = free.pop() {
            for dependant in dependants.remove(name).unwrap_or_default() {
                needs.entry(dependant).and_modify(|count| *count -= 1);
                free.extend((needs.get(dependant) == Some(&0)).then_some(dependant));
            }
        }
        needs.into_iter().filter(|(_, count)| *count > 0).map(|(name, _)| name).collect()
    }

    /// A way from the job back to itself.
    fn circle<'a>(&'a self, start: &'a str, tangled: &BTreeSet<&str>) -> Option<Vec<&'a str>> {
        let (mut trails, mut visited) = (vec![vec![start]], BTreeSet::new());
        while let Some(trail) = trails.pop() {
            for next in
                self.jobs.get(*trail.last()?)?.schedule.after.iter().filter(|next| tangled.contains(next.as_str()))
            {
                let longer = [&trail[..], &[next]].concat();
                if next == start {
                    return Some(longer);
                }
                trails.extend(visited.insert(next).then_some(longer));
            }
        }
        None
    }
}

/// A folder of job files, and its roster as it was at the last scan.
pub(crate) struct Folder {
    pub(super) path: PathBuf,
    pub roster: Roster,
    files: JobFiles,
    listing: Listing,
}

impl Folder {
    pub fn open(path: &Path, registry: Registry, profile: Option<&str>) -> Result<Self, OperatorError> {
        if !path.is_dir() {
            let path = path.display();
            return Err(OperatorError::invalid(format_args!(
                "{path} is not a folder; give the one that holds the job files"
            )));
        }
        let (roster, listing) = (Roster::of([].into_iter(), profile), Listing::default());
        let mut folder = Self { path: real_path(path), roster, files: JobFiles::new(registry), listing };
        folder.scan();
        Ok(folder)
    }

    /// Tells whether the roster may have changed.
    pub(super) fn scan(&mut self) -> bool {
        let before = std::mem::replace(&mut self.listing, Listing::of(&self.path, usize::MAX));
        let has_changed = self.files.refresh(self.listing.files.iter()) || before.unreadable != self.listing.unreadable;
        if has_changed {
            self.roster = Roster::of(self.files.all().map(|file| &**file), self.roster.profile.as_deref());
            self.roster.refused.extend(self.listing.unreadable.iter().map(|(path, error)| Refused {
                message: format!("error: can't look for jobs in {}: {error}", path.display()),
                path: path.clone(),
            }));
        }
        has_changed
    }

    pub(super) fn rest(&self) -> Duration {
        self.listing.rest()
    }

    /// Of a job that loads, with a schedule if any of its name has one.
    pub(super) fn file_of(&self, name: &str) -> Option<PathBuf> {
        let named = self.files.all().filter_map(|file| file.job.as_ref().ok()).filter(|job| job.outline.name == name);
        named.max_by_key(|job| job.schedule.is_some()).map(|job| job.file.clone())
    }

    pub(super) fn job(&self, name: &str) -> Option<&Job> {
        self.files.get(&self.roster.jobs.get(name)?.file)?.job.as_deref().ok()
    }
}
