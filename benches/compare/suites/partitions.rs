//! Two partitions that do little but evaluate expressions, on two threads against one.

use std::cell::OnceCell;
use std::path::Path;

use super::Setup;
use crate::race::Race;
use crate::target::Target::AtLeast;
use crate::{Result, product};

const ONE_THREAD: &str = "two partitions, threads: 1";
const TWO_THREADS: &str = "two partitions, threads: 2";

/// The sum depends on every expression, so none can be left out as unused.
const CHUNK: &str = "
  chunk:
    read:
      range:
        from: ${{ partition.from }}
        to: ${{ partition.to }}
    process:
      - set:
          seed: sha256(CAST(n AS text))
          mixed: sha256(upper(seed) || CAST(n * 1.07 / 3 AS text))
          digits: regexp_replace(mixed, '[a-f]+', '')
    write:
      - discard: {}
    sums:
      digit_count: length(digits)
";

pub fn run(setup: &Setup) -> Result<()> {
    let rows = setup.rows;
    println!("{rows} items");
    let first_sum = OnceCell::new();
    let check = |folder: &Path| {
        let step = product::CURRENT.partitioned_step(folder, "hash", 2, rows)?;
        let sum = step["context"]["digit_count"].as_u64().ok_or("the step's context has no digit_count")?;
        let first = *first_sum.get_or_init(|| sum);
        if sum == first { Ok(()) } else { Err(format!("the sum is {sum}, but was {first} in the first run").into()) }
    };

    let mut race = Race::default();
    // Left to itself, a single partition would use every core.
    for (name, threads, limit) in [(ONE_THREAD, 1, "    threads: 1\n"), (TWO_THREADS, 2, "")] {
        let plan = format!("range: {{from: 1, to: {rows}, count: 2}}");
        let step = format!("- id: hash\n  partition:\n    {plan}\n    threads: {threads}{CHUNK}{limit}");
        race.enter(name, move |folder| product::CURRENT.job(folder, &step), check);
    }
    AtLeast(1.7).judge("one thread / two threads", race.run(setup)?.ratio(ONE_THREAD, TWO_THREADS));
    Ok(())
}
