//! What is separate for each of a job's profiles: identifying values, watermarks, inboxes and slots.

/// Chooses a profile where `--profile` doesn't.
pub(crate) const PROFILE_VARIABLE: &str = "BATCH_TUI_PROFILE";

/// A job in one of its profiles. The repository gives it the name that its history is kept under.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Track {
    pub job: String,
    /// None for a job without profiles.
    pub profile: Option<String>,
    /// The first in the job file, to which any history from before the job had profiles belongs.
    pub first_profile: Option<String>,
}

/// "orders (prod)"
pub(crate) fn in_profile(job: &str, profile: Option<&str>) -> String {
    profile.map_or(job.into(), |profile| format!("{job} ({profile})"))
}
