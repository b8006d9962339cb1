/// What a `use` at some place in the file stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// Outside any step, where there is no `use`.
    #[default]
    Job,
    Tasklet,
    Reader,
    Processor,
    Writer,
    Decider,
    Partitioner,
}
