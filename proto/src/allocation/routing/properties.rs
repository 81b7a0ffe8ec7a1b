//! The headers against their grammar, read token by token.

use muster_model::strategies::{damage, seeded};
use proptest::prelude::*;

use super::tests::options;
use super::*;

const TOKENS: &str = "( ) , = == != ! < in notin / - é \t";

fn tokens(text: &str) -> Vec<&str> {
    let (mut rest, mut tokens) = (text.trim(), Vec::new());
    while !rest.is_empty() {
        let symbol = ["==", "!=", "=", "!", "(", ")", ","].into_iter().find(|it| rest.starts_with(it));
        let word = rest.find(|c: char| c.is_whitespace() || "=!(),".contains(c)).unwrap_or(rest.len());
        let (token, after) = rest.split_at(symbol.map_or(word, str::len));
        tokens.push(token);
        rest = after.trim_start();
    }
    tokens
}

fn list(tokens: &[&str]) -> Option<Vec<String>> {
    let value = |item: &[&str]| {
        Some(item.concat()).filter(|value| item.len() <= 1 && check_label_value(value).is_ok())
    };
    tokens.split(|token| *token == ",").map(value).collect()
}

fn selector(tokens: &[&str]) -> Option<Vec<Expression>> {
    let is_set = tokens.get(2) == Some(&"(");
    let after = if is_set { tokens.iter().position(|token| *token == ")")? } else { 0 };
    let end = (after..tokens.len()).find(|n| tokens[*n] == ",").unwrap_or(tokens.len());
    let (key, operator, values) = match &tokens[..end] {
        [key] => (key, Operator::Exists, Vec::new()),
        ["!", key] => (key, Operator::DoesNotExist, Vec::new()),
        [key, "=" | "==", value @ ..] => (key, Operator::In, list(value)?),
        [key, "!=", value @ ..] => (key, Operator::NotIn, list(value)?),
        [key, word, "(", set @ .., ")"] if word.eq_ignore_ascii_case("in") => (key, Operator::In, list(set)?),
        [key, word, "(", set @ .., ")"] if word.eq_ignore_ascii_case("notin") => {
            (key, Operator::NotIn, list(set)?)
        }
        _ => return None,
    };
    check_label_key(key).ok()?;
    let rest = tokens.get(end + 1..).map_or(Some(Vec::new()), selector)?;
    Some([vec![Expression { key: (*key).into(), operator, values }], rest].concat())
}

fn valid_selector() -> impl Strategy<Value = String> {
    let (key, value) = (r"(a|in|x\.io/B)", "(a|notin|1-b)?");
    let term =
        format!(r"(! ?{key}|{key}( ?(=|==|!=) ?{value}| +(in|notin) ?\( ?{value}( ?, ?{value}){{0,2}}\))?)");
    prop::string::string_regex(&format!(" ?{term}( ?, ?{term}){{0,2}}")).unwrap()
}

/// What can be sent in a header, and is not blank.
fn sendable(bytes: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(bytes).into_owned();
    Some(text)
        .filter(|text| !text.trim().is_empty() && http::HeaderValue::from_bytes(text.as_bytes()).is_ok())
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn a_requirement_is_read_as_the_grammar_says(
        valid in valid_selector(),
        edit in damage(TOKENS),
        noise in "([ab=!(), é]|in|notin){0,12}",
    ) {
        prop_assert!(options(&[(REQUIRE, &valid)]).is_ok());
        for text in [valid.as_bytes(), &edit.to(valid.as_bytes()), noise.as_bytes()].into_iter().filter_map(sendable) {
            let read = options(&[(REQUIRE, &text)]).ok().map(|it| it.required);
            prop_assert!(read.iter().all(|selector| selector.validate().is_ok()));
            prop_assert_eq!(read.map(|it| it.match_expressions), selector(&tokens(&text)), "{}", text);
        }
    }

    #[test]
    fn a_preference_is_read_as_the_grammar_says(
        valid in r"(a|x\.io/B) ?= ?(a|1-b)?( ?, ?(a|1-b)?){0,3}",
        edit in damage(TOKENS),
    ) {
        prop_assert!(options(&[(PREFER, &valid)]).is_ok());
        for text in [valid.as_bytes(), &edit.to(valid.as_bytes())].into_iter().filter_map(sendable) {
            let want = match tokens(&text).as_slice() {
                [key, "=", values @ ..] if check_label_key(key).is_ok() => list(values).map(|it| (key.to_string(), it)),
                _ => None,
            };
            prop_assert_eq!(options(&[(PREFER, &text)]).ok().and_then(|it| it.preferred), want.map(|(label, values)| Preference::Values(label, values)), "{}", text);
        }
    }
}
