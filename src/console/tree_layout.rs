//! Lays an execution's records over its job's outline.

use super::{
    records::Records,
    tree::{Absence, Row, RowState, Tree, counts},
};
use crate::domain::{
    JobExecution, Status, StepPath,
    outline::{Element, Kind, Outline, Route, RuleTarget, StepOutline, reachable, successors},
    text::grouped,
};

/// A step with more partitions than this starts out folded.
const UNFOLDED_PARTITIONS: u64 = 16;

impl Tree {
    pub fn build(outline: &Outline, execution: Option<&JobExecution>, records: &Records) -> Self {
        let mut builder = Builder { records, execution_id: execution.map_or(0, |it| it.id), rows: Vec::new() };
        let state = execution.map_or(RowState::Absent(Absence::Pending), |execution| RowState::Job(execution.status));
        let root = builder.push(None, String::new(), &outline.name, "job file", state);
        builder.rows[root].span = execution.map(|execution| (execution.started_at, execution.ended_at));
        let start = execution.and_then(|execution| outline.position(execution.began_at.as_deref()?));
        let ahead = execution.map_or(Absence::Pending, |execution| ahead_of(execution.status));
        builder.list(root, &outline.elements, "", start.unwrap_or(0), ahead);
        builder.close(root);

        let mut tree = Self { rows: builder.rows, ..Self::default() };
        for (at, row) in tree.rows.iter().enumerate() {
            let RowState::Ran(step) = &row.state else { continue };
            tree.largest = std::array::from_fn(|n| tree.largest[n].max(counts(&step.metrics)[n]));
            if row.end == at + 1 {
                tree.metrics += step.metrics;
            }
        }
        tree
    }
}

/// What becomes of the elements that control had yet to reach, inside something with this status.
fn ahead_of(status: Status) -> Absence {
    match status {
        Status::Completed => Absence::NotTaken,
        status if status.is_running() => Absence::Pending,
        _ => Absence::NotReached,
    }
}

struct Builder<'a> {
    records: &'a Records,
    execution_id: i64,
    rows: Vec<Row>,
}

impl Builder<'_> {
    fn push(&mut self, parent: Option<usize>, key: String, label: &str, kind: &str, state: RowState) -> usize {
        let span = if let RowState::Ran(step) = &state { Some((step.started_at, step.ended_at)) } else { None };
        let fraction = if let RowState::Ran(step) = &state { step.progress.fraction } else { None };
        let (label, kind, end) = (label.into(), kind.into(), self.rows.len() + 1);
        let starts_folded = matches!(state, RowState::Kept(_));
        self.rows.push(Row { key, label, kind, state, parent, end, starts_folded, span, partitions: None, fraction });
        end - 1
    }

    fn close(&mut self, at: usize) {
        self.rows[at].end = self.rows.len();
    }

    fn state_of(&self, name: &str) -> Option<RowState> {
        self.records.steps.get(name).and_then(|step| match step.status {
            _ if step.execution_id == self.execution_id => Some(RowState::Ran(step.clone())),
            Status::Completed => Some(RowState::Kept(step.clone())),
            _ => None,
        })
    }

    fn has_record(&self, element: &Element, suffix: &str) -> bool {
        let name = format!("{}{suffix}", element.id);
        match &element.kind {
            Kind::Step(_) => self.state_of(&name).is_some(),
            Kind::Decision => self.records.decisions.contains_key(&name),
            _ => element.lists().into_iter().flatten().any(|inner| self.has_record(inner, suffix)),
        }
    }

    /// The elements of a list that control may still reach, or might have if the execution had gone on.
    fn still_open(&self, list: &[Element], suffix: &str, start: usize) -> Vec<bool> {
        let visited: Vec<bool> = list.iter().map(|element| self.has_record(element, suffix)).collect();
        if !visited.get(start).is_some_and(|visited| *visited) {
            return reachable(list, start);
        }
        let (successors, mut at) = (successors(list), start);
        for _ in list {
            at = successors[at].iter().copied().find(|&next| visited[next]).unwrap_or(at);
        }
        let name = format!("{}{suffix}", list[at].id);
        let ended = self.records.steps.get(&name).filter(|step| step.status == Status::Completed);
        let decided = self.records.decisions.get(&name).map(|decision| &decision.exit_status);
        let next = match ended.map(|step| &step.exit_status).or(decided).map(|exit| list[at].route(exit, false)) {
            Some(Route::FallThrough) => at + 1,
            Some(Route::To(RuleTarget::Element(id))) => list.iter().position(|next| next.id == *id).unwrap_or(at),
            Some(Route::To(RuleTarget::Leave)) => list.len(),
            _ => at,
        };
        reachable(list, next)
    }

    /// `suffix` is `:NAME` for each partition around the list.
    fn list(&mut self, parent: usize, list: &[Element], suffix: &str, start: usize, ahead: Absence) {
        let open = if ahead == Absence::NotTaken { Vec::new() } else { self.still_open(list, suffix, start) };
        for (at, element) in list.iter().enumerate() {
            let absence = if open.get(at) == Some(&true) { ahead } else { Absence::NotTaken };
            let (name, absent) = (format!("{}{suffix}", element.id), RowState::Absent(absence));
            match &element.kind {
                Kind::Step(step) => self.step(parent, &element.id, step, suffix, absence),
                Kind::Decision => {
                    let decided = self.records.decisions.get(&name).map(|decision| {
                        let target = match element.route(&decision.exit_status, false) {
                            Route::To(target) => target.to_string(),
                            Route::FallThrough => list.get(at + 1).map_or("end".into(), |next| next.id.clone()),
                            Route::Unhandled => "no rule".into(),
                        };
                        RowState::Decided(decision.clone(), target)
                    });
                    self.push(Some(parent), name, &element.id, "decision", decided.unwrap_or(absent));
                }
                Kind::Flow(inner) => {
                    let flow = self.push(Some(parent), name, &element.id, "flow", absent);
                    self.list(flow, inner, suffix, 0, absence);
                    self.sum_up(flow);
                }
                Kind::Split(flows) => {
                    let split = self.push(Some(parent), name.clone(), &element.id, "split", absent.clone());
                    for (label, inner) in flows {
                        let flow = self.push(Some(split), format!("{name}/{label}"), label, "flow", absent.clone());
                        self.list(flow, inner, suffix, 0, absence);
                        self.sum_up(flow);
                    }
                    self.sum_up(split);
                }
            }
        }
    }

    /// Flows and splits have no records, so they take their status and times from what is inside them.
    fn sum_up(&mut self, at: usize) {
        self.close(at);
        let children = || self.rows[at + 1..].iter().filter(|row| row.parent == Some(at));
        let waits = children().any(|row| matches!(row.state, RowState::Absent(Absence::Pending)));
        let statuses = || children().filter_map(Row::status);
        let status = match &*self.rows[at].kind {
            _ if statuses().any(Status::is_running) || (waits && statuses().next().is_some()) => Some(Status::Started),
            "split" => statuses().max_by_key(|status| status.severity()),
            _ => children().filter(|row| row.status().is_some()).max_by_key(|row| row.span).and_then(Row::status),
        };
        let spans = || children().filter_map(|row| row.span);
        let end = spans().filter_map(|span| span.1).max().filter(|_| status != Some(Status::Started));
        self.rows[at].span = spans().map(|span| span.0).min().map(|start| (start, end));
        if let Some(status) = status {
            self.rows[at].state = RowState::Group(status);
        }
    }

    fn step(&mut self, parent: usize, id: &str, outline: &StepOutline, suffix: &str, absence: Absence) {
        let name = format!("{id}{suffix}");
        let state = self.state_of(&name).unwrap_or(RowState::Absent(absence));
        let at = self.push(Some(parent), name, id, &outline.body, state);
        let status = self.rows[at].status();
        if outline.partitioned && status.is_some() {
            self.partitions(at, id, outline);
        } else if !outline.inner.is_empty() {
            self.list(at, &outline.inner, suffix, 0, status.map_or(absence, ahead_of));
        }
        self.close(at);
    }

    fn partitions(&mut self, whole: usize, id: &str, outline: &StepOutline) {
        let (records, prefix) = (self.records, self.rows[whole].key.len() + 1);
        let names = records.partitions.get(&self.rows[whole].key).map_or(&[][..], Vec::as_slice);
        let planned = self.rows[whole].step().and_then(|step| step.progress.partitions);
        let all = planned.map_or(names.len() as u64, |(_, all)| all);
        let ahead = self.rows[whole].status().map_or(Absence::Pending, ahead_of);
        let (mut done, mut under_way) = (0, 0.0);
        for name in names {
            let state = self.state_of(name).unwrap_or(RowState::Absent(ahead));
            let at = self.push(Some(whole), name.clone(), &name[prefix..], &outline.body, state);
            let status = self.rows[at].status();
            match status {
                Some(Status::Completed) => done += 1,
                _ => under_way += self.rows[at].step().and_then(|step| step.progress.overall_fraction()).unwrap_or(0.0),
            }
            if !outline.inner.is_empty() {
                self.rows[at].starts_folded |= all > 4;
                self.list(at, &outline.inner, &name[id.len()..], 0, status.map_or(ahead, ahead_of));
                self.close(at);
            }
        }
        let waiting = all.saturating_sub(names.len() as u64);
        if waiting > 0 {
            let (key, label) = (StepPath(&self.rows[whole].key).partition(""), grouped(waiting) + " more");
            self.push(Some(whole), key, &label, "partitions", RowState::Absent(ahead));
        }
        let row = &mut self.rows[whole];
        row.starts_folded |= all > UNFOLDED_PARTITIONS;
        (row.partitions, row.fraction) = (Some((done, all)), (all > 0).then(|| (done as f64 + under_way) / all as f64));
    }
}
