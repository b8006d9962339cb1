//! Shows how what a job made differs from what its test expects.

use crate::domain::text::{counted, printable, shorten};

pub(super) const SHOWN_LINES: usize = 20;
/// How far ahead the two sides are searched for the place where they agree again.
const LOOKAHEAD: usize = 50;

/// None if they are equal.
pub(super) fn of_files(expected: &[u8], found: &[u8]) -> Option<String> {
    let (Ok(expected), Ok(found)) = (str::from_utf8(expected), str::from_utf8(found)) else {
        let same = expected.iter().zip(found).take_while(|(ours, theirs)| ours == theirs).count();
        return (expected != found).then(|| format!("it differs from byte {} on", same + 1));
    };
    let [expected, found] = [expected, found].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let shown = |line: &&str| line.strip_suffix('\n').map_or_else(|| format!("{line} (no line ending)"), String::from);
    of_lists((&expected, shown), (&found, shown), |ours, theirs| ours == theirs)
        .map(|lines| format!("it differs {lines}"))
}

/// Each side comes with the way to show its entries, which are numbered from 1. None if they are equal.
pub(super) fn of_lists<E, F>(
    (expected, show_expected): (&[E], impl Fn(&E) -> String),
    (found, show_found): (&[F], impl Fn(&F) -> String),
    is_same: impl Fn(&E, &F) -> bool,
) -> Option<String> {
    let agree = |ours: usize, theirs: usize| match (expected.get(ours), found.get(theirs)) {
        (Some(ours), Some(theirs)) => is_same(ours, theirs),
        (None, None) => true,
        _ => false,
    };
    let line =
        |sign: char, at: usize, text: String| format!("\n{sign} {}: {}", at + 1, shorten(&printable(&text), 500));
    let (mut ours, mut theirs, mut lines) = (0, 0, Vec::new());
    while (ours < expected.len() || theirs < found.len()) && lines.len() <= SHOWN_LINES {
        let mut skips = (0..=LOOKAHEAD).flat_map(|sum| (0..=sum).map(move |missing| (missing, sum - missing)));
        let (missing, added) = skips.find(|(missing, added)| agree(ours + missing, theirs + added)).unwrap_or((1, 1));
        let (ours_end, theirs_end) = ((ours + missing).min(expected.len()), (theirs + added).min(found.len()));
        lines.extend((ours..ours_end).map(|at| line('-', at, show_expected(&expected[at]))));
        lines.extend((theirs..theirs_end).map(|at| line('+', at, show_found(&found[at]))));
        (ours, theirs) = if missing + added == 0 { (ours + 1, theirs + 1) } else { (ours_end, theirs_end) };
    }
    let rest = if lines.len() > SHOWN_LINES {
        format!("\nand more after these {}", counted(SHOWN_LINES as u64, "line"))
    } else {
        String::new()
    };
    lines.truncate(SHOWN_LINES);
    (!lines.is_empty()).then(|| format!("(- expected, + found):{}{rest}", lines.concat()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(expected: &str, found: &str) -> Vec<String> {
        let shown = of_files(expected.as_bytes(), found.as_bytes()).unwrap_or_default();
        shown.lines().skip(1).map(String::from).collect()
    }

    #[test]
    fn only_what_differs_is_shown() {
        assert_eq!(of_files(b"a\nb\n", b"a\nb\n"), None);
        assert_eq!(lines("a\nb\nc\nd\n", "x\nb\nd\ne\n"), ["- 1: a", "+ 1: x", "- 3: c", "+ 4: e"]);
        assert_eq!(lines("a\n", "a"), ["- 1: a", "+ 1: a (no line ending)"]);
        assert_eq!(lines("", "a\n"), ["+ 1: a"]);
        assert_eq!(lines(&"a\n".repeat(500), "").len(), SHOWN_LINES + 1);
        assert_eq!(of_files(b"a\xff", b"a\xfe").unwrap(), "it differs from byte 2 on");
    }
}
