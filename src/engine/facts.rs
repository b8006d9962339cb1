use std::{collections::BTreeMap, path::PathBuf};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::{
    definition::{Job, LostPasswords, Sources},
    domain::{At, Context, Error, Result, Secrets, Value, Zone, schedule::InstanceSlot},
    expr::{Name, Scope},
    repository::{Instance, Tables},
};

/// Parameters as they were typed.
#[derive(Default)]
pub(crate) struct Given {
    pub values: Vec<(String, String)>,
    /// Where a relative path starts.
    pub folder: PathBuf,
}

impl Given {
    pub fn here<S: Into<String>>(values: impl IntoIterator<Item = (S, S)>) -> Self {
        let values = values.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        Self { values, folder: std::env::current_dir().unwrap_or_default() }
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
        for name in &job.secrets {
            secrets.add(name, read_secret(name)?);
        }
        secrets.hide_earlier_values(&instance.previous)?;
        Ok(Self::with_secrets(secrets, job, instance))
    }

    /// The same, without the secrets that can't be read.
    pub fn gather_available(mut secrets: Secrets, job: &Job, instance: &Instance) -> Self {
        for name in &job.secrets {
            secrets.add(name, read_secret(name).unwrap_or_default());
        }
        let _ = secrets.hide_earlier_values(&instance.previous);
        Self::with_secrets(secrets, job, instance)
    }

    fn with_secrets(secrets: Secrets, job: &Job, instance: &Instance) -> Self {
        Self {
            job_name: job.outline.name.clone(),
            instance_id: instance.id,
            execution_id: 0,
            follows_crash: false,
            launched_at: instance.logical_time(),
            slot: instance.slot,
            zone: job.zone,
            params: Context::default(),
            previous: secrets.unseal_context(&instance.previous),
            variables: job
                .variables
                .iter()
                .filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)))
                .collect(),
            secrets,
            lost_passwords: job.lost_passwords.clone(),
        }
    }

    /// `kept` has the values of the execution that is restarted or rerun.
    pub fn resolve_params(&mut self, tables: &Tables, job: &Job, given: &Given, kept: &Context) -> Result<()> {
        let latest = tables.latest_params(&job.outline.name)?;
        let sources = Sources { given: (&given.values, &given.folder), kept, latest: &latest, secrets: &self.secrets };
        self.params = job.params.resolve(&sources, job.folder(), self)?;
        Ok(())
    }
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
