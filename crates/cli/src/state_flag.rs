//! The two flags named `--state`: the one state of a request, and any states for `muster get`.
//!
//! They share `MUSTER_STATE`, so a request skips a value of that variable that only `muster get` can use.

use std::ffi::OsStr;

use clap::builder::{PossibleValue, TypedValueParser};
use clap::parser::ValueSource;
use clap::{Arg, Command, Error};
use muster_model::listing::parse_state;
use muster_model::request::WantedState;

#[derive(Clone)]
pub(crate) struct WantedStateParser;

fn wanted_state(text: &str) -> Result<WantedState, &'static str> {
    parse_state(text).ok().and_then(WantedState::of).ok_or("expected ready or allocated")
}

impl TypedValueParser for WantedStateParser {
    type Value = WantedState;

    fn parse_ref(&self, command: &Command, flag: Option<&Arg>, value: &OsStr) -> Result<WantedState, Error> {
        wanted_state.parse_ref(command, flag, value)
    }

    fn parse_ref_(
        &self,
        command: &Command,
        flag: Option<&Arg>,
        value: &OsStr,
        source: ValueSource,
    ) -> Result<WantedState, Error> {
        let are_states = value.to_str().is_some_and(|text| text.split(',').all(|it| parse_state(it).is_ok()));
        match self.parse_ref(command, flag, value) {
            Err(_) if source == ValueSource::EnvVariable && are_states => Ok(WantedState::Ready),
            outcome => outcome,
        }
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(["ready", "allocated"].into_iter().map(PossibleValue::new)))
    }
}
