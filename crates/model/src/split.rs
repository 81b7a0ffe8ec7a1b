//! How new matches are shared between builds. A build is a value of one GameServer label.

#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

use crate::request::{MAX_SELECTORS, Selector, WantedState};
use crate::validation::{check_label_key, check_label_value, quoted};

/// On a policy.
pub const SPLIT_ANNOTATION: &str = "muster.dev/split";
pub const MAX_BUILDS: usize = 8;
const MAX_WEIGHT: u32 = 1_000_000;
const FORM: &str = "expected a label and a weight for each value, as in \"build: 41=90, 42=10\"";

/// Written `build: 41=90, 42=10`. Some weight is above 0.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Split {
    label: String,
    builds: Vec<Build>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Build {
    pub value: String,
    pub weight: u32,
}

impl Split {
    pub fn label(&self) -> &str {
        &self.label
    }

    /// As they were written.
    pub fn builds(&self) -> &[Build] {
        &self.builds
    }

    pub fn total_weight(&self) -> u32 {
        self.builds.iter().map(|build| build.weight).sum()
    }

    /// `chance` is evenly spread over `0.0..1.0`.
    pub fn draw(&self, chance: f64) -> &Build {
        let total = self.total_weight();
        let mut left = ((chance * f64::from(total)) as u32).min(total - 1);
        let is_drawn = |build: &&Build| left.checked_sub(build.weight).map(|rest| left = rest).is_none();
        self.builds.iter().find(is_drawn).expect("the point is below the total weight")
    }

    /// A player joins a match whatever its build, and a selector that names the label has chosen for itself.
    pub fn applies_to(&self, selector: &Selector) -> bool {
        selector.state == WantedState::Ready
            && !selector.labels.match_labels.contains_key(&self.label)
            && selector.labels.match_expressions.iter().all(|it| it.key != self.label)
    }

    /// Selectors that take the `drawn` build if they can, and else the heaviest other that has a server.
    ///
    /// Neighbouring selectors that it applies to all try one build before any tries the next, or a request that lists
    /// the stable Fleet first would never get the canary. The other selectors keep their places among them.
    pub fn narrow(&self, selectors: &[Selector], drawn: &Build) -> Vec<Selector> {
        let mut builds = Vec::from_iter(self.builds.iter().filter(|it| it.weight > 0));
        builds.sort_by_key(|it| (*it != drawn, std::cmp::Reverse(it.weight)));
        builds.truncate((MAX_SELECTORS / selectors.len().max(1)).max(1));
        let mut narrowed = Vec::new();
        for run in selectors.chunk_by(|a, b| self.applies_to(a) == self.applies_to(b)) {
            if !self.applies_to(&run[0]) {
                narrowed.extend_from_slice(run);
                continue;
            }
            for build in &builds {
                narrowed.extend(run.iter().cloned().map(|mut selector| {
                    selector.labels.match_labels.insert(self.label.clone(), build.value.clone());
                    selector
                }));
            }
        }
        narrowed
    }
}

impl FromStr for Split {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (label, list) = text.split_once(':').ok_or_else(|| format!("{FORM}, not {}", quoted(text)))?;
        check_label_key(label.trim())?;
        let mut builds = Vec::<Build>::new();
        for item in list.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty()) {
            let build = build(item)?;
            if builds.iter().any(|it| it.value == build.value) {
                return Err(format!("{} has two weights", quoted(&build.value)));
            } else if builds.len() == MAX_BUILDS {
                return Err(format!("there are more than {MAX_BUILDS} builds"));
            }
            builds.push(build);
        }
        match builds.iter().any(|build| build.weight > 0) {
            true => Ok(Self { label: label.trim().into(), builds }),
            false if builds.is_empty() => Err(FORM.into()),
            false => Err("every weight is 0; to start no match in a cluster, drain it".into()),
        }
    }
}

fn build(item: &str) -> Result<Build, String> {
    let pair = item.split_once('=').map(|(value, weight)| (value.trim(), weight.trim()));
    let (value, weight) =
        pair.filter(|(value, _)| !value.is_empty()).ok_or_else(|| format!("{FORM}, not {}", quoted(item)))?;
    check_label_value(value)?;
    let number = weight.strip_suffix('%').unwrap_or(weight).trim_end().parse();
    let weight = number.ok().filter(|it| *it <= MAX_WEIGHT).ok_or_else(|| {
        format!(
            "the weight of {} must be a whole number up to {MAX_WEIGHT}, not {}",
            quoted(value),
            quoted(weight)
        )
    })?;
    Ok(Build { value: value.into(), weight })
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let builds = Vec::from_iter(self.builds.iter().map(|it| format!("{}={}", it.value, it.weight)));
        write!(f, "{}: {}", self.label, builds.join(", "))
    }
}
