//! What a step and a partition cost when there are thousands and each does next to nothing.

use super::Setup;
use crate::race::Race;
use crate::target::Target::{AtMost, Under};
use crate::{Result, product};

const COUNTS: [u64; 2] = [1_000, 10_000];
const ITEMS_IN_A_PARTITION: u64 = 10;

const CHUNK: &str = "
  chunk:
    read:
      range:
        from: ${{ partition.from }}
        to: ${{ partition.to }}
    write:
      - discard: {}
";

pub fn run(setup: &Setup) -> Result<()> {
    let mut race = Race::default();
    for count in COUNTS {
        let steps: String = (1..=count).map(|number| format!("- id: s{number}\n  sleep: 0s\n")).collect();
        race.enter(
            &format!("{count} steps"),
            move |folder| product::CURRENT.job(folder, &steps),
            move |folder| product::CURRENT.completed_steps(folder, count).map(drop),
        );
    }
    for count in COUNTS {
        let items = count * ITEMS_IN_A_PARTITION;
        let step = format!("- id: parts\n  partition:\n    range: {{from: 1, to: {items}, count: {count}}}{CHUNK}");
        race.enter(
            &format!("{count} partitions"),
            move |folder| product::CURRENT.job(folder, &step),
            move |folder| product::CURRENT.partitioned_step(folder, "parts", count, items).map(drop),
        );
    }

    let medians = race.run(setup)?;
    for kind in ["steps", "partitions"] {
        let [few, many] = COUNTS.map(|count| format!("{count} {kind}"));
        let each = medians.of(&few).map(|cost| cost.wall * 1000.0 / COUNTS[0] as f64);
        Under(3.0).judge(&format!("ms for each of {few}"), each);
        AtMost(11.0).judge(&format!("time for ten times the {kind}"), medians.ratio(&many, &few));
    }
    Ok(())
}
