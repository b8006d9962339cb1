//! Finds the selected execution, and those around it, without reading a whole history.

use super::{
    catalog::JobRow,
    snapshot::{Page, Pick, Selection},
};
use crate::{
    domain::{JobExecution, Result},
    repository::{Filter, Tables, Towards},
};

/// How many executions a page holds on each side of the selected one, and how near its end the selection may come.
const PAGE_SIDE: usize = 150;
pub(super) const PAGE_MARGIN: usize = 75;

/// A pick that finds nothing, such as a purged execution, falls back to the job's newest.
pub(super) fn resolve(tables: &Tables, selection: &Selection, jobs: &[JobRow]) -> Result<Option<JobExecution>> {
    let Selection { job, pick, filter } = selection;
    let found = match (*pick, job) {
        (Pick::Id(id), _) => tables.execution(id)?,
        (Pick::UnfinishedBefore(id), _) => {
            let next = unfinished_before(tables, jobs, id)?.or(unfinished_before(tables, jobs, i64::MAX)?);
            tables.execution(next.unwrap_or(id))?
        }
        (Pick::Newest, Some(job)) => tables.page(job, filter, i64::MAX, Towards::Older, 1)?.pop(),
        (Pick::Oldest, Some(job)) => tables.page(job, filter, 0, Towards::Newer, 1)?.pop(),
        (_, None) => None,
    };
    match found {
        Some(found) => Ok(Some(found)),
        None => Ok(tables.executions(&Filter { job: job.as_deref(), limit: 1, ..Filter::default() })?.pop()),
    }
}

fn unfinished_before(tables: &Tables, jobs: &[JobRow], id: i64) -> Result<Option<i64>> {
    jobs.iter().filter(|job| job.unfinished.total() > 0).try_fold(None, |newest, job| {
        Ok(newest.max(match job.is_restartable() {
            true => tables.unfinished_before(&job.name, id)?,
            false => job.recent.first().map(|last| last.id).filter(|last| *last < id),
        }))
    })
}

pub(super) fn page_around(tables: &Tables, execution: &JobExecution, filter: &str) -> Result<Page> {
    let mut rows = tables.page(&execution.job, filter, execution.id, Towards::Newer, PAGE_SIDE)?;
    let older = tables.page(&execution.job, filter, execution.id + 1, Towards::Older, PAGE_SIDE)?;
    let (has_newer, has_older) = (rows.len() == PAGE_SIDE, older.len() == PAGE_SIDE);
    rows.reverse();
    rows.extend(older);
    Ok(Page { rows, has_newer, has_older })
}

pub(super) fn covers(page: &Page, id: i64) -> bool {
    page.position(id).is_some_and(|at| {
        (!page.has_newer || at >= PAGE_MARGIN) && (!page.has_older || at + PAGE_MARGIN < page.rows.len())
    })
}
