//! What the values of one field leave possible.

use std::sync::LazyLock;

use super::marks::{ALL_MARKS, Marks, Numbers, has_leading_zero};
use crate::domain::{Conventions, DeclaredType, Type, Value, Zone};

/// Those that `types` takes for dates and times, each with what it means.
static TIME_TYPES: LazyLock<Vec<(String, DeclaredType)>> = LazyLock::new(|| {
    let days = ["%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%m.%d.%Y"];
    let times = ["%H:%M", "%H:%M:%S%.f", "%I:%M %p", "%I:%M:%S %p"];
    let with_times = days.iter().flat_map(|day| times.map(|time| format!("timestamp({day} {time})")));
    let spellings = ["date".into(), "timestamp".into()].into_iter().chain(days.map(|day| format!("date({day})")));
    spellings.chain(with_times).filter_map(|spelt: String| spelt.parse().ok().map(|kind| (spelt, kind))).collect()
});

pub(super) struct Column {
    pub name: String,
    /// What holds all the values that aren't text, in a format that has such.
    pub own_kind: Option<Type>,
    pub has_mixed_kinds: bool,
    /// The first that isn't blank.
    pub example: Option<String>,
    /// The marks under which every text is a number.
    pub numbers: Vec<(Marks, Numbers)>,
    pub has_leading_zeros: bool,
    pub is_bool: bool,
    /// How many more texts consist of digits and marks than don't, and the first that doesn't.
    figures_ahead: i64,
    first_words: Option<String>,
    /// Those of `TIME_TYPES` that every text fits.
    times: Vec<&'static (String, DeclaredType)>,
    zone: Zone,
}

impl Column {
    pub fn new(name: &str, zone: Zone) -> Self {
        Self {
            name: name.into(),
            own_kind: None,
            has_mixed_kinds: false,
            example: None,
            numbers: ALL_MARKS.map(|marks| (marks, Numbers::default())).into(),
            has_leading_zeros: false,
            is_bool: true,
            figures_ahead: 0,
            first_words: None,
            times: TIME_TYPES.iter().collect(),
            zone,
        }
    }

    pub fn see(&mut self, value: &Value) {
        match (value.as_str().map(str::trim), value.kind()) {
            (Some(""), _) | (_, None) => {}
            (Some(text), _) => self.see_text(text),
            (None, Some(kind)) => {
                self.has_mixed_kinds |= self.own_kind.is_some_and(|known| known.widen(kind) == Type::Text);
                self.own_kind = Some(self.own_kind.map_or(kind, |known| known.widen(kind)));
            }
        }
    }

    fn see_text(&mut self, text: &str) {
        let zone = self.zone;
        self.example.get_or_insert_with(|| text.into());
        self.numbers.retain_mut(|(marks, numbers)| marks.add(*numbers, text, zone).map(|all| *numbers = all).is_some());
        self.has_leading_zeros |= has_leading_zero(text);
        self.is_bool &= text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false");
        self.times.retain(|(_, declared)| keeps_time(text, declared, zone));
        if is_figures(text) {
            self.figures_ahead += 1;
        } else {
            self.figures_ahead -= 1;
            self.first_words.get_or_insert_with(|| text.into());
        }
    }

    /// The first of the few texts, such as `n/a` or `Total`, that stand among numbers or dates.
    pub fn stray(&self) -> Option<&str> {
        self.first_words.as_deref().filter(|_| self.figures_ahead > 0)
    }

    /// The types that read every text as a date or a time. Several are as many readings.
    pub fn time_types(&self) -> Vec<&'static str> {
        // The type's own spellings, which come first, have one reading by the manual's rule.
        let is_own = self.times.first().is_some_and(|(_, declared)| declared.format.is_none());
        self.times.iter().take(if is_own { 1 } else { usize::MAX }).map(|(spelt, _)| spelt.as_str()).collect()
    }
}

fn is_figures(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_digit() || "-.,/:' ".contains(c))
}

/// A date would drop a time of midnight, and a timestamp what is finer than microseconds.
fn keeps_time(text: &str, declared: &DeclaredType, zone: Zone) -> bool {
    let fraction = text.rsplit_once('.').map_or("", |(_, rest)| rest);
    let is_too_fine = fraction.bytes().take_while(u8::is_ascii_digit).skip(6).any(|digit| digit != b'0');
    let loses = is_too_fine || (declared.kind == Type::Date && text.contains(':'));
    !loses && Conventions::plain(zone).parse(text, declared).is_ok()
}
