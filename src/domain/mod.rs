//! The job model's vocabulary and rules. The only files read here are the system's time zone rules.

mod context;
mod crash;
mod digits;
mod error;
mod execution;
mod failure;
pub(crate) mod formatting;
mod json_path;
mod metrics;
pub(crate) mod outline;
pub(crate) mod parse;
pub(crate) mod planner;
pub(crate) mod schedule;
mod secrets;
mod short;
mod source_line;
mod status;
mod step_path;
mod stop;
pub(crate) mod text;
mod track;
mod value;
mod wait;
mod zone;

pub use context::Context;
pub(crate) use crash::{crash_point, panic_point, shrink_factor};
pub(crate) use digits::{NUMBER_ROOM, put_scaled, short_number};
pub(crate) use error::{At, Blame, Remedy, guard};
pub use error::{Error, ErrorKind, Result};
pub use execution::{Decision, JobExecution, Skip, StepExecution};
pub(crate) use execution::{LogEntry, Pass, Phase, Progress, TimeSpent, Warning, now, stamp};
pub(crate) use failure::{Failure, FailureKind};
pub(crate) use json_path::json_at;
pub use metrics::Metrics;
pub(crate) use parse::{Conventions, DeclaredType, parse_date_as, parse_timestamp_as, round_to};
pub(crate) use secrets::{
    MASK, SealingKey, Secrets, has_masked_password, is_sealed_by_name, mask_passwords, mask_sealed, require_opened,
    without_postgres_passwords,
};
pub(crate) use short::ShortNumber;
pub(crate) use source_line::{LineOrigin, SourceLine};
pub use status::Status;
pub(crate) use step_path::StepPath;
pub(crate) use stop::Stop;
pub(crate) use track::{PROFILE_VARIABLE, Track, in_profile};
pub use value::{Type, Value};
pub(crate) use wait::{Wait, Waiting, Waits};
pub(crate) use zone::Zone;
