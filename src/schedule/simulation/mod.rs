//! Drives `decide` through years of clock changes, downtime, failures, edits and pauses.
//! `BATCH_TUI_TEST_SEEDS=FROM..TO` searches further.

#![allow(clippy::unwrap_used)]

mod checks;
mod oracle;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use chrono::TimeDelta;
use oracle::{Oracle, PATTERNS, STEP};

use super::{
    clock::Clock,
    decide::{Plan, decide},
    history::{History, needed_from},
    roster::{Roster, Scheduled},
};
use crate::{
    domain::{
        Status, Zone,
        schedule::{AutoRestart, LateCall, Pause, Schedule, Slot, SlotStatus, Time, Timetable},
    },
    engine::SlotClaim,
};

const YEARS: i64 = 2;
const ZONES: [&str; 4] = ["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "UTC"];
const JOBS: [(&str, &[&str]); 3] = [("archive", &["close", "extract"]), ("close", &["extract"]), ("extract", &[])];

struct Dice(u64);

impl Dice {
    fn below(&mut self, end: usize) -> usize {
        self.0 = xxhash_rust::xxh3::xxh3_64(&self.0.to_le_bytes());
        self.0 as usize % end
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    fn hours(&mut self, most: usize) -> Duration {
        Duration::from_secs(self.below(most * 3600) as u64)
    }
}

/// What has really happened to a job, kept apart from what `decide` records.
struct Truth {
    pattern: usize,
    oracle: Oracle,
    statuses: BTreeMap<Time, Status>,
    run: BTreeSet<Time>,
    missed: BTreeSet<Time>,
    restarts: BTreeMap<Time, u32>,
    told: BTreeSet<Time>,
    /// The slots that the repository would no longer read.
    put_away: BTreeSet<Time>,
}

struct World {
    dice: Dice,
    now: Time,
    roster: Roster,
    history: History,
    truths: BTreeMap<String, Truth>,
}

impl World {
    fn new(seed: u64) -> Self {
        let start: Time = "2025-01-01T00:00:00Z".parse().unwrap();
        let (roster, history, truths) = Default::default();
        let mut world = Self { dice: Dice(seed), now: start, roster, history, truths };
        for (name, after) in JOBS {
            let zone = Zone::named(ZONES[world.dice.below(ZONES.len())]).unwrap();
            let days = start.date_naive().iter_days().take(366 * YEARS as usize);
            let except = days.filter(|_| world.dice.one_in(12)).collect();
            let schedule = Schedule {
                timetable: Timetable { cron: "@daily".parse().unwrap(), zone, except },
                start: Some(start),
                after: after.iter().map(ToString::to_string).collect(),
                catch_up: None,
                in_order: false,
                restart: None,
                deadline: None,
            };
            let job = Scheduled {
                file: name.into(),
                track: Default::default(),
                profiles: Vec::new(),
                schedule,
                is_concurrent: false,
                has_on_late: true,
                identifying_job: None,
                fault: None,
            };
            let (statuses, run, missed, restarts, told, put_away) = Default::default();
            let oracle = Oracle::new(zone, start - STEP);
            world
                .truths
                .insert(name.into(), Truth { pattern: 0, oracle, statuses, run, missed, restarts, told, put_away });
            world.roster.jobs.insert(name.into(), job);
            world.history.insert(name.into(), Default::default());
            world.edit(name);
        }
        world
    }

    fn edit(&mut self, name: &str) {
        let (dice, job) = (&mut self.dice, self.roster.jobs.get_mut(name).unwrap());
        let pattern = dice.below(PATTERNS.len());
        self.truths.get_mut(name).unwrap().pattern = pattern;
        job.is_concurrent = dice.one_in(4);
        let schedule = &mut job.schedule;
        schedule.timetable.cron = PATTERNS[pattern].cron.parse().unwrap();
        schedule.catch_up = (!dice.one_in(3)).then(|| dice.hours(7 * 24) + Duration::from_secs(60));
        schedule.in_order = dice.one_in(2);
        schedule.restart = dice.one_in(2).then(|| AutoRestart { limit: dice.below(3) as u32, after: dice.hours(6) });
        schedule.deadline = (!dice.one_in(3)).then(|| dice.hours(30));
    }

    fn pass_time(&mut self) {
        match self.dice.below(200) {
            0 => self.now += self.dice.hours(20 * 24),
            1 | 2 => self.now -= self.dice.hours(12),
            _ => self.now += self.dice.hours(12),
        }
    }

    /// As the repository's triggers do.
    fn set_status(&mut self, name: &str, time: Time, status: Status) {
        self.truths.get_mut(name).unwrap().statuses.insert(time, status);
        let job = self.history.get_mut(name).unwrap();
        let slot = job.slots.get_mut(&time).unwrap();
        (slot.status, slot.execution_id) = (SlotStatus::Launched(status), Some(1));
        (slot.ended_at, slot.may_restart) = ((!status.is_running()).then_some(self.now), status == Status::Failed);
        slot.is_watched &= status != Status::Completed;
        slot.is_late &= slot.status.is_unfinished();
        job.is_running = job.slots.values().any(|slot| slot.status.is_running());
    }

    fn let_things_happen(&mut self, name: &str) {
        let slots: Vec<_> = self.history[name].slots.values().map(|slot| (slot.time, slot.status)).collect();
        for (time, status) in slots {
            let next = match (status.of_execution(), self.dice.below(20)) {
                (Some(Status::Started), 0..4) => Status::Failed,
                (Some(Status::Started), 4) => Status::Stopped,
                (Some(Status::Started), 5..17) => Status::Completed,
                (Some(Status::Failed | Status::Stopped), 0) => Status::Abandoned,
                (Some(Status::Failed | Status::Stopped), 1 | 2) => Status::Completed,
                (None, 0..3) if status == SlotStatus::Missed => Status::Completed,
                _ => continue,
            };
            self.set_status(name, time, next);
        }
        if self.dice.one_in(150) {
            self.edit(name);
        }
        let pauses = &mut self.history.get_mut(name).unwrap().pauses;
        match pauses.last_mut().filter(|pause| pause.until.is_none()) {
            Some(pause) if self.dice.one_in(12) => pause.until = Some(self.now),
            None if self.dice.one_in(250) => pauses.push(Pause { from: self.now, until: None }),
            _ => {}
        }
    }

    fn look(&mut self) {
        let plan = decide(&self.roster, &mut self.history, Clock { now: self.now, horizon: self.now, real: self.now });
        for (name, truth) in &mut self.truths {
            truth.oracle.watch_until(
                self.now,
                &PATTERNS[truth.pattern],
                &self.roster.jobs[name].schedule.timetable.except,
            );
            for time in &plan[name].missed {
                assert!(truth.missed.insert(*time), "{name} missed {time} twice");
            }
        }
        JOBS.iter().for_each(|(name, _)| self.check_look(name, &plan[*name]));
        // A scheduler that is killed between deciding and launching.
        if !self.dice.one_in(10) {
            self.follow(&plan);
        }
        self.put_away();
    }

    fn follow(&mut self, plan: &Plan) {
        for (name, plan) in plan {
            for time in &plan.calls {
                assert!(self.truths.get_mut(name).unwrap().told.insert(*time), "{name} was told twice of {time}");
                self.history.get_mut(name).unwrap().slots.get_mut(time).unwrap().late_call = Some(LateCall::Made);
            }
            let Some(&(time, claim)) = plan.queue.ready.first() else { continue };
            self.check_launch(name, time, claim);
            let truth = self.truths.get_mut(name).unwrap();
            if claim == SlotClaim::Due {
                assert!(truth.run.insert(time), "{name} ran {time} twice");
            } else {
                *truth.restarts.entry(time).or_default() += 1;
                self.history.get_mut(name).unwrap().slots.get_mut(&time).unwrap().restart_count += 1;
            }
            self.set_status(name, time, Status::Started);
        }
    }

    fn put_away(&mut self) {
        for (name, from) in needed_from(&self.roster, &self.history) {
            let slots = &mut self.history.get_mut(name).unwrap().slots;
            let Some((&kept_from, _)) = slots.range(..=from).next_back() else { continue };
            let is_open = |slot: &Slot| slot.is_watched || slot.late_call == Some(LateCall::Due);
            let over = slots.extract_if(..kept_from, |_, slot| !is_open(slot) && !slot.status.is_unfinished());
            self.truths.get_mut(name).unwrap().put_away.extend(over.map(|(time, _)| time));
        }
    }
}

#[test]
fn every_slot_is_run_once_or_missed_and_never_both_or_neither() {
    let seeds = std::env::var("BATCH_TUI_TEST_SEEDS").unwrap_or_else(|_| "0..3".into());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse::<u64>().unwrap() {
        println!("seed {seed}");
        let mut world = World::new(seed);
        let end = world.now + TimeDelta::days(365 * YEARS);
        while world.now < end {
            world.pass_time();
            JOBS.iter().for_each(|(name, _)| world.let_things_happen(name));
            world.look();
        }
        world.check_end();
    }
}
