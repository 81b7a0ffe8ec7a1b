//! Waits against idle server-hours, as an SVG picture.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;

use crate::comparison::{Comparison, Figures};

const FOLLOWING: RGBColor = RGBColor(0x1f, 0x6f, 0xb5);
const FIXED: [RGBColor; 2] = [RGBColor(0x99, 0x99, 0x99), RGBColor(0xd9, 0x77, 0x06)];
/// The axis is logarithmic, so shorter waits are drawn as this.
const SHORTEST: f64 = 0.1;

pub(crate) fn draw(path: &Path, comparison: &Comparison) -> Result<()> {
    let point = |figures: &Figures| (figures.idle_hours, figures.p99_wait.max(SHORTEST));
    let following = point(&comparison.following);
    let all = comparison.fixed.iter().flat_map(|it| &it.runs).map(|(_, figures)| point(figures));
    let (right, top) = all.fold(following, |most, it| (most.0.max(it.0), most.1.max(it.1)));
    let area = SVGBackend::new(path, (640, 380)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(64)
        .build_cartesian_2d(0.0..right * 1.1, (SHORTEST..top * 100.0).log_scale())?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.08))
        .label_style(("sans-serif", 15))
        .x_label_formatter(&|hours| format!("{hours:.0}"))
        .y_label_formatter(&|&wait| {
            if wait > 1.5 * SHORTEST { format!("{wait:.0}") } else { "≤0.1".into() }
        })
        .x_desc("Idle server-hours in a modelled day")
        .y_desc("99th-percentile wait (s)")
        .draw()?;
    let fixed = comparison.fixed.iter().zip(FIXED).map(|(fixed, colour)| {
        let points = fixed.runs.iter().map(|(_, figures)| point(figures)).collect();
        (format!("Fixed buffers, run every {} s", fixed.interval), colour, points, 3)
    });
    for (label, colour, points, dot) in
        fixed.chain([("Following demand".into(), FOLLOWING, vec![following], 6)])
    {
        let style = colour.filled().stroke_width(2);
        chart
            .draw_series(LineSeries::new(points, style).point_size(dot))?
            .label(label)
            .legend(move |(x, y)| Circle::new((x + 10, y), dot, style));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperRight)
        .label_font(("sans-serif", 15))
        .draw()?;
    Ok(area.present()?)
}
