//! What `due` would do if every run completed. Nothing is recorded.

use super::{
    clock::Clock,
    decide::decide,
    history,
    report::{self, Action, Entry, News},
    roster::Folder,
};
use crate::{
    domain::{
        Result, Status,
        schedule::{InstanceSlot, Slot, SlotStatus, Time},
    },
    engine::{Given, SlotClaim, matching_status},
    repository::Tables,
};

/// Tells whether every job file is sound.
pub(crate) fn dry_run(tables: &Tables, folder: &Folder, now: Option<Time>, tell: &dyn Fn(News)) -> Result<bool> {
    let (roster, clock) = (&folder.roster, Clock::at(now));
    let mut history = history::read(tables, roster, &tables.seen_schedules()?)?;
    loop {
        let plan = decide(roster, &mut history, clock);
        tell(News::Entries(report::findings(roster, &history, &plan)));
        if plan.values().all(|plan| plan.queue.ready.is_empty()) {
            tell(News::Entries(report::waiting(roster, &plan)));
            let faults = report::faults(roster, &plan);
            faults.iter().for_each(|fault| tell(News::Fault(fault.clone())));
            return Ok(faults.is_empty());
        }
        for ((name, plan), job) in plan.iter().zip(history.values_mut()) {
            let mut entries = Vec::new();
            for (time, claim) in &plan.queue.ready {
                let entry = foresee(tables, folder, name, *time, *claim);
                let status = SlotStatus::Launched(entry.status.unwrap_or(Status::Completed));
                job.slots.insert(*time, Slot { time: *time, status, ..Slot::default() });
                entries.push(entry);
                if status.is_unfinished() {
                    break;
                }
            }
            tell(News::Entries(entries));
        }
    }
}

fn foresee(tables: &Tables, folder: &Folder, name: &str, time: Time, claim: SlotClaim) -> Entry {
    let job = folder.job(name);
    let entry = |action| Entry::new(name, job.map(|job| job.zone).unwrap_or_default(), time, action);
    let slot = InstanceSlot { time, is_backfill: false };
    match job.filter(|_| claim == SlotClaim::Due).map(|job| matching_status(tables, job, slot, &Given::default())) {
        None | Some(Ok(Some(Status::Failed))) => entry(Action::Restart),
        Some(Ok(None)) => entry(Action::Run),
        Some(Ok(Some(status))) => entry(Action::Done).found(None, status),
        Some(Err(error)) => Entry { reason: Some(format!("can't start: {error}")), ..entry(Action::Waiting) },
    }
}
