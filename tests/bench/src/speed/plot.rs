//! Goodput against offered load, as an SVG picture.

use std::path::Path;

use anyhow::{Context, Result};
use plotters::prelude::*;

use crate::launch::LOADS;

const MEASURED: RGBColor = RGBColor(0x1f, 0x6f, 0xb5);
const IDEAL: RGBColor = RGBColor(0x99, 0x99, 0x99);

/// `goodput` gives a figure's value by its name.
pub(crate) fn draw(path: &Path, goodput: impl Fn(&str) -> Option<f64>) -> Result<()> {
    let points: Option<Vec<_>> =
        LOADS.iter().map(|(factor, name, _)| Some((*factor, goodput(name)?))).collect();
    let points = points.context("--plot needs the overload scenario")?;
    let area = SVGBackend::new(path, (640, 340)).into_drawing_area();
    area.fill(&WHITE)?;
    let top = points.iter().map(|(_, goodput)| goodput + 0.1).fold(1.2, f64::max);
    let mut chart = ChartBuilder::on(&area)
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(56)
        .build_cartesian_2d(0.0..10.5, 0.0..top)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.08))
        .label_style(("sans-serif", 15))
        .x_desc("Offered load / peak")
        .y_desc("Goodput / peak")
        .draw()?;
    let lines = [
        ("If refusals cost nothing", IDEAL, vec![(0.0, 0.0), (1.0, 1.0), (10.0, 1.0)], 0),
        ("Measured", MEASURED, points, 4),
    ];
    for (label, colour, points, dot) in lines {
        let style = colour.filled().stroke_width(2);
        chart
            .draw_series(LineSeries::new(points, style).point_size(dot))?
            .label(label)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::LowerRight)
        .label_font(("sans-serif", 15))
        .draw()?;
    Ok(area.present()?)
}
