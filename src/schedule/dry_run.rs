//! What `due` would do if every run completed. Nothing is recorded.

use super::{
    clock::Clock,
    decide::decide,
    report::{self, Action, Entry, News},
    roster::Folder,
    survey::Survey,
};
use crate::{
    domain::{
        Result, Status,
        schedule::{InstanceSlot, Slot, SlotStatus, Time},
    },
    engine::{Given, Match, SlotClaim, find_match},
    repository::Tables,
};

/// Tells whether every job file is sound.
pub(crate) fn dry_run(tables: &Tables, folder: &Folder, now: Option<Time>, tell: &dyn Fn(News)) -> Result<bool> {
    let (roster, clock) = (&folder.roster, Clock::at(now));
    let survey = Survey::take(tables, roster, clock, &[])?;
    tell(News::Entries(report::done_by_hand(roster, &survey)));
    let Survey { mut history, mut plan, .. } = survey;
    loop {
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
        plan = decide(roster, &mut history, clock);
    }
}

fn foresee(tables: &Tables, folder: &Folder, name: &str, time: Time, claim: SlotClaim) -> Entry {
    let job = folder.job(name);
    let entry = |action| Entry::new(name, job.map(|job| job.zone).unwrap_or_default(), time, action);
    let slot = InstanceSlot { time, is_backfill: false };
    match job
        .filter(|_| claim == SlotClaim::Due)
        .map(|job| find_match(tables, job, slot, &Given::only(folder.roster.profile.as_deref())))
    {
        None | Some(Ok(Some(Match { status: Status::Failed, .. }))) => entry(Action::Restart),
        Some(Ok(None)) => entry(Action::Run),
        Some(Ok(Some(found))) => entry(Action::Done).found(found.execution_id, found.status),
        Some(Err(error)) => Entry { reason: Some(format!("can't start: {error}")), ..entry(Action::Waiting) },
    }
}
