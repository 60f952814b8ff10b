//! Predicts a figure from its past, and measures how far off such predictions usually are.
//!
//! Every step takes a median or a quantile, so that a few odd deliveries move nothing.

use chrono::{Datelike, NaiveDate};

/// One delivery's figure, on the figure's axis.
#[derive(Debug, Clone, Copy)]
pub struct Point {
    pub position: f64,
    pub date: Option<NaiveDate>,
    pub is_released: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Forecast {
    /// The lowest and the highest prediction. They differ after a few unusual deliveries, such as those of a holiday.
    pub expected: [f64; 2],
    /// The level of a recent released delivery. It is not yet known whether that was an exception or the new normal.
    pub released: Option<f64>,
    /// The error that most of the past predictions stayed within.
    pub usual_error: f64,
    /// The error that all but the rarest of them stayed within.
    pub rare_error: f64,
}

const WEEK: usize = 7;
/// The level is the median of this many deliveries. The shorter span follows a figure that wanders.
const SPANS: [usize; 2] = [3, 9];

pub fn quantile(mut values: Vec<f64>, share: f64) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    let place = share * values.len().checked_sub(1)? as f64;
    let (below, above) = (values[place.floor() as usize], values[place.ceil() as usize]);
    Some(below + (above - below) * place.fract())
}

pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    quantile(values.collect(), 0.5)
}

/// `points` are oldest first, and there is at least one. `date` is that of the delivery to predict.
pub fn forecast(points: &[Point], date: Option<NaiveDate>) -> Forecast {
    let first = points[0].position;
    if points.iter().all(|point| point.position == first) {
        return Forecast { expected: [first; 2], released: None, usual_error: 0.0, rare_error: 0.0 };
    }
    let dates: Option<Vec<_>> = points.iter().map(|point| point.date).chain([date]).collect();
    let dates = dates.filter(|dates| dates.is_sorted_by(|earlier, later| earlier < later));
    let times: Vec<_> = match &dates {
        Some(dates) => dates.iter().map(|date| f64::from(date.num_days_from_ce())).collect(),
        None => (0..=points.len()).map(|index| index as f64).collect(),
    };
    let by_weekday = dates.and_then(|dates| weekday_offsets(points, &dates));
    let offsets = [vec![0.0; times.len()]].into_iter().chain(by_weekday);
    let models: Vec<_> = offsets.map(|offsets| Model::new(points, &times, offsets)).collect();
    models
        .iter()
        .map(Model::forecast)
        .min_by(|one, other| one.usual_error.total_cmp(&other.usual_error))
        .expect("there is a model")
}

/// Returns how far each date's weekday usually is from the level around it. No point counts towards its own offset,
/// since the errors would then look smaller than they are. Returns `None` unless the deliveries are about daily.
fn weekday_offsets(points: &[Point], dates: &[NaiveDate]) -> Option<Vec<f64>> {
    let gap = median(dates.windows(2).map(|pair| (pair[1] - pair[0]).num_days() as f64))?;
    if points.len() < WEEK || gap > 3.0 {
        return None;
    }
    let deviation = |index: usize| {
        let start = index.saturating_sub(WEEK / 2).min(points.len() - WEEK);
        Some(points[index].position - median(points[start..][..WEEK].iter().map(|point| point.position))?)
    };
    let deviations: Vec<_> = (0..points.len()).map(deviation).collect::<Option<_>>()?;
    let offset = |own: usize| {
        let alike = (0..points.len()).filter(|other| *other != own && dates[*other].weekday() == dates[own].weekday());
        median(alike.map(|other| deviations[other])).unwrap_or(0.0)
    };
    Some((0..dates.len()).map(offset).collect())
}

/// `times` and `offsets` have one more entry than `points`, for the delivery to predict.
struct Model<'a> {
    points: &'a [Point],
    times: &'a [f64],
    offsets: Vec<f64>,
    /// The trend for each unit of time.
    slope: f64,
}

impl<'a> Model<'a> {
    fn new(points: &'a [Point], times: &'a [f64], offsets: Vec<f64>) -> Self {
        let (lag, level) = ((points.len() / 3).clamp(1, WEEK), |index: usize| points[index].position - offsets[index]);
        let slopes = (lag..points.len()).map(|end| (level(end) - level(end - lag)) / (times[end] - times[end - lag]));
        Self { slope: median(slopes).unwrap_or(0.0), points, times, offsets }
    }

    /// Carries the point `from` over to the time and the weekday of the point `to`.
    fn carried(&self, from: usize, to: usize) -> f64 {
        let trend = self.slope * (self.times[to] - self.times[from]);
        self.points[from].position - self.offsets[from] + self.offsets[to] + trend
    }

    /// Returns the expected level of a point from those before it, and the level of the last released one among them.
    fn predict(&self, index: usize, span: usize) -> (f64, Option<f64>) {
        let before = index.saturating_sub(span)..index;
        let released = before.clone().rfind(|from| self.points[*from].is_released);
        let expected = median(before.map(|from| self.carried(from, index))).expect("the first point is not predicted");
        (expected, released.map(|from| self.carried(from, index)))
    }

    /// Returns the usual and the rare error of the past predictions.
    fn errors(&self, span: usize) -> [f64; 2] {
        let error = |index: usize| {
            let (expected, released) = self.predict(index, span);
            let distance = |level: f64| (self.points[index].position - level).abs();
            released.map_or(distance(expected), |level| distance(level).min(distance(expected)))
        };
        let errors = (1..self.points.len()).filter(|index| !self.points[*index].is_released).map(error);
        let errors: Vec<_> = errors.collect();
        [0.8, 0.96].map(|share| quantile(errors.clone(), share).unwrap_or(0.0))
    }

    fn forecast(&self) -> Forecast {
        let [(short, _), (long, released)] = SPANS.map(|span| self.predict(self.points.len(), span));
        let [of_short, of_long] = SPANS.map(|span| self.errors(span));
        let [usual_error, rare_error] = if of_short[0] < of_long[0] { of_short } else { of_long };
        Forecast { expected: [short.min(long), short.max(long)], released, usual_error, rare_error }
    }
}
