//! Says whether a figure meets its target.

/// The bound that a figure should keep.
#[derive(Clone, Copy)]
pub enum Target {
    /// This or less.
    AtMost(f64),
    /// This or more.
    AtLeast(f64),
    /// Less than this.
    Under(f64),
}

impl Target {
    /// Prints the verdict on `figure`, which is absent if a contender was missing.
    pub fn judge(self, label: &str, figure: Option<f64>) {
        let (words, bound, met) = match self {
            Self::AtMost(bound) => ("at most", bound, figure.map(|figure| figure <= bound)),
            Self::AtLeast(bound) => ("at least", bound, figure.map(|figure| figure >= bound)),
            Self::Under(bound) => ("under", bound, figure.map(|figure| figure < bound)),
        };
        let verdict = match met {
            Some(true) => "met",
            Some(false) => "MISSED",
            None => "not measured",
        };
        let target = format!("{words} {}", (bound * 1000.0).round() / 1000.0);
        let figure = figure.map_or_else(|| "-".to_owned(), |figure| format!("{figure:.3}"));
        println!("{label:<40}{figure:>10}{target:>20}  {verdict}");
    }
}
