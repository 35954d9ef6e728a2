//! Draws trim time against history length, on logarithmic axes.

use std::fmt::{self, Write};
use std::time::Duration;

use crate::contenders::{Contender, Sample};
use crate::{Series, grouped, short};

const LEFT: f64 = 76.0;
const RIGHT: f64 = 500.0;
const TOP: f64 = 80.0;
const BOTTOM: f64 = 340.0;
const LABEL_HEIGHT: f64 = 19.0;

/// The chart brings its own background, so it can be read on a page of either colour.
const HEAD: &str = r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 820 400" width="820" height="400" role="img" font-family="system-ui, sans-serif" font-size="13">
<title>Time for one trim against the length of the history</title>
<style>
.card { fill: #ffffff; stroke: #d0d7de } .grid { stroke: #e4e8ec } text { fill: #57606a } .title { fill: #1f2328 }
.ours * { fill: #0969da } .ours polyline { fill: none; stroke: #0969da; stroke-width: 3 }
.peer * { fill: #bc4c00 } .peer polyline { fill: none; stroke: #bc4c00; stroke-width: 1.5 }
.plain * { fill: #57606a } .plain polyline { fill: none; stroke: #57606a; stroke-width: 1.5 }
@media (prefers-color-scheme: dark) {
.card { fill: #0d1117; stroke: #3d444d } .grid { stroke: #262c36 } text { fill: #9198a1 } .title { fill: #f0f6fc }
.ours * { fill: #58a6ff } .ours polyline { fill: none; stroke: #58a6ff }
.peer * { fill: #f0883e } .peer polyline { fill: none; stroke: #f0883e }
.plain * { fill: #9198a1 } .plain polyline { fill: none; stroke: #9198a1 }
}
</style>
<rect class="card" x="0.5" y="0.5" width="819" height="399" rx="8"/>
"##;

struct Line {
    label: &'static str,
    class: &'static str,
    dashed: bool,
    times: Vec<Duration>,
}

/// The lines, from the slowest to the fastest at the greatest length.
fn lines(all: &[Series]) -> Vec<Line> {
    let mut lines = Vec::new();
    for Series { contender, samples } in all {
        let mut add = |label, class, dashed, time: fn(&Sample) -> Duration| {
            let times = samples.iter().map(time).collect();
            lines.push(Line { label, class, dashed, times });
        };
        match contender {
            // The peers give a list of messages too.
            Contender::OursListed => {
                add("agent-context, first trim", "ours", true, |sample| sample.first);
                add("agent-context, each later turn", "ours", false, |sample| sample.next);
            }
            Contender::NewestFirst => add(contender.name(), "plain", false, |sample| sample.next),
            #[cfg(feature = "peers")]
            Contender::RigExact => add(contender.name(), "peer", false, |sample| sample.next),
            #[cfg(feature = "peers")]
            Contender::RigEstimate => {
                add("rig-memory, bytes / 4 estimate", "peer", true, |sample| sample.next)
            }
            _ => {}
        }
    }
    lines.sort_by(|a, b| b.times.last().cmp(&a.times.last()));
    lines
}

/// The least and the greatest of some values.
fn span(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)))
}

pub(crate) fn draw(lengths: &[usize], tokens: usize, all: &[Series]) -> Result<String, fmt::Error> {
    let lines = lines(all);
    let decades = |time: &Duration| (time.as_secs_f64() * 1e6).log10();
    let (fastest, slowest) = span(lines.iter().flat_map(|line| &line.times).map(decades));
    let (fastest, slowest) = (fastest.floor(), slowest.ceil());
    let y = |decade: f64| BOTTOM - (decade - fastest) / (slowest - fastest) * (BOTTOM - TOP);
    let (shortest, longest) = span(lengths.iter().map(|length| (*length as f64).log10()));
    let x = |length: usize| {
        LEFT + ((length as f64).log10() - shortest) / (longest - shortest).max(0.1) * (RIGHT - LEFT)
    };

    let mut svg = HEAD.to_owned();
    let tokens = grouped(tokens);
    writeln!(
        svg,
        r#"<text class="title" x="24" y="32" font-size="17" font-weight="600">Time to trim a history to {tokens} tokens</text>"#
    )?;
    writeln!(
        svg,
        r#"<text x="24" y="53">Lower is faster. One thread, on text not seen before, without vocabulary start-up. Both axes are logarithmic.</text>"#
    )?;
    for decade in fastest as i32..=slowest as i32 {
        let (y, end) = (y(decade.into()), LEFT - 10.0);
        let time = Duration::from_secs_f64(10_f64.powi(decade - 6));
        let label = format!("{time:?}").replace('m', " m").replace('µ', " µ");
        writeln!(
            svg,
            r#"<path class="grid" d="M{LEFT} {y:.1}H{RIGHT}"/><text x="{end}" y="{y:.1}" dy="4" text-anchor="end">{label}</text>"#
        )?;
    }
    for &length in lengths {
        let (x, label) = (x(length), grouped(length));
        writeln!(
            svg,
            r#"<text x="{x:.1}" y="{BOTTOM}" dy="21" text-anchor="middle">{label}</text>"#
        )?;
    }
    let middle = LEFT.midpoint(RIGHT);
    writeln!(
        svg,
        r#"<text x="{middle}" y="{BOTTOM}" dy="43" text-anchor="middle">messages in the history</text>"#
    )?;

    let mut label_y = 0.0_f64;
    for Line { label, class, dashed, times } in &lines {
        writeln!(svg, r#"<g class="{class}">"#)?;
        let mut points = String::new();
        for (length, time) in lengths.iter().zip(times) {
            let (x, y) = (x(*length), y(decades(time)));
            write!(points, "{x:.1},{y:.1} ")?;
            writeln!(svg, r#"<circle cx="{x:.1}" cy="{y:.1}" r="3.5"/>"#)?;
        }
        let dashes = if *dashed { "7 5" } else { "none" };
        writeln!(svg, r#"<polyline points="{}" stroke-dasharray="{dashes}"/>"#, points.trim_end())?;
        if let Some(last) = times.last() {
            label_y = (y(decades(last)) - 4.0).max(label_y + LABEL_HEIGHT);
            let time = short(*last);
            writeln!(
                svg,
                r#"<text x="{RIGHT}" dx="14" y="{label_y:.1}" dy="6">{label}: {time}</text>"#
            )?;
        }
        writeln!(svg, "</g>")?;
    }
    Ok(svg + "</svg>\n")
}
