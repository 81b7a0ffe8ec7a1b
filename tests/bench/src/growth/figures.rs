//! What was measured, and how it compares with the small case.

use comfy_table::Table;
use comfy_table::presets::NOTHING;
use serde::Serialize;

#[derive(Serialize)]
pub(crate) struct Figure {
    name: String,
    /// Such as a size, or a time.
    case: String,
    value: f64,
    unit: &'static str,
    /// The most that `value` may be.
    target: Option<f64>,
    met: Option<bool>,
}

/// One case's measurement.
pub(crate) struct Reading {
    name: String,
    value: f64,
    unit: &'static str,
    limit: Option<Limit>,
}

#[derive(Clone, Copy)]
enum Limit {
    /// So many times the baseline's value.
    Growth(f64),
    Fixed(f64),
}

impl Reading {
    pub(crate) fn new(name: impl Into<String>, value: f64, unit: &'static str) -> Self {
        Self { name: name.into(), value, unit, limit: None }
    }

    pub(crate) fn within(self, factor: f64) -> Self {
        Self { limit: Some(Limit::Growth(factor)), ..self }
    }

    pub(crate) fn at_most(self, value: f64) -> Self {
        Self { limit: Some(Limit::Fixed(value)), ..self }
    }
}

/// Every case has the same readings in the same order. Those of `cases[baseline]` set the targets of later ones.
pub(crate) fn compare(cases: &[(String, Vec<Reading>)], baseline: usize) -> Vec<Figure> {
    let mut figures = Vec::new();
    for (row, base) in cases[baseline].1.iter().enumerate() {
        for (position, (case, readings)) in cases.iter().enumerate() {
            let Reading { name, value, unit, limit } = &readings[row];
            let target = limit.filter(|_| position > baseline).map(|limit| match limit {
                Limit::Growth(factor) => factor * base.value,
                Limit::Fixed(value) => value,
            });
            let met = target.map(|target| *value <= target);
            figures.push(Figure { name: name.clone(), case: case.clone(), value: *value, unit, target, met });
        }
    }
    figures
}

pub(crate) fn table(figures: &[Figure]) -> String {
    let mut table = Table::new();
    table.load_style(NOTHING).set_header(["WHAT", "CASE", "FIGURE", "TARGET", "VERDICT"]);
    let mut above = "";
    for Figure { name, case, value, unit, target, met } in figures {
        table.add_row([
            if name == above { "" } else { name },
            case,
            &format!("{value:.1} {unit}"),
            &target.map(|target| format!("at most {target:.1}")).unwrap_or_default(),
            met.map_or("", |met| if met { "met" } else { "MISSED" }),
        ]);
        above = name;
    }
    table.trim_fmt()
}
