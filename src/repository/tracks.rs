//! The names under which the history of each of a job's profiles is kept.
//!
//! The profile that stood first when any was first used has the job's own name, and with it the history from before
//! there were profiles. That is recorded, so that reordering them swaps nothing. The others are `job@profile`.

use std::collections::HashMap;

use super::{Tables, scalar};
use crate::domain::{Result, Track};

impl Tables<'_> {
    /// The profile that has the job's own name, once that is settled.
    pub fn first_profile(&self, job: &str) -> Result<Option<String>> {
        self.first("SELECT profile FROM job_track WHERE track = ?1 AND job_name = ?1", [job], scalar)
    }

    /// For a job whose file is not at hand. It has profiles if one of them has been used.
    pub fn recorded_track(&self, job: &str, profile: Option<&str>) -> Result<Track> {
        let first_profile = self.first_profile(job)?;
        Ok(Track { job: job.into(), profile: first_profile.as_ref().and(profile).map(String::from), first_profile })
    }

    /// It records nothing.
    pub fn track_name(&self, track: &Track) -> Result<String> {
        let Some(profile) = &track.profile else { return Ok(track.job.clone()) };
        let first = self.first_profile(&track.job)?.or(track.first_profile.clone());
        Ok(if first.as_ref() == Some(profile) { track.job.clone() } else { format!("{}@{profile}", track.job) })
    }

    /// Settles the track's name, and gives it. It comes before anything is stored under that name.
    pub fn open_track(&self, track: &Track) -> Result<String> {
        let name = self.track_name(track)?;
        for (name, profile) in [(&track.job, &track.first_profile), (&name, &track.profile)] {
            let sql = "INSERT OR IGNORE INTO job_track (track, job_name, profile) VALUES (?1, ?2, ?3)";
            profile.iter().try_for_each(|profile| self.execute(sql, (name, &track.job, profile)).map(drop))?;
        }
        Ok(name)
    }

    /// The tracks of jobs with profiles, by their names.
    pub fn tracks(&self) -> Result<HashMap<String, Track>> {
        let tracks = self.all("SELECT track, job_name, profile FROM job_track", [], |row| {
            Ok((row.get(0)?, Track { job: row.get(1)?, profile: row.get(2)?, first_profile: None }))
        })?;
        Ok(tracks.into_iter().collect())
    }
}
