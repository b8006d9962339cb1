//! `init`: the example jobs and their data, which the binary carries with it.

use std::{fs, path::Path};

use super::{
    CommandResult,
    output::{as_typed, print},
};
use crate::{
    domain::{At, Error},
    store::local_path,
};

macro_rules! embedded {
    ($($path:literal),* $(,)?) => {
        &[$(($path, include_bytes!(concat!("../../", $path)))),*]
    };
}

const FILES: &[(&str, &[u8])] = embedded![
    "assets/job.schema.json",
    "assets/data/bank-statement.txt",
    "assets/data/ledger.csv",
    "assets/data/orders/americas.csv",
    "assets/data/orders/apac.csv",
    "assets/data/orders/emea.csv",
    "assets/data/partner/monday_resent.csv",
    "assets/data/partner/monday.csv",
    "assets/data/partner/tuesday.csv",
    "assets/data/partner/wednesday.csv",
    "assets/data/payables.csv",
    "assets/data/product-groups.csv",
    "assets/data/statement-camt053.xml",
    "assets/data/statement-records.txt",
    "assets/data/stock-clean.csv",
    "assets/data/stock-damaged.csv",
    "assets/data/tariffs.csv",
    "assets/data/usage.csv",
    "assets/data/vendor-prices.csv",
    "jobs/billing.yaml",
    "jobs/decision.yaml",
    "jobs/export.yaml",
    "jobs/flow.yaml",
    "jobs/inbox.yaml",
    "jobs/invoices.yaml",
    "jobs/partition.yaml",
    "jobs/payments.yaml",
    "jobs/pipeline.yaml",
    "jobs/price-list.yaml",
    "jobs/reconcile.yaml",
    "jobs/restart.yaml",
    "jobs/split.yaml",
    "jobs/statement.yaml",
];

/// A file that someone has changed is never overwritten.
pub(super) fn write_examples(folder: &Path) -> CommandResult<()> {
    local_path(Path::new(""), &folder.to_string_lossy())?;
    let differs =
        |(name, content): &&(&str, &[u8])| fs::read(folder.join(name)).is_ok_and(|existing| existing != *content);
    if let Some((name, _)) = FILES.iter().find(differs) {
        let path = folder.join(name);
        return Err(Error::fatal(format_args!("{} exists with other content, so nothing was written", path.display()))
            .hint("choose another folder")
            .into());
    }
    for (name, content) in FILES {
        let path = folder.join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, content)).at(path.display())?;
    }
    print(&format!(
        "wrote the example jobs and their data; try: batch-tui {}\n",
        as_typed(&folder.join("jobs/split.yaml"))
    ))
}
