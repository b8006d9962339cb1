//! Random choices that come back the same for the same seed.

use std::ops::Range;

pub struct Dice {
    seed: u64,
    throws: u64,
}

/// The first `count` seeds, or for a longer search those in `BATCH_TUI_TEST_SEEDS=FROM..TO`.
pub fn seeds(count: u64) -> Range<u64> {
    let Ok(range) = std::env::var("BATCH_TUI_TEST_SEEDS") else { return 0..count };
    let (from, to) = range.split_once("..").unwrap();
    from.parse().unwrap()..to.parse().unwrap()
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self { seed, throws: 0 }
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.throws += 1;
        xxhash_rust::xxh3::xxh3_64_with_seed(&self.throws.to_le_bytes(), self.seed) as usize % end
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}
