/// Marks a window in which a crash must lose nothing. With the tests' `crash-points` feature,
/// `BATCH_TUI_CRASH_AT=NAME:N` kills the process the Nth time it gets here; without it this is nothing.
#[inline]
pub(crate) fn crash_point(_name: &str) {
    #[cfg(feature = "crash-points")]
    {
        use std::sync::atomic::{AtomicU32, Ordering};
        static PASSED: AtomicU32 = AtomicU32::new(0);
        let wanted = std::env::var("BATCH_TUI_CRASH_AT").unwrap_or_default();
        if let Some((name, count)) = wanted.split_once(':')
            && name == _name
            && count.parse() == Ok(PASSED.fetch_add(1, Ordering::SeqCst) + 1)
        {
            let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
        }
    }
}

/// With the tests' `crash-points` feature, `BATCH_TUI_PANIC_AT=NAME` panics here; without it this is nothing.
#[inline]
pub(crate) fn panic_point(_name: &str) {
    #[cfg(feature = "crash-points")]
    assert!(std::env::var_os("BATCH_TUI_PANIC_AT").is_none_or(|wanted| wanted != _name), "asked to, at {_name}");
}

/// What a step's memory and the time between its spills are divided by. With the tests' `crash-points` feature it is
/// `BATCH_TUI_SHRINK`, so that a small input makes many runs; without it this is 1.
#[inline]
pub(crate) fn shrink_factor() -> u32 {
    #[cfg(feature = "crash-points")]
    if let Some(factor) = std::env::var("BATCH_TUI_SHRINK").ok().and_then(|factor| factor.parse().ok()) {
        return std::num::NonZeroU32::get(factor);
    }
    1
}
