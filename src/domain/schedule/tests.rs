use chrono::{NaiveDateTime, TimeDelta, Timelike};

use super::{Cron, Time, Timetable, parse_day};
use crate::domain::Zone;

fn timetable(cron: &str, zone: &str, except: &[&str]) -> Timetable {
    let except = except.iter().map(|day| parse_day(day).unwrap()).collect();
    Timetable { cron: cron.parse().unwrap(), zone: Zone::named(zone).unwrap(), except }
}

fn utc(time: &str) -> Time {
    NaiveDateTime::parse_from_str(time, "%Y-%m-%d %H:%M").unwrap().and_utc()
}

fn first(count: usize, timetable: &Timetable, after: &str) -> String {
    let slots = timetable.after(utc(after)).take(count);
    slots.map(|slot| slot.format("%m-%d %H:%M").to_string()).collect::<Vec<_>>().join(", ")
}

#[test]
fn changes_of_the_clocks() {
    let (berlin, spring, autumn) = ("Europe/Berlin", "2025-03-29 23:45", "2025-10-25 23:45");
    for (cron, zone, after, expected) in [
        ("30 2 * * *", berlin, spring, "03-30 01:00, 03-31 00:30, 04-01 00:30"),
        ("0,30 2,3 * * *", berlin, spring, "03-30 01:00, 03-30 01:30, 03-31 00:00"),
        ("30 */2 * * *", berlin, spring, "03-30 01:00, 03-30 02:30, 03-30 04:30"),
        ("30 * * * *", berlin, spring, "03-30 00:30, 03-30 01:30, 03-30 02:30"),
        ("30 2 * * *", berlin, autumn, "10-26 00:30, 10-27 01:30, 10-28 01:30"),
        ("30 2 * * *", berlin, "2025-10-26 01:10", "10-27 01:30, 10-28 01:30, 10-29 01:30"),
        ("*/30 1-3 * * *", berlin, autumn, "10-26 00:00, 10-26 00:30, 10-26 02:00"),
        ("*/40 * * * *", berlin, "2025-10-26 00:10", "10-26 00:40, 10-26 01:00, 10-26 01:40"),
        ("30 0-23 * * *", berlin, autumn, "10-26 00:30, 10-26 01:30, 10-26 02:30"),
        ("@daily", "America/Santiago", "2025-09-06 00:00", "09-06 04:00, 09-07 04:00, 09-08 03:00"),
        ("15 2 * * *", "Australia/Lord_Howe", "2025-10-03 00:00", "10-03 15:45, 10-04 15:30, 10-05 15:15"),
        ("0 12 * * *", "Pacific/Apia", "2011-12-29 00:00", "12-29 22:00, 12-30 10:00, 12-30 22:00"),
    ] {
        assert_eq!(first(3, &timetable(cron, zone, &[]), after), expected, "{cron} in {zone}");
    }
}

#[test]
fn a_schedule_for_every_hour_follows_real_time_from_any_moment() {
    for (zone, day) in [
        ("Europe/Berlin", "2025-03-29"),
        ("Europe/Berlin", "2025-10-25"),
        ("America/Santiago", "2025-04-05"),
        ("Australia/Lord_Howe", "2025-04-04"),
        ("Australia/Lord_Howe", "2025-10-03"),
    ] {
        let timetable = timetable("10,50 * * * *", zone, &[]);
        let moments: Vec<Time> = (0..400).map(|n| utc(&format!("{day} 00:00")) + TimeDelta::minutes(10 * n)).collect();
        let is_named = |moment: &&Time| matches!(timetable.zone.clock(**moment).minute(), 10 | 50);
        for at in 0..380 {
            assert_eq!(timetable.next_after(moments[at]).as_ref(), moments[at + 1..].iter().find(is_named), "{zone}");
        }
    }
}

#[test]
fn days() {
    for (cron, except, expected) in [
        ("0 0 13 * fri", &[][..], "05-02 00:00, 05-09 00:00, 05-13 00:00"),
        ("0 0 L * *", &["2025-06-30"], "05-31 00:00, 07-31 00:00, 08-31 00:00"),
        ("0 0 LW * *", &[], "05-30 00:00, 06-30 00:00, 07-31 00:00"),
        ("0 0 lw * *", &["2025-05-30", "2025-05-29", "2025-06-30"], "05-28 00:00, 06-27 00:00, 07-31 00:00"),
        ("0 0 1,LW jun *", &["2025-05-30", "2025-06-30"], "06-01 00:00, 06-27 00:00, 06-01 00:00"),
        ("0 0 29 2 *", &[], "02-29 00:00, 02-29 00:00, 02-29 00:00"),
        ("5/20 0 * * sat-sun", &[], "05-03 00:05, 05-03 00:25, 05-03 00:45"),
    ] {
        assert_eq!(first(3, &timetable(cron, "UTC", except), "2025-05-01 00:00"), expected, "{cron}");
    }
}

#[test]
fn a_mistake_names_its_field() {
    for (cron, words) in [
        ("0 25 * * *", "`25` can't be the hour"),
        ("60 2 * * *", "`60` can't be the minute"),
        ("*/0 2 * * *", "`*/0` can't be the minute"),
        ("0 2 0 * *", "`0` can't be the day"),
        ("0 2 * * monday", "`monday` can't be the weekday"),
        ("0 2 * é *", "`é` can't be the month"),
        ("0 0 2 * * *", "this has 6"),
        ("", "this has 0"),
        ("@reboot", "@daily"),
        ("@dayly", "@daily"),
        ("0 0 30 2 *", "never fires"),
        ("0 0 31 apr,jun *", "never fires"),
    ] {
        let fault = cron.parse::<Cron>().unwrap_err();
        assert!(fault.contains(words), "{cron}: {fault}");
    }
}

#[test]
fn in_words() {
    for (cron, words) in [
        ("0 2 * * tue-sat", "Tue–Sat at 02:00"),
        ("@daily", "daily at 00:00"),
        ("@weekly", "Sun at 00:00"),
        ("@hourly", "hourly"),
        ("@yearly", "day 1 in Jan at 00:00"),
        ("* * * * *", "every minute"),
        ("*/15 9-17 * * 1-5", "Mon–Fri, every 15 minutes 09:00–17:45"),
        ("15 2-6 * * *", "hourly 02:15–06:15"),
        ("5 */3 * * 0,6,3", "Wed, Sat, Sun, every 3 hours at :05"),
        ("0 6,18 1,15 * *", "day 1, 15 at 06:00, 18:00"),
        ("0 18 LW 3,6 *", "last working day in Mar, Jun at 18:00"),
        ("*/7 * * * *", "at every 7 minutes"),
    ] {
        assert_eq!(cron.parse::<Cron>().unwrap().in_words(), words);
    }
}
