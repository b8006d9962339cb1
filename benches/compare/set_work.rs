//! Work on the whole set of orders: its inputs, batch-tui's step for it, and the right result, worked out in memory.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use rust_decimal::Decimal;
use xxhash_rust::xxh3::xxh3_64;

use crate::orders::{self, CSV_OUTPUT, HEADER, order};
use crate::{Result, agree};

/// The payments, as seen from the folder of a run.
pub const PAYMENTS: &str = "../payments.csv";

/// What every contender may hold in memory.
pub const MEGABYTES: usize = 256;

/// A piece of work.
#[derive(Clone, Copy)]
pub enum Work {
    /// Every order, by customer and then as they came.
    Sort,
    /// Each customer's count and exact sum.
    Group,
    /// Every order with its payment, if it has one, by id.
    Join,
}

/// Writes `rows` orders into `folder`, and the payments of nine in ten of them, shuffled.
pub fn generate(folder: &Path, rows: u64) -> Result<()> {
    orders::write_csv(folder, rows)?;
    let mut ids: Vec<u64> = (1..=rows).collect();
    ids.sort_unstable_by_key(|id| xxh3_64(&id.to_le_bytes()));
    orders::write_table(folder, "payments", ["order_id", "paid_on", "amount"], ids.into_iter().filter_map(payment))
        .map(drop)
}

fn payment(id: u64) -> Option<[String; 3]> {
    let day = format!("2027-{:02}-{:02}", 1 + id % 12, 1 + id % 28);
    (!id.is_multiple_of(10)).then(|| [id.to_string(), day, format!("{}.{:02}", id % 9_973, id % 97)])
}

impl Work {
    /// All of them.
    pub const ALL: [Self; 3] = [Self::Sort, Self::Group, Self::Join];

    /// Its name in the results.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sort => "sort",
            Self::Group => "group",
            Self::Join => "join",
        }
    }

    /// batch-tui's step, on the files that [`generate`] wrote into `data`.
    pub fn step(self, data: &Path) -> String {
        let [orders, payments] = ["orders.csv", "payments.csv"].map(|name| data.join(name));
        let (types, processor) = match self {
            Self::Sort => ("", "sort: [customer]".to_owned()),
            Self::Group => (
                "qty: int, price: decimal",
                "group: {by: [customer], set: {orders: count(*), revenue: sum(qty * price)}}".to_owned(),
            ),
            Self::Join => {
                let read = format!("{{csv: {{path: {payments:?}, types: {{order_id: int}}}}}}");
                (
                    "id: int",
                    format!("join: {{kind: left, read: {read}, match: {{order_id: id}}, take: [paid_on, amount]}}"),
                )
            }
        };
        format!(
            "\
- id: work
  chunk:
    memory: {MEGABYTES}MB
    read: {{csv: {{path: {orders:?}, types: {{{types}}}}}}}
    process: [{{{processor}}}]
    write: [{{csv: {{path: {CSV_OUTPUT}}}}}]
"
        )
    }

    /// Checks the output that a run on `rows` orders left in `folder`.
    pub fn check(self, rows: u64, folder: &Path) -> Result<()> {
        let agrees = |header: &[&str], rows: &mut dyn Iterator<Item = Vec<String>>| {
            let header = header.iter().map(|name| name.to_string()).collect();
            agree::csv_with_rows(std::iter::once(header).chain(rows), &folder.join(CSV_OUTPUT))
        };
        match self {
            Self::Sort => agrees(&HEADER, &mut ids_by_customer(rows).map(|id| order(id).into())),
            Self::Group => agrees(&["customer", "orders", "revenue"], &mut totals_by_customer(rows)?),
            Self::Join => agrees(&[&HEADER[..], &["paid_on", "amount"]].concat(), &mut (1..=rows).map(with_payment)),
        }
    }
}

fn ids_by_customer(rows: u64) -> impl Iterator<Item = u64> {
    let mut ids: HashMap<String, Vec<u64>> = HashMap::new();
    for id in 1..=rows {
        let [_, customer, ..] = order(id);
        ids.entry(customer).or_default().push(id);
    }
    BTreeMap::from_iter(ids).into_values().flatten()
}

fn totals_by_customer(rows: u64) -> Result<impl Iterator<Item = Vec<String>>> {
    let mut totals: HashMap<String, (u64, Decimal)> = HashMap::new();
    for [_, customer, .., qty, price, _] in (1..=rows).map(order) {
        let (count, sum) = totals.entry(customer).or_default();
        *count += 1;
        *sum += qty.parse::<Decimal>()? * price.parse::<Decimal>()?;
    }
    let sorted = BTreeMap::from_iter(totals).into_iter();
    Ok(sorted.map(|(customer, (count, sum))| vec![customer, count.to_string(), sum.to_string()]))
}

fn with_payment(id: u64) -> Vec<String> {
    let [_, paid_on, amount] = payment(id).unwrap_or_default();
    order(id).into_iter().chain([paid_on, amount]).collect()
}
