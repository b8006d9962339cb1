use std::{collections::BTreeMap, path::PathBuf};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::profile::ProfileChoice;
use crate::{
    definition::{Job, LostPasswords, Sources},
    domain::{At, Context, Error, Result, Secrets, Value, Zone, schedule::InstanceSlot},
    expr::{Name, Scope},
    repository::{Instance, Tables},
};

/// Parameters as they were typed, and the profile.
#[derive(Default)]
pub(crate) struct Given {
    pub values: Vec<(String, String)>,
    /// Where a relative path starts.
    pub folder: PathBuf,
    pub profile: ProfileChoice,
}

impl Given {
    pub fn here<S: Into<String>>(values: impl IntoIterator<Item = (S, S)>, profile: &ProfileChoice) -> Self {
        let values = values.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        Self { values, folder: std::env::current_dir().unwrap_or_default(), profile: profile.clone() }
    }

    /// For a slot, which has no parameters.
    pub fn only(profile: Option<&str>) -> Self {
        Self { profile: ProfileChoice::exactly(profile.map(String::from)), ..Self::default() }
    }
}

/// What is fixed when an execution is launched. A remote worker gets a copy.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Facts {
    pub job_name: String,
    pub instance_id: i64,
    pub execution_id: i64,
    /// Whether the execution that this one restarts was killed.
    pub follows_crash: bool,
    /// The slot, where there is one.
    pub launched_at: DateTime<Utc>,
    pub slot: Option<InstanceSlot>,
    /// The instance's own, or the one that it passes on.
    pub profile: Option<String>,
    /// Each value, or why it has none. That fails only a step that needs it, as a missing secret does.
    profile_values: BTreeMap<String, Result<Value<'static>, String>>,
    /// The name under which all is kept that is separate for each profile.
    pub track: String,
    pub zone: Zone,
    pub params: Context,
    pub previous: Context,
    pub variables: BTreeMap<String, String>,
    pub secrets: Secrets,
    pub lost_passwords: LostPasswords,
}

impl Facts {
    /// For an execution that stores nothing.
    pub fn gather(job: &Job, instance: &Instance) -> Result<Self> {
        Self::gather_onto(Secrets::default(), job, instance)
    }

    /// All but the parameters and the execution's id. `secrets` has the repository's key, and a parent job's secrets.
    pub fn gather_onto(mut secrets: Secrets, job: &Job, instance: &Instance) -> Result<Self> {
        for name in &secret_names(job, instance) {
            secrets.add(name, read_secret(name)?);
        }
        secrets.hide_earlier_values(&instance.previous)?;
        Ok(Self::with_secrets(secrets, job, instance))
    }

    /// The same, without the secrets that can't be read.
    pub fn gather_available(mut secrets: Secrets, job: &Job, instance: &Instance) -> Self {
        for name in &secret_names(job, instance) {
            secrets.add(name, read_secret(name).unwrap_or_default());
        }
        let _ = secrets.hide_earlier_values(&instance.previous);
        Self::with_secrets(secrets, job, instance)
    }

    fn with_secrets(secrets: Secrets, job: &Job, instance: &Instance) -> Self {
        let of_profile =
            profile_names(job, instance).filter_map(|name| if let Name::Env(name) = name { Some(name) } else { None });
        let variables = job.variables.iter().cloned().chain(of_profile);
        let mut facts = Self {
            job_name: job.outline.name.clone(),
            instance_id: instance.id,
            execution_id: 0,
            follows_crash: false,
            launched_at: instance.logical_time(),
            slot: instance.slot,
            zone: job.zone,
            params: Context::default(),
            previous: secrets.unseal_context(&instance.previous),
            profile: instance.choice().map(String::from),
            profile_values: BTreeMap::new(),
            track: instance.track.clone(),
            variables: variables.filter_map(|name| std::env::var(&name).ok().map(|value| (name, value))).collect(),
            secrets,
            lost_passwords: job.lost_passwords.clone(),
        };
        facts.evaluate_profile(job);
        facts
    }

    /// A parameter may use some of the profile's values, and the others may use parameters.
    pub fn set_params(&mut self, job: &Job, params: Context) {
        self.params = params;
        self.evaluate_profile(job);
    }

    fn evaluate_profile(&mut self, job: &Job) {
        let values = job.profiles.values(self.profile.as_deref());
        let values = values.map(|(key, value)| (key.clone(), value.evaluate(self).map_err(|error| error.to_string())));
        self.profile_values = values.collect();
    }

    /// `kept` has the values of the execution that is restarted or rerun.
    pub fn resolve_params(&mut self, tables: &Tables, job: &Job, given: &Given, kept: &Context) -> Result<()> {
        let latest = tables.latest_params(&self.track)?;
        let sources = Sources { given: (&given.values, &given.folder), kept, latest: &latest, secrets: &self.secrets };
        self.set_params(job, job.params.resolve(&sources, job.folder(), self)?);
        Ok(())
    }
}

/// Those in the values that the job takes from the instance's profile.
fn profile_names(job: &Job, instance: &Instance) -> impl Iterator<Item = Name> {
    job.profiles.values(instance.profile.as_deref()).flat_map(|(_, value)| value.names())
}

fn secret_names(job: &Job, instance: &Instance) -> Vec<String> {
    let of_profile =
        profile_names(job, instance).filter_map(|name| if let Name::Secret(name) = name { Some(name) } else { None });
    job.secrets.iter().cloned().chain(of_profile).collect()
}

fn read_secret(name: &str) -> Result<Option<String>> {
    match (std::env::var(name), std::env::var_os(format!("{name}_FILE"))) {
        (Ok(value), _) => Ok(Some(value)),
        (_, None) => Ok(None),
        (_, Some(file)) => {
            let content = std::fs::read_to_string(&file).at(format_args!("{name}_FILE ({})", file.display()))?;
            Ok(Some(content.trim_end_matches(['\n', '\r']).into()))
        }
    }
}

impl Scope for Facts {
    fn value(&self, name: &Name) -> Result<Value<'static>> {
        Ok(match name {
            Name::Param(param) => self
                .params
                .get(param)
                .cloned()
                .ok_or_else(|| Error::fatal(format_args!("unknown parameter `{param}`")))?,
            Name::Env(variable) => self.variables.get(variable).cloned().into(),
            Name::Secret(secret) => self.secrets.get(secret).map(String::from).into(),
            Name::Profile(key) => match self.profile_values.get(key) {
                Some(value) => {
                    let profile = self.profile.as_deref().unwrap_or_default();
                    value.clone().map_err(Error::fatal).at(format_args!("profile `{profile}`"))?
                }
                None => return Err(name.unavailable()),
            },
            Name::Job => self.job_name.clone().into(),
            Name::InstanceId => self.instance_id.into(),
            Name::ExecutionId => self.execution_id.into(),
            Name::Previous(key) => self.previous.get_or_null(key),
            other => return Err(other.unavailable()),
        })
    }

    fn zone(&self) -> Zone {
        self.zone
    }

    fn launched_at(&self) -> DateTime<Utc> {
        self.launched_at
    }
}
