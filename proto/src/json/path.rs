//! The place of a value in a body.

use std::fmt;

use muster_model::validation::quoted;

/// Where a value is, in the caller's spelling. It costs nothing until it is printed.
pub(super) enum Path<'a> {
    Body,
    Field(&'a Self, &'a str),
    Item(&'a Self, usize),
    Entry(&'a Self, &'a str),
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Body => formatter.write_str("body"),
            Self::Item(parent, n) => write!(formatter, "{parent}[{n}]"),
            Self::Entry(parent, key) => write!(formatter, "{parent}[{}]", quoted(key)),
            Self::Field(parent, name) => {
                if !matches!(parent, Self::Body) {
                    write!(formatter, "{parent}.")?;
                }
                let is_plain = (1..=64).contains(&name.len())
                    && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
                if is_plain { formatter.write_str(name) } else { formatter.write_str(&quoted(name)) }
            }
        }
    }
}
