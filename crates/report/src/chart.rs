//! Line charts with bands, as SVG.

use askama::Template;
use levelset_methods::audit::{AuditReport, Figures, Point};

use crate::{axis::Axis, words};

/// Which colour a line has.
#[derive(Clone, Copy)]
pub(crate) enum Tone {
    Main,
    Before,
    Alarm,
}

pub(crate) struct Series {
    pub name: &'static str,
    pub tone: Tone,
    pub marks: Vec<Mark>,
}

pub(crate) struct Mark {
    pub x: f64,
    pub y: f64,
    /// An open end reaches the chart's edge.
    pub band: Option<[Option<f64>; 2]>,
    pub tip: Option<String>,
}

#[derive(Template)]
#[template(path = "chart.html")]
pub(crate) struct Chart {
    frame: Frame,
    x: Axis,
    y: Axis,
    titles: [String; 2],
    x_ticks: Vec<(f64, String)>,
    series: Vec<Series>,
    /// A dashed line between two points.
    guide: [(f64, f64); 2],
    /// Whether a series is a line.
    is_joined: bool,
}

/// The picture's size, and the room for labels at its left and bottom. A sparkline has none.
#[derive(Clone, Copy)]
struct Frame {
    width: f64,
    height: f64,
    left: f64,
    bottom: f64,
}

const FULL: Frame = Frame { width: 440.0, height: 320.0, left: 66.0, bottom: 44.0 };
const TIMELINE: Frame = Frame { height: 220.0, ..FULL };
const SPARK: Frame = Frame { width: 112.0, height: 36.0, left: 4.0, bottom: 4.0 };

/// A group's figures in each audit that has it.
pub(crate) type Curves<'a> = [(&'static str, Tone, &'a Figures)];

impl Chart {
    /// Observed against predicted.
    pub fn reliability(curves: &Curves, audit: &AuditReport, has_tips: bool) -> Self {
        let mark = |point: &Point| {
            let [predicted, observed] = [point.predicted, point.observed].map(|value| words::rounded(value, 3));
            let tip = has_tips
                .then(|| format!("{} rows: predicted {predicted}, observed {observed}", words::count(point.rows)));
            Mark { x: point.prediction, y: point.observed, band: Some(point.observed_interval), tip }
        };
        let points = || curves.iter().flat_map(|(.., figures)| &figures.curve);
        let predictions: Vec<f64> = points().map(|point| point.prediction).collect();
        let mut heights: Vec<f64> = points().flat_map(|point| [point.predicted, point.observed]).collect();
        if points().count() <= curves.len() {
            heights.extend(points().flat_map(|point| point.observed_interval).flatten());
        }
        let target = points().next().map_or(0.0, |point| point.predicted);
        let (x, y, guide, y_title) = if audit.has_label_units {
            let both = Axis::fitting(&predictions, &heights);
            (both, both, [(both.low, both.low), (both.high, both.high)], "observed")
        } else {
            let x = Axis::fitting(&predictions, &[]);
            heights.push(target + (target - Axis::linear(heights.clone()).low).max(0.0) / 4.0);
            let title = match audit.promise {
                Some(_) => "coverage",
                None if target == 0.0 => "mean of V",
                None => "share of labels at or under it",
            };
            (x, Axis::linear(heights), [(x.low, target), (x.high, target)], title)
        };
        let titles = [x.title(words::levels_name(audit).unwrap_or_default()), y_title.to_owned()];
        Self {
            frame: FULL,
            x,
            y,
            titles,
            x_ticks: x.ticks(),
            series: series(curves, |_, _, point| mark(point)),
            guide,
            is_joined: true,
        }
    }

    /// A dot for each group's coverage, against its rows.
    pub fn funnel(series: Vec<Series>, target: f64) -> Self {
        let marks = || series.iter().flat_map(|dots| &dots.marks);
        let x = Axis::fitting(&marks().map(|mark| mark.x).collect::<Vec<_>>(), &[]);
        let y = Axis::linear(marks().map(|mark| mark.y).chain([target]));
        let (titles, guide) = ([x.title("rows"), "coverage".to_owned()], [(x.low, target), (x.high, target)]);
        Self { frame: FULL, x, y, titles, x_ticks: x.ticks(), series, guide, is_joined: false }
    }

    /// Observed less predicted, from the lowest band to the highest.
    pub fn sparkline(curves: &Curves) -> Self {
        let mark = |index: usize, count: usize, point: &Point| Mark {
            x: (index as f64 + 0.5) / count as f64,
            y: point.observed - point.predicted,
            band: Some(point.observed_interval.map(|end| Some(end? - point.predicted))),
            tip: None,
        };
        let series = series(curves, mark);
        // The few rows of an end band must not flatten the rest.
        let mut reaches: Vec<f64> = series.iter().flat_map(|line| &line.marks).map(|mark| mark.y.abs()).collect();
        reaches.sort_by(f64::total_cmp);
        let reach = 1.6 * reaches.get(reaches.len() * 4 / 5).copied().unwrap_or(0.0);
        let (x, y) = (Axis { low: 0.0, high: 1.0, is_log: false }, Axis::linear([-reach, reach]));
        Self {
            frame: SPARK,
            x,
            y,
            titles: Default::default(),
            x_ticks: Vec::new(),
            series,
            guide: [(0.0, 0.0), (1.0, 0.0)],
            is_joined: true,
        }
    }

    /// Against the round, with a line at the one that was kept.
    pub fn by_round(series: Vec<Series>, title: &str, kept: usize) -> Self {
        let marks = || series.iter().flat_map(|line| &line.marks);
        let x = Axis::linear(marks().map(|mark| mark.x).chain([0.0, 1.0]));
        let y = Axis::linear(marks().map(|mark| mark.y).chain([0.0]));
        let x_ticks = x.ticks().into_iter().filter(|(round, _)| round.fract() == 0.0).collect();
        let (titles, guide) = (["round".to_owned(), title.to_owned()], [(kept as f64, y.low), (kept as f64, y.high)]);
        Self { frame: FULL, x, y, titles, x_ticks, series, guide, is_joined: true }
    }

    /// Against the periods' numbers, which `x_ticks` name.
    pub fn over_time(series: Vec<Series>, title: &str, x_ticks: Vec<(f64, String)>) -> Self {
        let marks = || series.iter().flat_map(|line| &line.marks);
        let (x, y) = (Axis::linear(marks().map(|mark| mark.x)), Axis::linear(marks().map(|mark| mark.y)));
        let (titles, guide) = (["period".to_owned(), title.to_owned()], [(x.low, y.low), (x.high, y.low)]);
        Self { frame: TIMELINE, x, y, titles, x_ticks, series, guide, is_joined: true }
    }

    fn has_axes(&self) -> bool {
        !self.titles[0].is_empty()
    }

    fn margin(&self) -> f64 {
        if self.has_axes() { 12.0 } else { 4.0 }
    }

    fn left(&self, x: &f64) -> f64 {
        tenths(self.frame.left + self.x.share(*x) * (self.frame.width - self.frame.left - self.margin()))
    }

    fn top(&self, y: &f64) -> f64 {
        let floor = self.frame.height - self.frame.bottom;
        tenths(floor - self.y.share(*y) * (floor - self.margin()))
    }

    fn path(&self, points: impl Iterator<Item = (f64, f64)>) -> String {
        points.map(|(x, y)| format!("{},{}", self.left(&x), self.top(&y))).collect::<Vec<_>>().join(" ")
    }

    fn guide_line(&self) -> String {
        self.path(self.guide.into_iter())
    }

    fn line(&self, series: &Series) -> String {
        self.path(series.marks.iter().map(|mark| (mark.x, mark.y)))
    }

    fn band(&self, series: &Series) -> String {
        let lows = series.marks.iter().filter_map(|mark| Some((mark.x, mark.band?[0].unwrap_or(self.y.low))));
        let highs = series.marks.iter().rev().filter_map(|mark| Some((mark.x, mark.band?[1].unwrap_or(self.y.high))));
        self.path(lows.chain(highs))
    }
}

impl Tone {
    fn class(self) -> &'static str {
        match self {
            Tone::Main => "main",
            Tone::Before => "before",
            Tone::Alarm => "fail",
        }
    }
}

/// `mark` is given a point's position in its curve, and the curve's length.
fn series(curves: &Curves, mark: impl Fn(usize, usize, &Point) -> Mark) -> Vec<Series> {
    let line = |&(name, tone, figures): &(&'static str, Tone, &Figures)| {
        let marks = figures.curve.iter().enumerate().map(|(index, point)| mark(index, figures.curve.len(), point));
        Series { name, tone, marks: marks.collect() }
    };
    curves.iter().map(line).collect()
}

fn tenths(pixels: f64) -> f64 {
    (pixels * 10.0).round() / 10.0
}
