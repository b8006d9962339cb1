//! Where in a job file a value stands, which decides the names and components that it may use.

use super::role::Role;

/// What a name without a dot means at some place in the file.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Bare {
    #[default]
    Nothing,
    Field,
    Metric,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Setting {
    pub bare: Bare,
    pub in_partition: bool,
    pub in_params: bool,
    /// Whether the enclosing step is partitioned, for the options of it that each partition evaluates.
    pub in_partitioned_step: bool,
    /// In a writer's path or footer, or in a layout.
    pub sees_file: bool,
    /// In a template of a `text` or `xml` writer.
    pub in_layout: bool,
    pub role: Role,
    /// Inside a custom component's options, where no key may tell a scalar's type.
    pub guesses_types: bool,
}

impl Setting {
    pub fn under(self, key: &str) -> Self {
        let in_partition = self.in_partition || self.in_partitioned_step;
        match key {
            "listeners" | "timeout" | "start_limit" | "allow_start_if_complete" | "promote" => {
                Self { in_partitioned_step: false, ..self }
            }
            "partition" => Self { role: Role::Partitioner, ..self },
            "params" => Self { in_params: self.role == Role::Job, ..self },
            "steps" => Self { role: Role::Tasklet, ..self },
            "read" | "since" | "sheets" => Self { role: Role::Reader, bare: Bare::Nothing, in_partition, ..self },
            "process" => Self { role: Role::Processor, bare: Bare::Field, in_partition, ..self },
            "write" | "sums" => Self { role: Role::Writer, bare: Bare::Field, in_partition, ..self },
            "path" | "footer" if self.role == Role::Writer => Self { sees_file: true, ..self },
            "decision" => Self { role: Role::Decider, bare: Bare::Metric, ..self },
            _ if self.role == Role::Partitioner && key != "remote" => Self { in_partitioned_step: false, ..self },
            _ => Self { in_partition, ..self },
        }
    }
}
