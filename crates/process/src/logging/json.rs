//! The JSON lines of tracing-subscriber, for less work: it checks and copies each token of a line by itself.

use std::fmt;

use serde::ser::{SerializeMap, Serializer};
use tracing::{Event, Subscriber};
use tracing_serde::SerdeMapVisitor;
use tracing_subscriber::fmt::format::{Format, Json, Writer};
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

const USUAL_LINE_BYTES: usize = 512;

pub(super) struct JsonLines {
    /// For the lines that name a span.
    standard: Format<Json>,
}

impl Default for JsonLines {
    fn default() -> Self {
        Self {
            standard: Format::default().json().flatten_event(true).with_span_list(false).with_target(false),
        }
    }
}

impl<S, N> FormatEvent<S, N> for JsonLines
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        cx: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        if event.parent().is_some() || cx.lookup_current().is_some() {
            return self.standard.format_event(cx, writer, event);
        }
        let mut timestamp = String::new();
        SystemTime.format_time(&mut Writer::new(&mut timestamp))?;
        let line = line(&timestamp, event).map_err(|_| fmt::Error)?;
        writer.write_str(str::from_utf8(&line).map_err(|_| fmt::Error)?)
    }
}

fn line(timestamp: &str, event: &Event<'_>) -> serde_json::Result<Vec<u8>> {
    let mut line = Vec::with_capacity(USUAL_LINE_BYTES);
    let mut serializer = serde_json::Serializer::new(&mut line);
    let mut map = serializer.serialize_map(None)?;
    map.serialize_entry("timestamp", timestamp)?;
    map.serialize_entry("level", event.metadata().level().as_str())?;
    let mut fields = SerdeMapVisitor::new(map);
    event.record(&mut fields);
    fields.finish()?;
    line.push(b'\n');
    Ok(line)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use tracing_subscriber::Registry;
    use tracing_subscriber::fmt::format::JsonFields;
    use tracing_subscriber::prelude::*;

    use super::*;

    /// With the digits of their timestamps left out.
    fn lines(format: impl FormatEvent<Registry, JsonFields> + Send + Sync + 'static) -> Vec<String> {
        let (mut reader, writer) = std::io::pipe().unwrap();
        let layer = tracing_subscriber::fmt::layer().fmt_fields(JsonFields::new()).event_format(format);
        let layer = layer.with_writer(std::sync::Mutex::new(writer));
        tracing::subscriber::with_default(Registry::default().with(layer), || {
            let absent = None::<&str>;
            tracing::info!(text = "é \"\n", took = 0.25, count = -1, yes = true, absent, list = ?[1], "decided");
            tracing::error_span!("allocate", id = %1).in_scope(|| tracing::warn!("within"));
        });
        let mut text = String::new();
        reader.read_to_string(&mut text).unwrap();
        let timeless = |line: &str| {
            let (time, rest) = line.split_once(',').unwrap();
            time.replace(char::is_numeric, "0") + rest
        };
        text.split_inclusive('\n').map(timeless).collect()
    }

    #[test]
    fn lines_are_those_of_the_standard_format() {
        let standard = lines(JsonLines::default().standard);
        assert_eq!(standard.len(), 2);
        assert_eq!(lines(JsonLines::default()), standard);
    }
}
