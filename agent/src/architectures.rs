//! Where the SDK server's image can run, and so where a game can.

use std::fmt;
use std::str::FromStr;

use muster_model::validation::{Invalid, check_label_value};
use serde_json::{Value, json};

const OS_LABELS: [&str; 2] = ["kubernetes.io/os", "beta.kubernetes.io/os"];
const ARCH_LABELS: [&str; 2] = ["kubernetes.io/arch", "beta.kubernetes.io/arch"];
const OS: &str = "linux";
const REQUIRED_TERMS: &str =
    "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";

/// Those that the image has, by Kubernetes' names. Its system is always Linux.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Architectures(Vec<String>);

/// That of this program.
impl Default for Architectures {
    fn default() -> Self {
        let own = match std::env::consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        Self(vec![own.into()])
    }
}

impl FromStr for Architectures {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = |name: &str| {
            let name = name.trim().to_ascii_lowercase();
            let name = match name.strip_prefix("linux/").unwrap_or(&name) {
                "x86_64" => "amd64",
                "aarch64" => "arm64",
                other => other,
            };
            (!name.is_empty() && check_label_value(name).is_ok()).then(|| name.to_owned())
        };
        let names = text.split(',').map(read).collect::<Option<_>>();
        names.map(Self).ok_or("expected Linux architectures separated by commas, such as amd64,arm64")
    }
}

impl fmt::Display for Architectures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join(","))
    }
}

impl Architectures {
    /// For a Pod template that allows no node on which the SDK server could run.
    pub(crate) fn fault(&self, template: &Value) -> Option<Invalid> {
        let pod = &template["spec"];
        let terms = pod.pointer(REQUIRED_TERMS).and_then(Value::as_array).filter(|it| !it.is_empty());
        let selected: Vec<_> =
            self.0.iter().filter(|arch| selector_allows(&pod["nodeSelector"], arch)).collect();
        let is_allowed =
            |arch: &&String| terms.is_none_or(|terms| terms.iter().any(|it| term_allows(it, arch)));
        let field = if pod["os"]["name"].as_str().is_some_and(|name| name != OS) {
            "os.name"
        } else if selected.is_empty() {
            "nodeSelector"
        } else if !selected.iter().any(is_allowed) {
            "affinity.nodeAffinity"
        } else {
            return None;
        };
        let reason = format!(
            "the SDK server runs only on Linux nodes of {self}; if its image has more architectures, list them in \
             the chart's image.architectures"
        );
        Some(Invalid::new(format_args!("template.spec.{field}"), reason))
    }

    /// What each term of a Pod's required node affinity must also match.
    pub(crate) fn requirements(&self) -> [Value; 2] {
        [
            json!({ "key": OS_LABELS[0], "operator": "In", "values": [OS] }),
            json!({ "key": ARCH_LABELS[0], "operator": "In", "values": self.0 }),
        ]
    }
}

fn labels(arch: &str) -> impl Iterator<Item = (&str, &str)> {
    OS_LABELS.map(|key| (key, OS)).into_iter().chain(ARCH_LABELS.map(|key| (key, arch)))
}

fn selector_allows(selector: &Value, arch: &str) -> bool {
    labels(arch).all(|(key, value)| selector[key].as_str().is_none_or(|wanted| wanted == value))
}

fn term_allows(term: &Value, arch: &str) -> bool {
    let allows = |expression: &Value| {
        let Some((_, value)) = labels(arch).find(|(key, _)| expression["key"] == *key) else { return true };
        let is_listed = expression["values"].as_array().is_some_and(|it| it.iter().any(|it| it == value));
        match expression["operator"].as_str() {
            Some("In") => is_listed,
            Some("NotIn") => !is_listed,
            operator => operator != Some("DoesNotExist"),
        }
    };
    term["matchExpressions"].as_array().into_iter().flatten().all(allows)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn requiring(terms: &[(&str, &str, &str)]) -> Value {
        let term = |(key, operator, value): &(&str, &str, &str)| json!({ "matchExpressions": [{ "key": key, "operator": operator, "values": [value] }] });
        let required = json!({ "nodeSelectorTerms": Vec::from_iter(terms.iter().map(term)) });
        json!({ "affinity": { "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": required } } })
    }

    #[test]
    fn a_template_is_refused_only_if_no_node_of_its_choice_could_run_the_image() {
        let arch = "kubernetes.io/arch";
        let mut contradictory = requiring(&[(arch, "In", "amd64")]);
        contradictory["nodeSelector"] = json!({ arch: "arm64" });
        let cases = [
            ("amd64", json!({}), None),
            (
                "amd64",
                json!({ "os": { "name": "linux" }, "nodeSelector": { arch: "amd64", "pool": "a" } }),
                None,
            ),
            ("amd64", json!({ "nodeSelector": { arch: "arm64" } }), Some("nodeSelector")),
            ("x86_64, Linux/ARM64", json!({ "nodeSelector": { arch: "arm64" } }), None),
            (
                "amd64,arm64",
                json!({ "nodeSelector": { "beta.kubernetes.io/os": "windows" } }),
                Some("nodeSelector"),
            ),
            ("amd64,arm64", json!({ "os": { "name": "windows" } }), Some("os.name")),
            ("amd64", requiring(&[(arch, "In", "arm64")]), Some("affinity.nodeAffinity")),
            ("amd64", requiring(&[(arch, "NotIn", "amd64")]), Some("affinity.nodeAffinity")),
            ("amd64", requiring(&[(arch, "In", "arm64"), ("pool", "In", "a")]), None),
            ("amd64", requiring(&[]), None),
            ("amd64,arm64", contradictory, Some("affinity.nodeAffinity")),
        ];
        for (image, pod, want) in cases {
            let fault = image.parse::<Architectures>().unwrap().fault(&json!({ "spec": pod }));
            let field = fault.map(|it| it.to_string().split(':').next().unwrap().to_owned());
            assert_eq!(field, want.map(|it| format!("template.spec.{it}")), "{image} {pod}");
        }
        assert!(["", "amd64,", "windows/amd64"].iter().all(|it| it.parse::<Architectures>().is_err()));
    }
}
