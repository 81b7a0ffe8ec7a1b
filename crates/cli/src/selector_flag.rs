//! Flags that take a label selector in kubectl's syntax.

use muster_model::labels::{Expression, LabelSelector, Operator};
use muster_model::validation::{Invalid, quoted};
use muster_proto::allocation::parse_selector;

/// One use of such a flag.
#[derive(Debug, Clone)]
pub(crate) struct SelectorFlag {
    pub(crate) text: String,
    expressions: Vec<Expression>,
}

impl SelectorFlag {
    /// A blank one selects everything, as in kubectl.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let expressions = if text.is_empty() { Vec::new() } else { parse_selector(text)? };
        Ok(Self { text: text.into(), expressions })
    }

    pub(crate) fn equals(key: &str, value: &str) -> Self {
        let expression = Expression { key: key.into(), operator: Operator::In, values: vec![value.into()] };
        Self { text: format!("{key}={value}"), expressions: vec![expression] }
    }
}

/// All of them at once. An equality goes in `matchLabels`, which every Agones allocator reads.
pub(crate) fn combine<'a>(
    flags: impl IntoIterator<Item = &'a SelectorFlag>,
) -> Result<LabelSelector, Invalid> {
    let mut selector = LabelSelector::default();
    for expression in flags.into_iter().flat_map(|flag| &flag.expressions) {
        let (Operator::In, [value]) = (expression.operator, expression.values.as_slice()) else {
            selector.match_expressions.push(expression.clone());
            continue;
        };
        let earlier = selector.match_labels.insert(expression.key.clone(), value.clone());
        if earlier.is_some_and(|earlier| earlier != *value) {
            return Err(Invalid::new(quoted(&expression.key), "is given two values"));
        }
    }
    selector.validate().map(|()| selector)
}
