//! `muster-latency`: how far each region is from a call's players.

#[cfg(test)]
mod tests;

use std::fmt;
use std::time::Duration;

use muster_model::validation::{check_label_value, quoted};

const MAX_PLAYERS: usize = 256;
const MAX_REGIONS: usize = 64;
/// For all the header's lines. A port takes 64 KiB of headers in all.
const MAX_BYTES: usize = 48 << 10;

/// Whole milliseconds. Anything above a minute is as bad as a minute.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Millis(pub u16);

/// The worst player's latency to each region that every player has measured, nearest first.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Latencies(Vec<(Box<str>, Millis)>);

/// Reads in one pass and allocates nothing for a player, since a header can hold thousands of figures.
#[derive(Default)]
struct Reader<'a> {
    regions: Vec<Measured<'a>>,
    /// Those that have ended.
    players: usize,
}

struct Measured<'a> {
    /// As it last stood in the header, with its spaces and the `=`.
    written: &'a [u8],
    name: &'a str,
    worst: Millis,
    players: usize,
    last_player: Option<usize>,
}

impl Latencies {
    /// Each line holds whole players. `None` if they are all blank.
    pub(super) fn read<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Result<Option<Self>, String> {
        let (mut reader, mut bytes) = (Reader::default(), 0);
        for line in lines {
            bytes += line.len();
            if bytes > MAX_BYTES {
                return Err(format!(
                    "is longer than {MAX_BYTES} bytes; send only each region's worst figure"
                ));
            }
            let mut rest = line;
            while !rest.is_empty() {
                rest = reader.read_player(rest)?;
            }
        }
        let by_all = reader.regions.iter().filter(|it| it.players == reader.players);
        let mut regions = Vec::from_iter(by_all.map(|it| (Box::from(it.name), it.worst)));
        regions.sort_by(|(a, a_worst), (b, b_worst)| (a_worst, a).cmp(&(b_worst, b)));
        Ok((reader.players > 0).then_some(Self(regions)))
    }

    /// `None` if some player has not measured it.
    pub fn to(&self, region: &str) -> Option<Millis> {
        self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(region)).map(|(_, worst)| *worst)
    }

    pub fn nearest_first(&self) -> impl Iterator<Item = (&str, Millis)> {
        self.0.iter().map(|(name, worst)| (&**name, *worst))
    }
}

impl<'a> Reader<'a> {
    /// Gives what follows its `;`.
    fn read_player(&mut self, mut rest: &'a [u8]) -> Result<&'a [u8], String> {
        // Players mostly list their regions in the same order.
        let mut next = 0;
        loop {
            let position = match self.regions.get(next).filter(|it| rest.starts_with(it.written)) {
                Some(_) => next,
                None => match rest.trim_ascii_start() {
                    [b',', after @ ..] => {
                        rest = after;
                        continue;
                    }
                    [] | [b';', ..] => break,
                    _ => self.find_region(rest)?,
                },
            };
            let region = &mut self.regions[position];
            if region.last_player.replace(self.players) == Some(self.players) {
                return Err(format!("one player has {} twice; put ';' between players", quoted(region.name)));
            }
            let (figure, after) = figure(&rest[region.written.len()..]).ok_or_else(|| malformed(rest))?;
            (region.worst, region.players) = (region.worst.max(figure), region.players + 1);
            (next, rest) = (position + 1, after.strip_prefix(b",").unwrap_or(after));
        }
        self.players += usize::from(next > 0);
        if self.players > MAX_PLAYERS {
            return Err(format!("has more than {MAX_PLAYERS} players; send only each region's worst figure"));
        }
        Ok(rest.trim_ascii_start().get(1..).unwrap_or_default())
    }

    /// The one that `text` begins with. It is added if it is new.
    fn find_region(&mut self, text: &'a [u8]) -> Result<usize, String> {
        let end = text.iter().position(|byte| *byte == b'=').ok_or_else(|| malformed(text))?;
        let (written, name) = (&text[..=end], text[..end].trim_ascii());
        if let Some(known) = self.regions.iter().position(|it| it.name.as_bytes().eq_ignore_ascii_case(name))
        {
            self.regions[known].written = written;
            return Ok(known);
        }
        if self.regions.len() == MAX_REGIONS {
            return Err(format!("has more than {MAX_REGIONS} regions"));
        }
        let name = str::from_utf8(name).ok().filter(|it| !it.is_empty() && check_label_value(it).is_ok());
        let name = name.ok_or_else(|| malformed(text))?;
        self.regions.push(Measured { written, name, worst: Millis(0), players: 0, last_player: None });
        Ok(self.regions.len() - 1)
    }
}

/// Gives the rest from its separator on.
fn figure(text: &[u8]) -> Option<(Millis, &[u8])> {
    let (mut whole, mut rest) = (0u32, text);
    while let [digit @ b'0'..=b'9', after @ ..] = rest {
        (whole, rest) = ((whole * 10 + u32::from(digit - b'0')).min(Millis::MAX.0.into()), after);
    }
    if rest.len() < text.len() && matches!(rest, [] | [b',' | b';', ..]) {
        return Some((Millis(whole as u16), rest));
    }
    let (written, rest) = text.split_at(text.iter().position(|it| b",;".contains(it)).unwrap_or(text.len()));
    Some((Millis::parse(str::from_utf8(written).ok()?)?, rest))
}

fn malformed(text: &[u8]) -> String {
    let entry = text.split(|byte| b",;".contains(byte)).next().unwrap_or_default();
    let entry = quoted(String::from_utf8_lossy(entry).trim());
    format!("expected REGION=MILLISECONDS, as in \"eu=20,us=95; eu=35,us=80\", not {entry}")
}

impl Millis {
    const MAX: Self = Self(60_000);

    /// Such as `20`, `19.6` or `20ms`.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let number = text.strip_suffix("ms").or(text.strip_suffix("MS")).unwrap_or(text).trim_end();
        let is_decimal = number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        let number: f64 = number.parse().ok().filter(|_| is_decimal)?;
        Some(Self::MAX.min(Self(number.round() as u16)))
    }
}

impl From<Duration> for Millis {
    fn from(time: Duration) -> Self {
        Self::MAX.min(Self(time.as_millis().try_into().unwrap_or(u16::MAX)))
    }
}

impl fmt::Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ms", self.0)
    }
}
