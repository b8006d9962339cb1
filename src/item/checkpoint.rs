use std::{fmt, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value as Json;

use crate::domain::{At, Result};

/// What a component needs to carry on after a restart. The default holds nothing.
///
/// ```
/// let checkpoint = batch_tui::Checkpoint::of(42_u64);
/// assert_eq!(checkpoint.get::<u64>().unwrap(), Some(42));
/// assert_eq!(batch_tui::Checkpoint::default().get::<u64>().unwrap(), None);
/// ```
#[derive(Clone, Default)]
pub struct Checkpoint(Option<Arc<dyn Fn() -> serde_json::Result<Json> + Send + Sync>>);

impl Checkpoint {
    /// Keeps a state. It is turned into JSON only if it comes to be stored.
    pub fn of(state: impl Serialize + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(move || serde_json::to_value(&state))))
    }

    /// For a state that costs something to work out.
    pub(crate) fn lazy(state: impl Fn() -> serde_json::Result<Json> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(state)))
    }

    /// The state, or None when the step starts from scratch.
    pub fn get<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        serde_json::from_value(self.to_json()?).at("the checkpoint can't be read")
    }

    pub(crate) fn to_json(&self) -> Result<Json> {
        self.0.as_ref().map_or(Ok(Json::Null), |state| state().at("the checkpoint can't be stored"))
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Checkpoint").field(&self.to_json()).finish()
    }
}

impl Serialize for Checkpoint {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_json().map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> serde::Deserialize<'de> for Checkpoint {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Json::deserialize(deserializer).map(Self::of)
    }
}
