//! A feed's batches as inline SVG.

use askama::Template;
use sluice_contract::report::Summary;
use uuid::Uuid;

use super::{Badge, Tone, batch_name, grouped};

/// One batch, in the chart's coordinates.
struct Point {
    x: f64,
    y: f64,
    id: Uuid,
    tone: Tone,
    title: String,
}

impl Point {
    /// Returns the SVG path of a dot, a triangle or a cross, so that nothing is conveyed by colour alone.
    fn shape(&self) -> &'static str {
        match self.tone {
            Tone::Quiet | Tone::Good => "M-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
            Tone::Doubtful => "M0-5 5 4H-5z",
            Tone::Bad => "M-4-4 4 4M-4 4 4-4",
        }
    }
}

struct Plot {
    points: Vec<Point>,
    /// The horizontal distance from one batch to the next.
    step: f64,
}

/// Left, top, width and height.
type Frame = [f64; 4];

impl Plot {
    /// Places the batches in the frame. A batch without a `value` is drawn at the bottom.
    fn of(
        batches: &[Summary],
        [left, top, width, height]: Frame,
        (min, max): (f64, f64),
        value: fn(&Summary) -> Option<f64>,
    ) -> Self {
        let (step, tenths) = (width / batches.len().max(1) as f64, |number: f64| (number * 10.0).round() / 10.0);
        let point = |(index, batch): (usize, &Summary)| {
            let (badge, share) =
                (Badge::of_batch(batch), value(batch).map_or(0.0, |value| (value - min) / (max - min)));
            let score = batch.score.map(|score| format!(", score {score}, {} rows", grouped(batch.rows.total)));
            let title = format!("{}: {}{}", batch_name(batch), badge.word, score.unwrap_or_default());
            Point {
                x: tenths(left + step * (index as f64 + 0.5)),
                y: tenths(top + height * (1.0 - share)),
                id: batch.id,
                tone: badge.tone,
                title,
            }
        };
        Self { points: batches.iter().enumerate().map(point).collect(), step }
    }

    fn line(&self) -> String {
        self.points.iter().map(|point| format!("{},{} ", point.x, point.y)).collect()
    }
}

/// Returns the range of the score axis. It starts at a round number below the worst score, since most scores are near
/// 100.
fn score_range(batches: &[Summary]) -> (f64, f64) {
    let worst = batches.iter().filter_map(|batch| batch.score).fold(100.0, f64::min);
    ([99.0, 98.0, 96.0, 90.0, 80.0, 50.0].into_iter().find(|floor| *floor < worst).unwrap_or(0.0), 100.0)
}

#[derive(Template)]
#[template(path = "parts/sparkline.html")]
pub struct Sparkline {
    plot: Plot,
    words: String,
}

impl Sparkline {
    pub fn of(batches: &[Summary]) -> Self {
        let plot = Plot::of(batches, [2.0, 7.0, 156.0, 20.0], score_range(batches), |batch| batch.score);
        let bad = plot.points.iter().filter(|point| point.tone == Tone::Bad).count();
        Self { words: format!("Scores of the last {} batches, of which {bad} failed", batches.len()), plot }
    }
}

#[derive(Template)]
#[template(path = "parts/chart.html")]
pub struct Chart {
    title: &'static str,
    has_bars: bool,
    plot: Plot,
    /// The y coordinate and label of each tick.
    ticks: [(f64, String); 3],
    /// The labels of the first and last batch.
    ends: [String; 2],
}

impl Chart {
    const FRAME: Frame = [48.0, 12.0, 404.0, 120.0];
    const BOTTOM: f64 = Self::FRAME[1] + Self::FRAME[3];

    pub fn of_scores(batches: &[Summary]) -> Self {
        Self::new("Score: valid rows, in percent", false, batches, score_range(batches), |batch| batch.score)
    }

    pub fn of_volume(batches: &[Summary]) -> Self {
        let max = batches.iter().map(|batch| batch.rows.total).max().unwrap_or(0).max(2);
        let top = max.next_multiple_of(2 * 10_u64.pow(max.ilog10().saturating_sub(1)));
        Self::new("Volume: rows", true, batches, (0.0, top as f64), |batch| Some(batch.rows.total as f64))
    }

    fn new(
        title: &'static str,
        has_bars: bool,
        batches: &[Summary],
        (min, max): (f64, f64),
        value: fn(&Summary) -> Option<f64>,
    ) -> Self {
        let short = |number: f64| match number {
            1e6.. => format!("{}M", number / 1e6),
            1e4.. => format!("{}k", number / 1e3),
            _ => number.to_string(),
        };
        let ticks =
            [0.0, 0.5, 1.0].map(|share| (Self::BOTTOM - Self::FRAME[3] * share, short(min + (max - min) * share)));
        let ends = [batches.first(), batches.last()]
            .map(|batch| batch.map(batch_name).unwrap_or_default().chars().take(24).collect());
        Self { title, has_bars, plot: Plot::of(batches, Self::FRAME, (min, max), value), ticks, ends }
    }

    fn bar_width(&self) -> f64 {
        (self.plot.step * 0.7).min(28.0).round()
    }
}
