//! The custom components that a program has registered, and the `use` entries of a job that name them.

use std::{any::Any, cell::RefCell, collections::BTreeMap, sync::Arc};

use saphyr_parser::ScalarStyle;
use serde::de::DeserializeOwned;

use super::role::Role;
use super::{
    diagnostic::{Diagnostic, Span},
    reading::{Findings, NodeReader},
    yaml::{Node, Shape},
};
use crate::{
    domain::{At, Error, Result, guard, text::suggest},
    expr::{Scope, Template},
    item::{Components, ItemProcessor, ItemReader, ItemWriter, Use},
    task::{Decider, Listener, Partitioner, Tasklet},
};

type MakeComponent = Box<dyn FnOnce() -> Box<dyn Any>>;

/// Reads the options.
type Factory = Arc<dyn Fn(NodeReader) -> Result<MakeComponent, Diagnostic> + Send + Sync>;

/// The components and listeners that a program adds to batch-tui.
///
/// Each is registered with a function from its options to the component. The options are the job's `with`,
/// deserialised into any type; `()` takes none. The function is called each time a step, or a partition, starts.
///
/// ```
/// use batch_tui::{Outcome, Registry, Result, StepContext, Tasklet};
///
/// #[derive(serde::Deserialize)]
/// struct Greet {
///     who: String,
/// }
///
/// impl Tasklet for Greet {
///     fn execute(&mut self, step: &StepContext) -> Result<Outcome> {
///         step.log(format!("hello, {}", self.who));
///         Ok(Outcome::Done)
///     }
/// }
///
/// // For `use: {name: greet, with: {who: world}}`.
/// let registry = Registry::new().tasklet("greet", |greet: Greet| greet);
/// ```
#[derive(Clone, Default)]
pub struct Registry {
    factories: BTreeMap<(Role, String), Factory>,
    pub(crate) listeners: Vec<Arc<dyn Listener>>,
}

macro_rules! registrations {
    ($($(#[$doc:meta])* $method:ident: $role:ident, $kind:ident;)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $method<O, C>(self, name: &str, make: impl Fn(O) -> C + Send + Sync + 'static) -> Self
        where
            O: DeserializeOwned + 'static,
            C: $kind + 'static,
        {
            self.register(Role::$role, name, move |options| Box::new(make(options)) as Box<dyn $kind>)
        }
    )*};
}

impl Registry {
    /// An empty registry: jobs can use the built-in components only.
    pub fn new() -> Self {
        Self::default()
    }

    registrations! {
        /// Adds a reader, for `read: {use: ...}`.
        reader: Reader, ItemReader;
        /// Adds a processor, for `process: [{use: ...}]`.
        processor: Processor, ItemProcessor;
        /// Adds a writer, for `write: [{use: ...}]`.
        writer: Writer, ItemWriter;
        /// Adds a tasklet, for a step whose body is `use`.
        tasklet: Tasklet, Tasklet;
        /// Adds a decider, for `decision: {use: ...}`.
        decider: Decider, Decider;
        /// Adds a partitioner, for `partition: {use: ...}`.
        partitioner: Partitioner, Partitioner;
    }

    /// Adds a listener, which hears about every job.
    #[must_use]
    pub fn listener(mut self, listener: impl Listener + 'static) -> Self {
        self.listeners.push(Arc::new(listener));
        self
    }

    fn register<O: DeserializeOwned + 'static, B: 'static>(
        mut self,
        role: Role,
        name: &str,
        make: impl Fn(O) -> B + Send + Sync + 'static,
    ) -> Self {
        let make = Arc::new(make);
        let factory: Factory = Arc::new(move |with| {
            let (options, make) = (O::deserialize(with)?, make.clone());
            Ok(Box::new(move || Box::new(make(options))))
        });
        self.factories.insert((role, name.into()), factory);
        self
    }
}

/// A job's `use` entries, by number.
#[derive(Default)]
pub(super) struct Uses(Vec<(String, Factory, Node)>);

fn read_options(factory: &Factory, with: &Node) -> Result<MakeComponent, Vec<Diagnostic>> {
    let findings = RefCell::new(Findings::default());
    let read = guard(|| Ok(factory(NodeReader::of_component(with, &findings))));
    let (read, mut errors) =
        (read.unwrap_or_else(|panic| Err(serde::de::Error::custom(panic))), findings.into_inner().errors);
    match read {
        Ok(make) if errors.is_empty() => return Ok(make),
        other => errors.extend(other.err().map(|error| Diagnostic { span: error.span.or(Some(with.span)), ..error })),
    }
    Err(errors)
}

impl Uses {
    pub fn check(found: &[(Role, Node)], registry: &Registry, errors: &mut Vec<Diagnostic>) -> Self {
        let mut uses = Self::default();
        for (role, node) in found {
            let Some((name, span)) = node.get("name").and_then(|name| Some((name.text()?, name.span))) else {
                errors.push(
                    Diagnostic::error(node.span, "the key `name` is missing").hint("name a registered component"),
                );
                continue;
            };
            let Some(factory) = registry.factories.get(&(*role, name.into())) else {
                let known: Vec<&str> =
                    registry.factories.keys().filter(|key| key.0 == *role).map(|key| key.1.as_str()).collect();
                let hint = if known.is_empty() {
                    "this program has none; they are registered through the Rust library".into()
                } else {
                    suggest(name, known)
                };
                errors.push(
                    Diagnostic::error(span, format!("unknown {} `{name}`", format!("{role:?}").to_lowercase()))
                        .hint(hint),
                );
                continue;
            };
            let with = node
                .get("with")
                .cloned()
                .unwrap_or_else(|| node.with_shape(Shape::Scalar("".into(), ScalarStyle::Plain)));
            // A template's value can be checked only when the step starts.
            let is_real = |error: &Diagnostic| !error.to_string().contains("${{") && !with.has_template_at(error.span);
            errors.extend(read_options(factory, &with).err().into_iter().flatten().filter(is_real));
            uses.0.push((name.into(), factory.clone(), with));
        }
        uses
    }
}

impl Node {
    fn has_template_at(&self, span: Option<Span>) -> bool {
        match &self.shape {
            Shape::Scalar(text, _) => Some(self.span) == span && text.contains("${{"),
            Shape::List(items) => items.iter().any(|item| item.has_template_at(span)),
            Shape::Map(entries) => entries.iter().any(|(_, value)| value.has_template_at(span)),
        }
    }
}

impl Components for Uses {
    fn build(&self, component: Use, scope: &dyn Scope) -> Result<Box<dyn Any>> {
        let (name, factory, with) = self.0.get(component.0).ok_or_else(|| Error::fatal("the component is unknown"))?;
        let render = |text: &str, style| {
            if !text.contains("${{") {
                return Ok(Shape::Scalar(text.into(), style));
            }
            let value = text.parse::<Template>().map_err(Error::fatal)?.value(scope)?;
            let style = if value.as_str().is_some() { ScalarStyle::DoubleQuoted } else { ScalarStyle::Plain };
            Ok::<_, Error>(Shape::Scalar(value.to_string().into(), style))
        };
        let options = read_options(factory, &with.map_scalars(&render)?);
        let make = options.map_err(|errors| Error::fatal(errors.first().map(ToString::to_string).unwrap_or_default()));
        Ok(make.at(format_args!("the options of `{name}`"))?())
    }
}
