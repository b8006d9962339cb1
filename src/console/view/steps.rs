//! The tree of steps, with their counts and the timeline.

use chrono::{DateTime, Utc};
use ratatui::{
    Frame,
    layout::Rect,
    style::Style,
    text::{Line, Span},
    widgets::Paragraph,
};

use super::{
    text::{cell, fit, gap, pairs, right, span, total_width, width},
    theme,
    times::slot_time,
};
use crate::{
    console::{
        commands::Pane,
        state::{App, Subject},
        tree::{Absence, Row, RowState, counts},
    },
    domain::{
        StepExecution, Wait, in_profile,
        text::{elapsed, grouped},
    },
};

const COUNT_HEADINGS: [&str; 4] = ["READ", "WRITE", "FILTER", "SKIP"];
const STATUS_WIDTH: usize = 11;
const NARROWEST_NAME: usize = 12;
const NARROWEST_TIMELINE: usize = 8;
/// For "pass 2/3 45%".
const SHORT_PASS_WIDTH: usize = 13;

/// A width of 0 leaves the column out.
struct Columns {
    name: usize,
    counts: [usize; 4],
    time: usize,
    timeline: usize,
}

impl Columns {
    fn new(app: &App, longest_name: usize, room: usize) -> Self {
        let largest = app.snapshot.tree.largest;
        let mut counts: [usize; 4] =
            std::array::from_fn(|n| grouped(largest[n]).len().max(COUNT_HEADINGS[n].len()) + 1);
        let is_long = app.snapshot.execution.as_ref().is_some_and(|it| it.duration(app.now).as_secs() >= 3600);
        let mut time = if is_long { 9 } else { 6 };
        if room >= longest_name + counts.iter().sum::<usize>() + 44 {
            (counts, time) = (counts.map(|width| width + 1), time + 1);
        }
        let left =
            |counts: &[usize; 4], time| room.saturating_sub(2 + STATUS_WIDTH + counts.iter().sum::<usize>() + time);
        if left(&counts, time) < NARROWEST_NAME + 4 {
            counts[2] = 0;
        }
        if left(&counts, time) < NARROWEST_NAME {
            time = 0;
        }
        let left = left(&counts, time);
        let name =
            (longest_name + 1).max(NARROWEST_NAME).min(left.saturating_sub(NARROWEST_TIMELINE + 3).max(24)).min(left);
        match (left - name).checked_sub(3).filter(|timeline| *timeline >= NARROWEST_TIMELINE) {
            Some(timeline) => Self { name, counts, time, timeline },
            None => Self { name: left.saturating_sub(1), counts, time, timeline: 0 },
        }
    }

    fn counts_width(&self) -> usize {
        self.counts.iter().sum()
    }

    /// Of everything before the timeline.
    fn table_width(&self) -> usize {
        3 + self.name + STATUS_WIDTH + self.counts_width() + self.time
    }
}

pub(super) fn draw(frame: &mut Frame, area: Rect, app: &App) {
    let has_focus = app.pane == Pane::Main;
    let inner = theme::pane_of(frame, area, title(app, usize::from(area.width)), app, Pane::Main);
    let window = app.viewports.steps.window(app.visible.len(), inner.height.saturating_sub(1), Some(app.cursor));
    app.clickables.add_rows(Rect { y: inner.y + 1, height: 1, ..inner }, Pane::Main, window.clone());
    let names: Vec<_> = window.clone().map(|at| name(app, app.visible[at])).collect();
    let longest = names.iter().map(|name| total_width(name)).max().unwrap_or(0);
    let (columns, room) = (Columns::new(app, longest, usize::from(inner.width)), usize::from(inner.width));

    let mut lines = vec![heading(&columns)];
    for (at, name) in window.zip(names) {
        let row = &app.snapshot.tree.rows[app.visible[at]];
        // A pass takes the place of the timeline, or where that is too narrow, the end of the name's.
        let has_room_for_pass = columns.timeline >= SHORT_PASS_WIDTH;
        let beside_name = pass(row, SHORT_PASS_WIDTH.min(columns.name)).filter(|_| !has_room_for_pass);
        let name = fit(name, columns.name - beside_name.as_ref().map_or(0, Span::width));
        let spans = [name, beside_name.into_iter().chain([gap(1)]).collect(), cells(app, row, &columns)].concat();
        let width = if matches!(row.state, RowState::Decided(..)) { room } else { columns.table_width() };
        let mut spans = theme::row(spans, width, at == app.cursor, has_focus);
        let last = pass(row, columns.timeline)
            .or_else(|| wait_beside_counts(row, columns.timeline))
            .filter(|_| has_room_for_pass)
            .or_else(|| timeline(app, row, columns.timeline));
        spans.extend([gap(1)].into_iter().chain(last));
        lines.push(Line::from(spans));
    }
    frame.render_widget(Paragraph::new(lines), inner);
    theme::scrollbar(frame, area, &app.viewports.steps);
    if app.viewports.steps.last_top() > 0 {
        let place = format!("{} of {}", grouped(app.cursor as u64 + 1), grouped(app.visible.len() as u64));
        theme::footnote(frame, area, Line::from(span(place, theme::FAINT)));
    }
}

/// "#42 orders · date=2026-12-25 · restart of #41 · ● STARTED". The parameters give way to the status.
fn title(app: &App, room: usize) -> Line<'static> {
    let filter = theme::filter_mark(app.filter(Subject::Steps));
    let Some(execution) = &app.snapshot.execution else {
        let name = span(app.snapshot.job.as_deref().unwrap_or_default(), theme::STRONG);
        return Line::from_iter([name, span(" · never run", theme::FAINT)].into_iter().chain(filter));
    };
    let note = |text: String| span(format!(" · {text}"), theme::PLAIN);
    let name =
        span(format!("#{} {}", execution.id, in_profile(&execution.job, execution.profile.as_deref())), theme::STRONG);
    let mut end: Vec<Span> = execution.restart_of.map(|id| note(format!("restart of #{id}"))).into_iter().collect();
    end.extend(execution.slot.map(|slot| note(format!("slot {}", slot_time(app, app.settings.zone, slot)))));
    end.extend(execution.parent_id.map(|id| note(format!("child of #{id}"))));
    end.extend([span(" · ", theme::PLAIN), theme::status(execution.status)]);
    let has_own_exit = !execution.status.is_running() && execution.exit_status != execution.status.as_str();
    end.extend(has_own_exit.then(|| span(format!(" {}", execution.exit_status), theme::DECISION)));
    end.extend(filter);
    let left = room.saturating_sub(6 + name.width() + total_width(&end));
    let params = (!execution.params.is_empty() && left > 8).then(|| note(pairs(&execution.params)));
    let params = params.map(|params| cell(&params.content, params.width().min(left), theme::PLAIN));
    Line::from_iter([name].into_iter().chain(params).chain(end))
}

fn heading(columns: &Columns) -> Line<'static> {
    let mut spans =
        vec![gap(1), cell("STEP", columns.name + 1, theme::FAINT), cell("STATUS", STATUS_WIDTH, theme::FAINT)];
    let numbers = COUNT_HEADINGS.into_iter().zip(columns.counts).chain([("TIME", columns.time)]);
    spans.extend(numbers.filter(|(_, width)| *width > 0).map(|(word, width)| right(word, width, theme::FAINT)));
    spans.extend((columns.timeline > 0).then(|| span("  TIMELINE", theme::FAINT)));
    Line::from(spans)
}

fn name(app: &App, at: usize) -> Vec<Span<'static>> {
    let (tree, row) = (&app.snapshot.tree, &app.snapshot.tree.rows[at]);
    // The job's own children aren't indented: the room is better spent on names.
    let is_last = |at: usize| {
        Some(tree.rows[at].parent.filter(|parent| *parent > 0)?).map(|up| tree.rows[up].end == tree.rows[at].end)
    };
    let mut guides: Vec<&str> = is_last(at).map(|is_last| if is_last { "└ " } else { "├ " }).into_iter().collect();
    guides.extend(tree.ancestors(at).filter_map(is_last).map(|is_last| if is_last { "  " } else { "│ " }));
    guides.reverse();
    let mark = match &*row.kind {
        "decision" => span("◆ ", if matches!(row.state, RowState::Absent(_)) { theme::FAINT } else { theme::DECISION }),
        _ if at == 0 || !tree.has_children(at) => gap(0),
        _ => span(if app.is_folded(at) { "▸ " } else { "▾ " }, theme::FAINT),
    };
    let style = match row.state {
        _ if at == 0 => theme::STRONG,
        RowState::Absent(_) => theme::FAINT,
        _ => theme::PLAIN,
    };
    let mut spans = vec![span(guides.concat(), theme::FAINT), mark, span(&row.label, style)];
    let notes = [
        row.partitions.map(|(done, all)| format!(" {}/{}", grouped(done), grouped(all))),
        row.step().and_then(|step| step.child_id).map(|child| format!(" → #{child}")),
        row.step().and_then(|step| step.progress.node.as_ref()).map(|node| format!(" @{node}")),
    ];
    spans.extend(notes.into_iter().flatten().map(|note| span(note, theme::FAINT)));
    spans
}

/// From the status to the time.
fn cells(app: &App, row: &Row, columns: &Columns) -> Vec<Span<'static>> {
    let status = match &row.state {
        RowState::Decided(decision, target) => {
            return vec![
                span(&decision.exit_status, theme::DECISION),
                span(format!(" → {target}  "), theme::PLAIN),
                span(&decision.reason, theme::FAINT),
            ];
        }
        RowState::Kept(step) => {
            return vec![span("✓", theme::GOOD), span(format!(" done in #{}", step.execution_id), theme::FAINT)];
        }
        RowState::Absent(_) if app.snapshot.execution.is_none() => {
            return vec![span(format!("· {}", row.kind), theme::FAINT)];
        }
        RowState::Absent(Absence::Pending) => return vec![span("· pending", theme::FAINT)],
        RowState::Absent(Absence::NotReached) => return vec![span("· not reached", theme::FAINT)],
        RowState::Absent(Absence::NotTaken) => return vec![span("- not taken", theme::FAINT)],
        RowState::Job(status) | RowState::Group(status) => *status,
        RowState::Ran(step) => step.status,
    };
    let mut spans = fit(vec![theme::status(status)], STATUS_WIDTH);
    match row.step() {
        // Four zeros would hide that an inbox has rejected the file.
        Some(step)
            if counts(&step.metrics) == [0; 4] && !status.is_running() && step.exit_status != status.as_str() =>
        {
            spans.push(cell(&format!(" {}", step.exit_status), columns.counts_width(), theme::DECISION));
        }
        Some(step) if step.progress.counts_items || counts(&step.metrics) != [0; 4] => {
            let numbers = counts(&step.metrics).into_iter().zip(columns.counts).enumerate();
            spans.extend(numbers.filter(|(_, (_, width))| *width > 0).map(|(column, (count, width))| {
                let style = if count == 0 {
                    theme::FAINT
                } else if column == 3 {
                    theme::WARNING
                } else {
                    theme::PLAIN
                };
                right(&grouped(count), width, style)
            }));
        }
        Some(StepExecution { wait: Some(wait), .. }) => {
            spans.push(cell(&waits_for(wait), columns.counts_width(), theme::WARNING))
        }
        None if row.parent.is_none()
            && app.snapshot.execution.as_ref().is_some_and(|it| it.listener_error.is_some()) =>
        {
            spans.push(cell(" ! listener failed", columns.counts_width(), theme::WARNING));
        }
        _ => spans.push(gap(columns.counts_width())),
    }
    let time = row.span.map(|(start, end)| (end.unwrap_or(app.now) - start).to_std().unwrap_or_default());
    spans.extend(time.filter(|_| columns.time > 0).map(|time| right(&elapsed(time), columns.time, theme::PLAIN)));
    spans
}

/// The pass that is at work and how far it is, in as many words as fit.
fn pass(row: &Row, room: usize) -> Option<Span<'static>> {
    let pass = row.step()?.current_pass()?;
    let percent = row.fraction.map(|done| format!(" {}%", (done * 100.0) as u8)).unwrap_or_default();
    let (long, short) = (format!("{pass}{percent}"), format!("pass {}/{}{percent}", pass.number, pass.count));
    let text = if width(&long) <= room { long } else { short };
    Some(cell(&text, width(&text).min(room), theme::ACCENT))
}

fn waits_for(wait: &Wait) -> String {
    format!(" waits: {}", wait.what)
}

/// A step without counts has its wait in their place.
fn wait_beside_counts(row: &Row, room: usize) -> Option<Span<'static>> {
    let wait = row.step().filter(|step| step.progress.counts_items)?.wait.as_ref()?;
    Some(cell(waits_for(wait).trim_start(), room, theme::WARNING))
}

/// When the row ran, on the scale of the whole execution, to half a column.
fn timeline(app: &App, row: &Row, width: usize) -> Option<Span<'static>> {
    let (execution, (start, end)) = (app.snapshot.execution.as_ref()?, row.span.filter(|_| width > 0)?);
    let whole = execution.duration(app.now).as_secs_f64().max(0.001);
    let place = |time: DateTime<Utc>| {
        ((time - execution.started_at).as_seconds_f64() / whole * (2 * width) as f64).round() as usize
    };
    let from = place(start).min(2 * width - 1);
    let halves = from..place(end.unwrap_or(app.now)).max(from + 1);
    let style: Style = row.status().map_or(theme::FAINT, theme::of);
    let pieces = if row.step().is_some() { [' ', '╸', '╺', '━'] } else { [' ', '╴', '╶', '─'] };
    let piece = |column: usize| {
        pieces[usize::from(halves.contains(&(2 * column))) + 2 * usize::from(halves.contains(&(2 * column + 1)))]
    };
    Some(Span::styled((0..width).map(piece).collect::<String>(), style))
}
