//! What is worth knowing when there is room: what a step is, what it wrote, and how this run compares.

use indexmap::IndexSet;

use super::page::Page;
use crate::{
    console::{
        state::App,
        tree::{Row, RowState},
        usual::{Figures, Usual},
        view::{
            text::{cell, fit, span, width},
            theme,
        },
    },
    domain::{
        Status, StepExecution,
        text::{counted, elapsed, grouped},
    },
};

const LABEL: usize = 9;
const MOST_TARGETS: usize = 8;
const MOST_STEPS: usize = 40;
/// A figure is unusual beyond these times its median. Durations vary more than counts, and short ones mean nothing.
const UNUSUAL_COUNT: f64 = 1.2;
const UNUSUAL_TIME: f64 = 1.5;
const SHORT_SECONDS: f64 = 1.0;

fn labelled(page: &mut Page, label: &str, text: &str) {
    page.add(cell(label, LABEL, theme::FAINT), text, theme::PLAIN);
}

/// The most telling first, since the end may be cut off.
pub(super) fn add(page: &mut Page, app: &App, row: &Row) {
    if let Some(brief) = app.selected_element().and_then(|id| app.snapshot.briefs.get(&id)) {
        brief.parts.iter().for_each(|(verb, words)| labelled(page, verb, words));
    }
    wrote(page, app);
    comparison(page, app, row);
    if app.row_position().is_some_and(|at| app.snapshot.tree.has_children(at)) && row.partitions.is_none() {
        steps_inside(page, app);
    }
}

/// The selected row, and all inside it.
fn rows_inside(app: &App) -> &[Row] {
    let rows = &app.snapshot.tree.rows;
    app.row_position().map_or(&[], |at| &rows[at..rows[at].end])
}

fn wrote(page: &mut Page, app: &App) {
    // The step of a file that an inbox has rejected is COMPLETED too, with all its work rolled back.
    let is_undone = |step: &StepExecution| step.totals.commit_count == 0 && step.totals.rollback_count > 0;
    let steps = rows_inside(app).iter().filter_map(Row::step);
    let completed = steps.filter(|step| step.status == Status::Completed && !is_undone(step));
    let targets: IndexSet<&str> = completed.flat_map(|step| &step.progress.targets).map(String::as_str).collect();
    let mut shown: Vec<String> = targets.iter().take(MOST_TARGETS).map(|target| target.to_string()).collect();
    shown.extend(
        (targets.len() > MOST_TARGETS).then(|| format!("and {} more", grouped((targets.len() - MOST_TARGETS) as u64))),
    );
    if !shown.is_empty() {
        labelled(page, "wrote", &shown.join(" · "));
    }
}

fn steps_inside(page: &mut Page, app: &App) {
    let briefs = rows_inside(app)[1..].iter().filter_map(|row| Some((&row.label, app.snapshot.briefs.get(&row.key)?)));
    let briefs: Vec<_> = briefs.filter(|(_, brief)| !brief.parts.is_empty()).take(MOST_STEPS).collect();
    let name_width = briefs.iter().map(|(name, _)| width(name) + 2).max().unwrap_or(0).clamp(LABEL, 24);
    page.lines.extend((!page.lines.is_empty() && !briefs.is_empty()).then(Default::default));
    for (name, brief) in briefs {
        let parts = brief.parts.iter().filter(|(verb, _)| *verb != "does");
        let parts = parts.flat_map(|(verb, words)| {
            [span(format!("{verb} "), theme::FAINT), span(format!("{words}  "), theme::PLAIN)]
        });
        page.lines
            .push(fit([cell(name, name_width, theme::ACCENT)].into_iter().chain(parts).collect(), page.room).into());
    }
}

fn comparison(page: &mut Page, app: &App, row: &Row) {
    let (Some(Usual { medians, run_count }), Some(execution)) =
        (app.snapshot.usual.get(&row.key), &app.snapshot.execution)
    else {
        return;
    };
    let ran = || app.snapshot.tree.rows.iter().filter_map(Row::step).filter(|step| step.execution_id == execution.id);
    let of_step =
        |step: &StepExecution| (Figures::new(step.duration(app.now), &step.totals), step.totals == step.metrics);
    let (figures, is_whole) = match &row.state {
        RowState::Job(_) => (Figures::of_job(execution.duration(app.now), ran()), execution.restart_of.is_none()),
        RowState::Ran(step) => of_step(step),
        _ => (*medians, false),
    };
    let counts = [
        ("read", medians.read, figures.read),
        ("written", medians.written, figures.written),
        ("skipped", medians.skipped, figures.skipped),
    ];
    let usual = counts
        .iter()
        .filter(|(_, usual, _)| *usual > 0)
        .map(|(word, usual, _)| format!(" · {} {word}", grouped(*usual)));
    let runs = counted(*run_count as u64, "earlier run");
    labelled(page, "usually", &format!("{}{} (median of {runs})", elapsed(medians.time), usual.collect::<String>()));

    // Work that isn't over, or that began in another execution, can only be known to be slow.
    let is_comparable = is_whole && row.status() == Some(Status::Completed);
    let (seconds, usual_seconds) = (figures.time.as_secs_f64(), medians.time.as_secs_f64());
    let is_long = seconds > usual_seconds * UNUSUAL_TIME;
    let is_short = is_comparable && seconds * UNUSUAL_TIME < usual_seconds;
    let time = ((is_long || is_short) && (seconds - usual_seconds).abs() > SHORT_SECONDS)
        .then(|| format!("{} ({})", elapsed(figures.time), change(seconds, usual_seconds)));
    let is_unusual =
        |now: f64, usual: f64| is_comparable && (now > usual * UNUSUAL_COUNT || now * UNUSUAL_COUNT < usual);
    let counts = counts.into_iter().filter(|(_, usual, now)| is_unusual(*now as f64, *usual as f64));
    let counts =
        counts.map(|(word, usual, now)| format!("{} {word} ({})", grouped(now), change(now as f64, usual as f64)));
    match time.into_iter().chain(counts).collect::<Vec<_>>() {
        unusual if !unusual.is_empty() => {
            page.add(cell("this run", LABEL, theme::WARNING), &unusual.join(" · "), theme::STRONG)
        }
        _ if is_comparable => labelled(page, "this run", "much as usual"),
        _ => {}
    }
}

/// "+40%", "-85%", "3.2 times".
fn change(now: f64, usual: f64) -> String {
    match now / usual {
        times if !times.is_finite() => "usually none".into(),
        times if times >= 2.0 => format!("{times:.1} times"),
        times => format!("{:+.0}%", (times - 1.0) * 100.0),
    }
}
