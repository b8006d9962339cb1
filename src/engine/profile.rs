//! Which profile a launch has. It belongs to the instance, so that no restart ends in another environment.

use super::{
    launch::Launch,
    operator_error::{Operated, OperatorError},
};
use crate::{
    domain::{PROFILE_VARIABLE, Result},
    repository::Instance,
};

/// The profile that was asked for.
#[derive(Clone, Debug, Default)]
pub(crate) struct ProfileChoice {
    /// By `--profile`, or by a parent job.
    pub named: Option<String>,
    /// By the environment, which counts only for work that has no profile yet.
    usual: Option<String>,
}

impl ProfileChoice {
    pub fn or_environment(named: Option<String>) -> Self {
        let usual = std::env::var_os(PROFILE_VARIABLE).filter(|name| !name.is_empty());
        Self { named, usual: usual.map(|name| name.to_string_lossy().into()) }
    }

    pub fn exactly(named: Option<String>) -> Self {
        Self { named, usual: None }
    }

    pub fn name(&self) -> Option<&str> {
        self.named.as_deref().or(self.usual.as_deref())
    }
}

impl Launch<'_> {
    /// An instance from before the job had profiles belongs to the first.
    fn profile_of(&self, instance: &Instance) -> Result<Option<String>> {
        Ok(match (self.job.profiles.names().next(), &instance.profile) {
            (Some(first), None) => self.tables.first_profile(&self.job.outline.name)?.or(Some(first.into())),
            _ => instance.choice().map(String::from),
        })
    }

    pub(super) fn profile_for_rerun(&self, earlier: &Instance) -> Result<Option<String>> {
        let choice = &self.given.profile;
        Ok(choice.named.clone().or(self.profile_of(earlier)?).or(choice.usual.clone()))
    }

    /// Gives an instance that is restarted its profile, which is the one that it had.
    pub(super) fn keep_profile(&self, instance: &mut Instance, execution_id: i64) -> Result<Operated<()>> {
        let (own, named) = (self.profile_of(instance)?, &self.given.profile.named);
        if let Some(own) = own.as_ref().filter(|own| named.as_ref().is_some_and(|named| named != *own))
            && (self.job.profiles.names().next().is_some() || self.tables.has_children(instance.id)?)
        {
            return Ok(Err(OperatorError::invalid(format_args!(
                "#{execution_id} has the profile `{own}`, which a restart keeps; leave out --profile, or use `rerun`"
            ))));
        }
        let choice = self.profile_for_rerun(instance)?;
        Ok(match self.job.track(choice.as_deref()) {
            Ok(track) if track.profile.is_some() => {
                self.tables.open_track(&track)?;
                instance.profile = track.profile;
                Ok(())
            }
            Ok(_) => {
                instance.child_profile = choice;
                Ok(())
            }
            Err(unknown) => Err(OperatorError::invalid(unknown)),
        })
    }
}
