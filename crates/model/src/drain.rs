//! What the value of a policy's drain annotation means.

/// Ways to say no, and what charts and scripts write for a value that is not set.
const NOT_DRAINED: [&str; 14] =
    ["", "false", "f", "no", "n", "off", "0", "disabled", "none", "null", "nil", "~", "<nil>", "<no value>"];

/// Why the cluster is drained. `None` when the text says that it is not.
pub fn reason(text: &str) -> Option<&str> {
    let text = text.trim();
    // A value that went through a template's `quote` twice keeps one pair.
    let word = text.trim_matches(['"', '\'']).trim();
    (!NOT_DRAINED.iter().any(|no| word.eq_ignore_ascii_case(no))).then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_and_unset_are_no_drain_and_any_other_text_is_a_reason() {
        for text in
            ["false", "False", " FALSE\r\n", "\"false\"", "no", "Off", "0", "", " ", "null", "<no value>"]
        {
            assert_eq!(reason(text), None, "{text:?}");
        }
        for text in ["true", "1", "upgrade", "no capacity", "false alarm", "0.2 rollout"] {
            assert_eq!(reason(&format!(" {text}\n")), Some(text));
        }
    }
}
