//! Figures over several runs, and whether they meet their targets.

use comfy_table::Table;
use comfy_table::presets::NOTHING;
use serde::Serialize;
use serde_json::{Value, json};

use crate::scenarios::Scenario;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Target {
    AtLeast(f64),
    AtMost(f64),
    /// In every run, so that a median hides no fault.
    Zero,
}

/// What one run found. It has no value if it cannot be measured.
pub(crate) struct Figure {
    name: String,
    value: Option<f64>,
    target: Option<Target>,
    is_part: bool,
}

impl Figure {
    pub(crate) fn new(name: &'static str, value: impl Into<Option<f64>>) -> Self {
        Self { name: name.into(), value: value.into(), target: None, is_part: false }
    }

    /// One part of a sum. It is 0 in a run that does not give it.
    pub(crate) fn part(name: String, value: f64) -> Self {
        Self { name, value: Some(value), target: None, is_part: true }
    }

    pub(crate) fn faults(name: &'static str, count: usize) -> Self {
        Self { target: Some(Target::Zero), ..Self::new(name, count as f64) }
    }

    pub(crate) fn at_least(self, bound: f64) -> Self {
        Self { target: Some(Target::AtLeast(bound)), ..self }
    }

    pub(crate) fn at_most(self, bound: f64) -> Self {
        Self { target: Some(Target::AtMost(bound)), ..self }
    }
}

struct Row {
    scenario: Scenario,
    name: String,
    target: Option<Target>,
    is_part: bool,
    runs: Vec<f64>,
}

impl Row {
    fn value(&self) -> Option<f64> {
        match self.target {
            Some(Target::Zero) => Some(self.runs.iter().sum()),
            _ => median(self.runs.clone()),
        }
    }

    fn holds(&self) -> Option<bool> {
        let value = self.value()?;
        Some(match self.target? {
            Target::AtLeast(bound) => value >= bound,
            Target::AtMost(bound) => value <= bound,
            Target::Zero => value == 0.0,
        })
    }

    fn cells(&self) -> [String; 6] {
        let target = self.target.map(|target| match target {
            Target::AtLeast(bound) => format!("at least {bound}"),
            Target::AtMost(bound) => format!("at most {bound}"),
            Target::Zero => "0".into(),
        });
        [
            self.scenario.to_string(),
            self.name.clone(),
            self.value().map_or("not measured".into(), number),
            target.unwrap_or_default(),
            self.holds().map_or("", |holds| if holds { "yes" } else { "NO" }).into(),
            self.runs.iter().copied().map(number).collect::<Vec<_>>().join(" "),
        ]
    }
}

#[derive(Default)]
pub(crate) struct Report {
    rows: Vec<Row>,
    /// One entry for each run.
    finished: Vec<Scenario>,
}

impl Report {
    pub(crate) fn add(&mut self, scenario: Scenario, run: Vec<Figure>) {
        let earlier = self.finished.iter().filter(|it| **it == scenario).count();
        for Figure { name, value, target, is_part } in run {
            match self.rows.iter_mut().find(|row| row.scenario == scenario && row.name == name) {
                Some(row) => row.runs.extend(value),
                None => {
                    let mut runs = vec![0.0; if is_part { earlier } else { 0 }];
                    runs.extend(value);
                    self.rows.push(Row { scenario, name, target, is_part, runs });
                }
            }
        }
        for row in self.rows.iter_mut().filter(|row| row.scenario == scenario && row.is_part) {
            row.runs.resize(earlier + 1, 0.0);
        }
        self.finished.push(scenario);
    }

    pub(crate) fn value(&self, scenario: Scenario, name: &str) -> Option<f64> {
        self.rows.iter().find(|row| row.scenario == scenario && row.name == name)?.value()
    }

    pub(crate) fn has_faults(&self) -> bool {
        self.rows.iter().any(|row| row.target == Some(Target::Zero) && row.holds() == Some(false))
    }

    pub(crate) fn table(&self) -> String {
        let mut table = Table::new();
        table.load_style(NOTHING).set_header(["SCENARIO", "FIGURE", "VALUE", "TARGET", "HOLDS", "RUNS"]);
        table.add_rows(self.rows.iter().map(Row::cells));
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
        table.trim_fmt()
    }

    /// By scenario, and then by figure.
    pub(crate) fn json(&self) -> Value {
        let mut all = json!({});
        for row in &self.rows {
            all[row.scenario.to_string()][&row.name] =
                json!({ "value": row.value(), "target": row.target, "holds": row.holds(), "runs": row.runs });
        }
        all
    }
}

pub(crate) fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}

fn number(value: f64) -> String {
    let decimals = match value {
        _ if value >= 100.0 || value.fract() == 0.0 => 0,
        10.0.. => 1,
        1.0.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report_of<T>(runs: impl IntoIterator<Item = T>, figure: impl Fn(T) -> Figure) -> Report {
        let mut report = Report::default();
        runs.into_iter().for_each(|run| report.add(Scenario::ScaleBusy, vec![figure(run)]));
        report
    }

    #[test]
    fn a_median_is_the_middle_or_between_the_two() {
        let cases: [(&[f64], _); 4] = [
            (&[], None),
            (&[7.0], Some(7.0)),
            (&[9.0, 1.0, 2.0], Some(2.0)),
            (&[9.0, 1.0, 4.0, 2.0], Some(3.0)),
        ];
        for (values, want) in cases {
            assert_eq!(median(values.to_vec()), want, "{values:?}");
        }
    }

    #[test]
    fn the_median_is_judged_and_the_bound_itself_holds() {
        for (middle, at_least, at_most) in [(1.9, false, true), (2.0, true, true), (2.1, true, false)] {
            for (target, want) in [(Target::AtLeast(2.0), at_least), (Target::AtMost(2.0), at_most)] {
                let figure = |value| Figure { target: Some(target), ..Figure::new("ratio", value) };
                let report = report_of([90.0, 0.0, middle], figure);
                assert_eq!(report.rows[0].holds(), Some(want), "{middle} against {target:?}");
                assert!(!report.has_faults());
            }
        }
    }

    #[test]
    fn a_fault_in_any_run_counts() {
        assert!(!report_of([0, 0, 0], |count| Figure::faults("failed", count)).has_faults());
        let report = report_of([0, 2, 0], |count| Figure::faults("failed", count));
        assert!(report.has_faults());
        assert_eq!(report.rows[0].cells(), ["scale-busy", "failed", "2", "0", "NO", "0 2 0"]);
    }

    #[test]
    fn a_part_is_zero_in_the_runs_that_lack_it() {
        let report = report_of(["usual", "rare", "usual"], |name| Figure::part(name.into(), 3.0));
        assert_eq!(report.rows[0].cells(), ["scale-busy", "usual", "3", "", "", "3 0 3"]);
        assert_eq!(report.rows[1].cells(), ["scale-busy", "rare", "0", "", "", "0 3 0"]);
    }

    #[test]
    fn what_is_not_measured_gets_no_verdict() {
        let report = report_of([None, None], |value| Figure::new("memory", value).at_most(50.0));
        assert_eq!(report.rows[0].cells(), ["scale-busy", "memory", "not measured", "at most 50", "", ""]);
        let want = json!({ "value": null, "target": { "at_most": 50.0 }, "holds": null, "runs": [] });
        assert_eq!(report.json()["scale-busy"]["memory"], want);
    }
}
