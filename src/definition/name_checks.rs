//! Whether a name in an expression means something where it stands.

use std::collections::{BTreeSet, HashMap};

use super::{
    format::Step,
    graph_checks::Spans,
    params::Params,
    setting::{Bare, Setting},
};
use crate::{
    domain::{Metrics, text::suggest},
    expr::Name,
};

/// What the job file declares.
pub(super) struct Declared<'a> {
    pub params: &'a Params,
    /// None to let any step's id pass.
    pub steps: Option<&'a HashMap<String, Step>>,
    pub spans: &'a HashMap<String, Spans>,
}

impl Declared<'_> {
    /// The fault, and a hint.
    pub fn fault_in(&self, name: &Name, setting: Setting) -> Option<(String, String)> {
        let params = &self.params.0;
        Some(match name {
            Name::Param(param) if !params.contains_key(param) => {
                (format!("unknown parameter `{param}`"), suggest(param, params.keys().map(String::as_str)))
            }
            Name::Step(..) | Name::Context(_) | Name::Secret(_) | Name::InstanceId | Name::ExecutionId if setting.in_params => (
                "a parameter is stored before anything runs, so it can't use steps, context, secrets or the job's ids".into(),
                "use them in the step".into(),
            ),
            Name::Step(id, _) => return self.fault_in_step_id(id),
            Name::Partition(key) if !setting.in_partition => (
                format!("`partition.{key}` has no value here"),
                "it has one only in what each partition runs".into(),
            ),
            Name::Source(_) if setting.bare != Bare::Field => (
                "`source` has no value here, since there is no item".into(),
                "use it in an expression of `process`, `when` or `sums`".into(),
            ),
            Name::File(_) if !setting.sees_file => (
                "`file` has no value here".into(),
                "use it in a writer's `path` or `footer`, or in the templates of `text` and `xml`".into(),
            ),
            Name::ItemNumber | Name::GroupNumber if !setting.in_layout => (
                "`item_number()` and `group_number()` have no value here".into(),
                "use them in the templates of a `text` or `xml` writer".into(),
            ),
            Name::Bare(bare) => return self.fault_in_bare_name(bare, setting.bare),
            _ => return None,
        })
    }

    fn fault_in_step_id(&self, id: &str) -> Option<(String, String)> {
        let steps = self.steps.filter(|steps| !steps.contains_key(id))?;
        Some(match self.spans.contains_key(id) {
            true => (format!("unknown step `{id}`: a flow, split or decision has no record"), "name a step".into()),
            false => {
                (format!("unknown step `{id}`"), suggest(id, steps.keys().map(String::as_str).collect::<BTreeSet<_>>()))
            }
        })
    }

    fn fault_in_bare_name(&self, name: &str, meaning: Bare) -> Option<(String, String)> {
        let unknown = format!("unknown name `{name}`");
        Some(match meaning {
            Bare::Metric if !Metrics::NAMES.contains(&name) => (unknown, suggest(name, Metrics::NAMES)),
            Bare::Nothing if self.params.0.contains_key(name) => (unknown, format!("write params.{name}")),
            Bare::Nothing => (
                format!("{unknown}: there are no fields here"),
                format!("text is written '{name}', and a step's value steps.ID.{name}"),
            ),
            _ => return None,
        })
    }
}
