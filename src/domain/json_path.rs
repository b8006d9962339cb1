//! Paths into JSON, as `json_get` takes them.

use std::collections::HashMap;

use serde_json::value::RawValue;

/// A path's parts are keys, or positions in an array from 0, with points between them.
pub(crate) fn json_at<'a>(whole: &'a RawValue, path: &str) -> Option<&'a RawValue> {
    path.split('.').try_fold(whole, |json, part| match serde_json::from_str::<HashMap<String, &RawValue>>(json.get()) {
        Ok(object) => object.get(part).copied(),
        Err(_) => serde_json::from_str::<Vec<&RawValue>>(json.get()).ok()?.get(part.parse::<usize>().ok()?).copied(),
    })
}
