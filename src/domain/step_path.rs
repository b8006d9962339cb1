/// The name under which a step is recorded: its id, and then `:NAME` for each partition around it.
/// An id holds no colon, but a partition's name may, so the partitions can't be told apart from the text alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StepPath<'a>(pub &'a str);

impl<'a> StepPath<'a> {
    const SEPARATOR: char = ':';

    pub fn id(self) -> &'a str {
        self.0.split_once(Self::SEPARATOR).map_or(self.0, |(id, _)| id)
    }

    /// The path of one of this step's partitions.
    pub fn partition(self, name: &str) -> String {
        format!("{}{}{name}", self.0, Self::SEPARATOR)
    }

    /// Whether this is `outer`, or a partition of it at any depth.
    pub fn is_within(self, outer: StepPath) -> bool {
        self.0.strip_prefix(outer.0).is_some_and(|rest| rest.is_empty() || rest.starts_with(Self::SEPARATOR))
    }

    /// The paths that this may be a partition of, the longest first.
    pub fn outer(self) -> impl Iterator<Item = StepPath<'a>> {
        self.0.rmatch_indices(Self::SEPARATOR).map(move |(at, _)| StepPath(&self.0[..at]))
    }
}
