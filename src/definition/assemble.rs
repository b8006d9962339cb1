//! Builds a job from its parsed file, and checks what one option alone can't show.

use std::{
    cell::RefCell,
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Deserialize;

use super::{
    deep_stack,
    diagnostic::{Diagnostic, Invalid, Span, refuse},
    doubts::Doubts,
    format::{Body, ElementFile, Elements, JobFile, Located, Partitioning, Remote, Step},
    graph_checks::{self, Spans},
    job::Job,
    job_tests,
    name_checks::Declared,
    params::{Param, ParamType, Params},
    profiles::{Profiles, Usage},
    reading::{Findings, NodeReader},
    registry::{Registry, Uses},
    schedule::{Surroundings, unused_on_late},
    setting::Setting,
    yaml,
};
use crate::{
    domain::{
        Zone,
        outline::{Element, Kind, Outline, StepOutline},
    },
    expr::Name,
    task::{Decision, Plan},
};

const MAX_NESTING: usize = 32;
const MAX_ELEMENTS: usize = 50_000;
const MAX_FLOWS_IN_SPLIT: usize = 1000;

pub(super) fn job(source: String, file: PathBuf, shown: &str, registry: &Registry) -> Result<Job, Invalid> {
    deep_stack::run(|| read(source, file, shown, registry))
        .map_err(|error| Invalid::new(format!("error: {shown}: {error}")))?
}

fn read(source: String, file: PathBuf, shown: &str, registry: &Registry) -> Result<Job, Invalid> {
    let mut errors = Vec::new();
    let root = yaml::parse(&source, &mut errors).map_err(|error| error.refuse(shown, &source))?;
    let findings = RefCell::new(Findings::default());
    let parsed = JobFile::deserialize(NodeReader::new(&root, &findings));
    let findings = findings.into_inner();
    errors.extend(findings.errors);
    let parsed = parsed.map_err(|error| refuse(errors.iter().cloned().chain([error]).collect(), shown, &source))?;
    let components = Arc::new(Uses::check(&findings.components, registry, &mut errors));

    let mut parts = Parts { errors, ..Parts::default() };
    let zone = parts.zone(parsed.timezone);
    let name = parts.full_name(parsed.group, parsed.name);
    let exit_code_for =
        parsed.exit_code_for.iter().map(|(status, code)| (status.clone(), parts.exit_code(code))).collect();
    let params = parsed
        .params
        .into_iter()
        .map(|(name, param)| (name, param.0.map(|param| parts.param(param, zone)).unwrap_or_default()));
    let params = Params(params.collect());
    let elements = parts.list(parsed.steps, 1, false);
    let secrets = findings
        .names
        .iter()
        .filter_map(|(name, ..)| if let Name::Secret(name) = name { Some(name.clone()) } else { None });
    let variables = findings
        .names
        .iter()
        .filter_map(|(name, ..)| if let Name::Env(name) = name { Some(name.clone()) } else { None });
    parts.check_names(&findings.names, &params);
    let usages = findings.names.iter().filter_map(|(name, span, setting)| match name {
        Name::Profile(key) => Some(Usage { key: key.clone(), span: *span, is_in_params: setting.in_params }),
        _ => None,
    });
    let profiles =
        Profiles::of(parsed.profiles.and(root.get("profiles")), usages.collect(), &params, &mut parts.errors);
    let (restartable, confirm, concurrent) = (parsed.restartable.unwrap_or(true), parsed.confirm, parsed.concurrent);
    let previous = findings.names.iter().find(|(name, ..)| matches!(name, Name::Previous(_))).map(|(_, span, _)| *span);
    let surroundings = Surroundings { name: &name, zone, restartable, params: &params, previous };
    let schedule = parsed.schedule.and_then(|schedule| schedule.0);
    let (schedule, except_file) = schedule.map(|schedule| schedule.check(&surroundings, &mut parts.errors)).unzip();
    parts.errors.extend(unused_on_late(&root, schedule.as_ref()));
    let tests: Vec<_> = parsed.tests.into_iter().filter_map(|test| test.0).collect();
    if parts.is_whole() {
        parts.errors.extend(job_tests::faults(&tests, &elements, zone));
        graph_checks::check(&elements, &parts.spans, &parts.steps, &parts.decisions, &mut parts.errors);
        let job = Doubts { elements: &elements, spans: &parts.spans, steps: &parts.steps, decisions: &parts.decisions };
        parts.errors.extend(job.warnings(&parsed.exit_code_for));
    }
    let (warnings, errors): (Vec<_>, Vec<_>) = parts.errors.into_iter().partition(|found| found.is_warning);
    if !errors.is_empty() {
        return Err(refuse(errors, shown, &source));
    }
    Ok(Job {
        warnings: warnings.iter().take(20).map(|warning| warning.render(shown, &source)).collect(),
        outline: Outline { name, description: parsed.description, restartable, confirm, concurrent, elements },
        file,
        source,
        zone,
        exit_code_for,
        params,
        profiles,
        schedule,
        except_file: except_file.flatten(),
        listeners: parsed.listeners,
        steps: parts.steps,
        decisions: parts.decisions,
        secrets: secrets.collect(),
        variables: variables.collect(),
        components,
        tests: tests.into_iter().map(Arc::new).collect(),
        children: parts.children,
        lost_passwords: Default::default(),
    })
}

#[derive(Default)]
struct Parts {
    errors: Vec<Diagnostic>,
    steps: HashMap<String, Step>,
    decisions: HashMap<String, Decision>,
    spans: HashMap<String, Spans>,
    children: Vec<(String, Span)>,
    /// Whether an element is missing from the graph, so that checks of the graph would mislead.
    has_gaps: bool,
}

impl Parts {
    fn is_whole(&self) -> bool {
        !self.has_gaps
    }

    fn error(&mut self, span: Span, message: impl Into<String>, hint: impl Into<String>) {
        self.errors.push(Diagnostic::error(span, message).hint(hint));
    }

    fn check_names(&mut self, names: &[(Name, Span, Setting)], params: &Params) {
        for (name, span, setting) in names {
            // Suggesting an id is slow in a large job, and an id may be missing only because its step has an error.
            let checks_steps = self.is_whole() && self.errors.len() < 100;
            let declared = Declared { params, steps: checks_steps.then_some(&self.steps), spans: &self.spans };
            if let Some((fault, hint)) = declared.fault_in(name, *setting) {
                self.error(*span, fault, hint);
            }
        }
    }

    fn zone(&mut self, name: Option<Located<String>>) -> Zone {
        let zone = name.as_ref().and_then(|name| Zone::named(&name.value));
        if let (Some(name), None) = (name, zone) {
            self.error(
                name.span,
                format!("unknown time zone `{}`", name.value),
                "use an IANA name such as Europe/Berlin or UTC",
            );
        }
        zone.unwrap_or_default()
    }

    fn full_name(&mut self, group: Option<Located<String>>, name: Located<String>) -> String {
        let span = name.span;
        let full = group.into_iter().chain([name]).map(|part| part.value).collect::<Vec<_>>().join(".");
        if full.trim().is_empty() || full.contains(char::is_control) || full.parse::<i64>().is_ok() {
            self.error(
                span,
                format!("`{full}` can't be a job's name"),
                "use one line that is not just a number, which commands would take for an id",
            );
        }
        full
    }

    fn exit_code(&mut self, code: &Located<i64>) -> u8 {
        if !(10..=63).contains(&code.value) {
            self.error(code.span, format!("the exit code {} is reserved", code.value), "use one from 10 to 63");
        }
        code.value as u8
    }

    fn param(&mut self, Located { span, value: param }: Located<Param>, zone: Zone) -> Param {
        if param.increment && param.kind() != ParamType::Int {
            self.error(span, "`increment` needs a whole number", "use `type: int`");
        }
        let written = param.default.as_ref().map(|default| default.template()).filter(|default| default.is_literal());
        if let Some(Err(error)) = written.map(|default| param.kind().parse(default.source(), Path::new("/"), zone)) {
            let mut found = Diagnostic::error(span, format!("the default doesn't fit the type: {}", error.message()));
            found.hint = error.hints().last().cloned();
            self.errors.push(found);
        }
        param
    }

    fn list(&mut self, list: Elements, depth: usize, is_remote: bool) -> Vec<Element> {
        let (fault, hint) = match list.value.len() {
            0 => ("the list has no elements".into(), "add one"),
            _ if depth > MAX_NESTING => {
                (format!("the nesting is too deep, past {MAX_NESTING} lists"), "flatten it, or use a child job")
            }
            count if self.spans.len() + count > MAX_ELEMENTS => {
                (format!("the job has over {MAX_ELEMENTS} elements"), "use `partition`")
            }
            _ => {
                self.has_gaps |= list.value.iter().any(|element| element.0.is_none());
                return list
                    .value
                    .into_iter()
                    .filter_map(|element| element.0)
                    .map(|element| self.element(element, depth, is_remote))
                    .collect();
            }
        };
        self.error(list.span, fault, hint);
        self.has_gaps = true;
        Vec::new()
    }

    fn element(&mut self, mut file: ElementFile, depth: usize, is_remote: bool) -> Element {
        let (id, span) = (file.id.value.clone(), file.id.span);
        let (on, next) = (std::mem::take(&mut file.on), file.next.take());
        self.claim_id(&id, Spans { id: span, targets: on.values().chain(&next).map(|target| target.span).collect() });
        if is_remote && matches!(&file.partition, Some(Partitioning { plan: Plan::Inbox(_), .. })) {
            let fault = format!("`{id}`: an inbox can't be inside a remote partition, which has no repository");
            self.error(span, fault, "put `remote` beside `inbox`");
        }
        let is_remote = is_remote || file.partition.as_ref().is_some_and(|partition| partition.remote.is_some());
        if let Err(fault) = check_options(&file, !on.is_empty(), is_remote) {
            self.errors.push(Diagnostic::from_text(Some(span), &format!("`{id}`: {fault}")));
        }
        let is_retried =
            matches!(file.body, Body::Chunk(_) | Body::Workbook(_) | Body::Run(_) | Body::Sql(_) | Body::Use(_));
        let may_reach_server = matches!(file.body, Body::Move(_) | Body::WaitFor(_))
            || matches!(&file.partition, Some(Partitioning { plan: Plan::Files(_) | Plan::Inbox(_), .. }));
        if file.retry.is_some() && !is_retried && !may_reach_server && !is_remote {
            let message = format!("`retry` has no effect on `{id}`");
            self.errors.push(
                Diagnostic::warning(span, message)
                    .hint("it goes with chunk, workbook, run, sql, move, wait_for and use steps"),
            );
        }
        let kind = match file.body {
            Body::Flow(list) => Kind::Flow(self.list(list, depth + 1, is_remote)),
            Body::Split(flows) => Kind::Split(
                flows.into_iter().map(|(name, list)| (name, self.list(list, depth + 1, is_remote))).collect(),
            ),
            Body::Decision(decision) => {
                self.decisions.insert(id.clone(), decision);
                Kind::Decision
            }
            _ => Kind::Step(self.step(file, depth, is_remote)),
        };
        let on = on.into_iter().map(|(pattern, target)| (pattern, target.value.0)).collect();
        Element { id, kind, on, next: next.map(|target| target.value.0) }
    }

    fn step(&mut self, mut step: Step, depth: usize, is_remote: bool) -> StepOutline {
        let inner = match &mut step.body {
            Body::FlowStep(list) => {
                self.list(Located { span: list.span, value: std::mem::take(&mut list.value) }, depth + 1, is_remote)
            }
            Body::Job(child) if child.file.value.template().is_literal() => {
                self.children.push((child.file.value.template().source().into(), child.file.span));
                Vec::new()
            }
            _ => Vec::new(),
        };
        let again = step
            .allow_start_if_complete
            .as_ref()
            .is_some_and(|again| again.template().source().eq_ignore_ascii_case("true"));
        let outline = StepOutline {
            body: step.body.key().into(),
            partitioned: step.partition.is_some(),
            allow_start_if_complete: again,
            inner,
        };
        self.steps.insert(step.id.value.clone(), step);
        outline
    }

    fn claim_id(&mut self, id: &str, spans: Spans) {
        let span = spans.id;
        if id.is_empty() || !id.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-') {
            self.error(span, format!("`{id}` can't be an id"), "use letters, digits, _ and -");
        } else if matches!(id, "end" | "fail" | "stop" | "leave") {
            self.error(span, format!("the id `{id}` is reserved for transitions"), "choose another");
        }
        if let Some(first) = self.spans.insert(id.into(), spans) {
            self.error(
                span,
                format!("the id `{id}` is repeated"),
                format!("line {} has it too, and ids are unique in a job", first.id.line),
            );
            self.has_gaps = true;
        }
    }
}

/// Options that don't go with the element's body.
fn check_options(file: &ElementFile, has_rules: bool, is_remote: bool) -> Result<(), String> {
    let body = file.body.key();
    let of_steps = [
        ("allow_start_if_complete", file.allow_start_if_complete.is_some()),
        ("start_limit", file.start_limit.is_some()),
        ("timeout", file.timeout.is_some()),
        ("retry", file.retry.is_some()),
        ("repeat", file.repeat.is_some()),
        ("promote", !file.promote.is_empty()),
        ("env", !file.env.is_empty()),
        ("listeners", !file.listeners.is_empty()),
        ("partition", file.partition.is_some()),
    ];
    if let (Some((key, _)), "flow" | "split" | "decision") = (of_steps.iter().find(|option| option.1), body) {
        return Err(format!(
            "a {body} is not a step, so it takes no `{key}`; put it in a `flow_step`, or move the key to a step"
        ));
    }
    if let Some(name) = file.env.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
        return Err(format!("`{name}` can't name an environment variable; use letters, digits and _"));
    }
    let unplanned =
        matches!(&file.partition, Some(Partitioning { remote: Some(Remote::Command(words)), .. }) if words.is_empty());
    let checked = match &file.body {
        _ if file.listeners.on_late.is_some() => {
            Err("`on_late` is about a slot, not a step; move it to the job's `listeners`")
        }
        _ if unplanned => Err("`remote.command` is empty; name a launcher, such as [ssh, HOST]"),
        _ if file.repeat.is_some() && !matches!(body, "run" | "sql" | "use") => {
            Err("`repeat` goes only with `run`, `sql` and `use`; remove it")
        }
        _ if !file.exit_status_for.is_empty() && body != "run" => {
            Err("`exit_status_for` goes only with `run`; remove it")
        }
        Body::Job(_) if is_remote => {
            Err("a `job` step can't be remote, because only the coordinator opens the repository; remove `remote`")
        }
        Body::Split(_) if has_rules => Err("a split takes `next` but no `on`; put a decision after it"),
        Body::Split(flows) if flows.is_empty() || flows.len() > MAX_FLOWS_IN_SPLIT => {
            Err("a split takes from 1 to 1,000 flows; for more, use `partition`")
        }
        Body::Decision(decision) => decision.check(),
        Body::Chunk(chunk) => chunk.check(is_remote),
        Body::Workbook(report) => return report.check(),
        _ => Ok(()),
    };
    checked.map_err(String::from)
}
