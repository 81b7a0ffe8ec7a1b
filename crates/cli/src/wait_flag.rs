//! The two flags named `--wait`: a time for a request, and a switch for `muster drain`.
//!
//! They share `MUSTER_WAIT`, so each skips a value of that variable that is meant for the other.

use std::ffi::OsStr;
use std::time::Duration;

use clap::builder::{BoolishValueParser, TypedValueParser};
use clap::parser::ValueSource;
use clap::{Arg, Command, Error};
use muster_proto::allocation::parse_wait;

/// `None` when the variable is meant for `muster drain`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct WaitTime(pub(crate) Option<Duration>);

#[derive(Clone)]
pub(crate) struct TimeParser;

impl TypedValueParser for TimeParser {
    type Value = WaitTime;

    fn parse_ref(&self, command: &Command, flag: Option<&Arg>, value: &OsStr) -> Result<WaitTime, Error> {
        parse_wait.parse_ref(command, flag, value).map(|time| WaitTime(Some(time)))
    }

    fn parse_ref_(
        &self,
        command: &Command,
        flag: Option<&Arg>,
        value: &OsStr,
        source: ValueSource,
    ) -> Result<WaitTime, Error> {
        let is_switch = value.is_empty() || BoolishValueParser::new().parse_ref(command, flag, value).is_ok();
        if source == ValueSource::EnvVariable && is_switch {
            return Ok(WaitTime(None));
        }
        self.parse_ref(command, flag, value)
    }
}

#[derive(Clone)]
pub(crate) struct SwitchParser;

impl TypedValueParser for SwitchParser {
    type Value = bool;

    fn parse_ref(&self, command: &Command, flag: Option<&Arg>, value: &OsStr) -> Result<bool, Error> {
        match value.to_str().map(parse_wait) {
            Some(Ok(_)) => Ok(false),
            _ => BoolishValueParser::new().parse_ref(command, flag, value),
        }
    }
}
