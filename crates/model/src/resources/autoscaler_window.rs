//! When a schedule is active.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::Schedule;
use crate::validation::{Invalid, quoted};

/// As in Agones, a period opens early, so that servers are starting when it begins.
const HEAD_START: SignedDuration = SignedDuration::from_secs(90);
const LONGEST_CRON: usize = 1024;

enum Starts {
    At(Box<Cron>),
    /// Agones counts `@every` from the moment at which it looks, so it is always active or never.
    Every(SignedDuration),
}

/// A schedule's times, parsed.
pub struct Window {
    start: Timestamp,
    end: Timestamp,
    zone: TimeZone,
    period: Option<(Starts, SignedDuration)>,
}

impl Schedule {
    pub fn window(&self) -> Result<Window, Invalid> {
        let between = self.between.clone().unwrap_or_default();
        let start = between.start.map_or(Timestamp::MIN, |time| time.0);
        let end = between.end.map_or(Timestamp::MAX, |time| time.0);
        if end < start {
            return Err(Invalid::new("between.end", "must not be before start"));
        }
        let period = self.active_period.clone().unwrap_or_default();
        let zone = read("timezone", &period.timezone, zone, "an IANA time zone, such as Europe/Paris")?;
        let starts = read(
            "startCron",
            &period.start_cron,
            starts,
            "five cron fields or a word such as @daily, without TZ",
        )?;
        let length = read("duration", &period.duration, duration, "a duration such as 2h45m")?;
        Ok(Window { start, end, zone: zone.unwrap_or(TimeZone::UTC), period: starts.zip(length) })
    }
}

impl Window {
    pub fn is_open(&self, now: Timestamp) -> bool {
        let in_period = |(starts, length): &(Starts, SignedDuration)| {
            let since = now.checked_sub(*length).unwrap_or_default().max(Timestamp::UNIX_EPOCH);
            let first = match starts {
                Starts::Every(pause) => since.checked_add(*pause).ok(),
                Starts::At(cron) => {
                    let since = Timestamp::from_second(since.as_second()).unwrap_or(since);
                    let first = cron.find_next_occurrence(&since.to_zoned(self.zone.clone()), false);
                    first.ok().map(|first| first.timestamp())
                }
            };
            first.is_some_and(|first| first.duration_since(now) < HEAD_START)
        };
        (self.start..=self.end).contains(&now) && self.period.as_ref().is_none_or(in_period)
    }
}

fn read<T>(field: &str, text: &str, parse: fn(&str) -> Option<T>, want: &str) -> Result<Option<T>, Invalid> {
    let fault =
        || Invalid::new(format_args!("activePeriod.{field}"), format_args!("{} is not {want}", quoted(text)));
    (!text.is_empty()).then(|| parse(text).ok_or_else(fault)).transpose()
}

fn duration(text: &str) -> Option<SignedDuration> {
    let text = if text == "0" { "0s" } else { text };
    text.parse().ok().filter(|length: &SignedDuration| !length.is_negative())
}

fn starts(text: &str) -> Option<Starts> {
    if let Some(pause) = text.strip_prefix("@every ") {
        return duration(pause).map(Starts::Every);
    }
    if text.len() > LONGEST_CRON {
        return None;
    }
    let text = text.replace("@midnight", "@daily").replace('?', "*");
    let parser =
        CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
    parser.build().parse(&text).ok().map(|cron| Starts::At(Box::new(cron)))
}

/// From the copy that `build.rs` packs, so that no zone files need be installed.
fn zone(name: &str) -> Option<TimeZone> {
    let name = if name == "Local" { "UTC" } else { name };
    let mut rest: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/zones"));
    let mut part = || {
        let (length, after) = rest.split_first_chunk()?;
        let (part, after) = after.split_at_checked(u16::from_le_bytes(*length).into())?;
        rest = after;
        Some(part)
    };
    let (_, rules) =
        std::iter::from_fn(|| part().zip(part())).find(|(found, _)| *found == name.as_bytes())?;
    TimeZone::tzif(name, rules).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn is_open(mut schedule: Value, now: &str) -> bool {
        schedule["policy"] = json!({ "type": "Buffer" });
        serde_json::from_value::<Schedule>(schedule).unwrap().window().unwrap().is_open(now.parse().unwrap())
    }

    #[test]
    fn a_period_runs_from_just_before_each_start_for_its_duration() {
        // 2030-01-07 is a Monday.
        let cases = [
            ("0 18 * * *", "2h", "", "01-07T17:58:30", false),
            ("0 18 * * *", "2h", "", "01-07T17:58:31", true),
            ("0 18 * * *", "2h", "", "01-07T19:59:59.5", true),
            ("0 18 * * *", "2h", "", "01-07T20:00:00", false),
            ("0 18 * * *", "", "", "01-07T03:00:00", true),
            ("", "1h", "", "01-07T03:00:00", true),
            ("0 18 * * *", "1.5h", "Europe/Paris", "01-07T17:10:00", true),
            ("0 18 * * *", "1h", "Europe/Paris", "07-07T17:10:00", false),
            ("0 18 * * *", "1h", "Europe/Paris", "07-07T16:10:00", true),
            ("0 22 ? jan Mon-FRI", "2h45m", "Local", "01-08T00:30:00", true),
            ("0 22 ? jan Mon-FRI", "2h45m", "UTC", "01-07T00:30:00", false),
            ("0 0 * * sun-tue", "1h", "", "01-06T00:30:00", true),
            ("0 0 1 * 1", "1h", "", "01-07T00:30:00", true),
            ("0 0 */2 * 1", "1h", "", "01-09T00:30:00", true),
            ("5/20 * * * *", "1m", "", "01-07T00:45:30", true),
            ("5/20 * * * *", "1m", "", "01-07T00:40:30", false),
            ("@midnight", "1h", "", "01-07T00:30:00", true),
            ("@weekly", "1h", "", "01-07T00:30:00", false),
            ("@annually", "2562047h", "", "01-07T00:30:00", true),
            ("@every 1h", "1h", "", "01-07T00:30:00", true),
            ("@every 2h", "1h", "", "01-07T00:30:00", false),
            ("0 0 30 2 *", "1h", "", "01-07T00:30:00", false),
        ];
        for (cron, duration, zone, now, want) in cases {
            let period = json!({ "startCron": cron, "duration": duration, "timezone": zone });
            assert_eq!(
                is_open(json!({ "activePeriod": period }), &format!("2030-{now}Z")),
                want,
                "{period} {now}"
            );
        }
    }

    #[test]
    fn between_includes_both_ends() {
        let between =
            json!({ "between": { "start": "2030-01-02T01:00:00+01:00", "end": "2030-01-03T00:00:00Z" } });
        let open = [1, 2, 3, 4].map(|day| is_open(between.clone(), &format!("2030-01-0{day}T00:00:00Z")));
        assert_eq!(open, [false, true, true, false]);
    }
}
