//! Which of the tree's rows are visible, and which is selected.

use super::{
    commands::View,
    state::{App, Subject, mentions},
    tree::Row,
};
use crate::domain::Status;

pub(super) fn matches(row: &Row, filter: &str) -> bool {
    mentions(&row.key, filter) || row.status().is_some_and(|status| mentions(status.as_str(), filter))
}

impl App {
    /// Works out the visible rows and the cursor, after the tree, a fold, the filter or the selection has changed.
    pub fn arrange_rows(&mut self) {
        let tree = self.snapshot.tree.clone();
        let chosen = self.step.as_ref().and_then(|key| tree.rows.iter().position(|row| row.key == *key));
        let wanted = chosen.or_else(|| self.row_of_interest()).unwrap_or(0);
        if tree.rows.get(wanted).is_some_and(|row| row.status() == Some(Status::Failed)) && chosen.is_none() {
            for at in tree.ancestors(wanted) {
                self.folds.entry(tree.rows[at].key.clone()).or_insert(false);
            }
        }

        let filter = self.filter(Subject::Steps);
        let mut is_kept = vec![filter.is_empty(); tree.rows.len()];
        for at in (0..tree.rows.len()).filter(|&at| !filter.is_empty() && (at == 0 || matches(&tree.rows[at], filter)))
        {
            tree.ancestors(at).chain([at]).for_each(|at| is_kept[at] = true);
        }
        let (mut visible, mut at) = (Vec::new(), 0);
        while let Some(row) = tree.rows.get(at) {
            visible.extend(is_kept[at].then_some(at));
            at = if self.is_folded(at) { row.end } else { at + 1 };
        }
        // A hidden row gives way to the one above it, which for a folded row is its parent.
        self.cursor = visible.partition_point(|&at| at <= wanted).saturating_sub(1);
        self.visible = visible;
    }

    /// The step that is at work, or that ended the execution.
    fn row_of_interest(&self) -> Option<usize> {
        let (tree, execution) = (&self.snapshot.tree, self.snapshot.execution.as_ref()?);
        match execution.status {
            Status::Completed => None,
            Status::Stopped => tree.innermost(|status| status == Status::Stopped).next(),
            status if status.is_running() => {
                let counts_items = |at: &usize| tree.rows[*at].step().is_some_and(|step| step.progress.counts_items);
                tree.innermost(Status::is_running)
                    .find(counts_items)
                    .or_else(|| tree.innermost(Status::is_running).next())
            }
            _ => match execution.failure.as_ref().and_then(|failure| failure.step.as_ref()) {
                Some(name) => tree.rows.iter().position(|row| row.key == *name && row.status().is_some()),
                // A killed run has named no step, and nor has one of version 0.1.0.
                None => tree
                    .innermost(|status| status == Status::Failed)
                    .max_by_key(|at| tree.rows[*at].span.map(|span| span.1)),
            },
        }
    }

    pub fn select_row(&mut self, at: usize) {
        let tree = self.snapshot.tree.clone();
        let Some(row) = tree.rows.get(at) else { return };
        self.folds.extend(tree.ancestors(at).map(|at| (tree.rows[at].key.clone(), false)));
        self.step = Some(row.key.clone());
        self.reset_detail();
        self.arrange_rows();
    }

    /// Toggles unless told which. Folding a row without children folds its parent.
    pub fn fold(&mut self, folded: Option<bool>) {
        let (tree, Some(at)) = (self.snapshot.tree.clone(), self.row_position()) else { return };
        let target = if tree.has_children(at) || folded == Some(false) { Some(at) } else { tree.rows[at].parent };
        if let Some(at) = target.filter(|at| *at > 0 && tree.has_children(*at) && self.view == View::Executions) {
            self.folds.insert(tree.rows[at].key.clone(), folded.unwrap_or(!self.is_folded(at)));
            self.select_row(at);
        } else {
            self.refuse("there is nothing here to fold or unfold");
        }
    }
}
