//! The field in which a form asks for the job's profile.

use super::catalog::{Checked, Parameter};
use crate::engine::{Given, ProfileChoice};

/// With its value it becomes the command's option, where the other fields become parameters.
const NAME: &str = "--profile";

/// The job's parameters, after the field if it has profiles. `usual` is the console's own, which commands get too.
pub(super) fn with_parameters(job: &Checked, usual: Option<&str>) -> Vec<Parameter> {
    let default = job.profiles.iter().find(|name| Some(name.as_str()) == usual).cloned();
    let field = Parameter {
        name: NAME.into(),
        kind: "← or → picks one",
        is_required: default.is_none(),
        default,
        description: Some(job.profiles.join(", ")),
        choices: job.profiles.clone(),
        ..Parameter::default()
    };
    (!job.profiles.is_empty()).then_some(field).into_iter().chain(job.params.clone()).collect()
}

/// What a form's values give to work that the console does by itself.
pub(super) fn given(values: &[(String, String)], usual: Option<&str>) -> Given {
    let (typed, params): (Vec<_>, Vec<_>) = values.iter().cloned().partition(|(name, _)| name == NAME);
    let profile = typed.into_iter().map(|(_, value)| value).next().or(usual.map(String::from));
    Given::here(params, &ProfileChoice::exactly(profile))
}
