//! One figure of a column over a feed's last partitions, with its usual range, as inline SVG.

use std::collections::BTreeSet;

use askama::Template;
use sluice_contract::history::baseline::Baseline;
use sluice_contract::history::figure::Figure;
use sluice_contract::history::profile::ProfiledDelivery;
use sluice_contract::model::rules::stateful::LikeHistory;

/// How many partitions are drawn.
pub const PARTITIONS: usize = 30;

/// One partition, in the chart's coordinates.
struct Point {
    x: f64,
    y: f64,
    /// The top and the height of the usual range.
    band: Option<(f64, f64)>,
    is_outside: bool,
    title: String,
}

#[derive(Template)]
#[template(path = "parts/profile.html")]
pub struct ProfileChart {
    /// The page's own address, to which a column and a figure are added.
    link: String,
    columns: Vec<String>,
    column: String,
    figures: Vec<Figure>,
    figure: Figure,
    points: Vec<Point>,
    step: f64,
    /// The y coordinate and label of each tick.
    ticks: [(f64, String); 3],
    /// The names of the first and last partition.
    ends: [String; 2],
}

impl ProfileChart {
    const LEFT: f64 = 72.0;
    const WIDTH: f64 = 840.0;
    const TOP: f64 = 12.0;
    const HEIGHT: f64 = 150.0;

    /// `deliveries` are newest first, and have only what the reader may see. Returns `None` if they have no column.
    pub fn new(
        deliveries: &[ProfiledDelivery],
        rule: &LikeHistory,
        (column, figure): (Option<String>, Option<Figure>),
        link: String,
    ) -> Option<Self> {
        let shown = &deliveries[..deliveries.len().min(PARTITIONS)];
        let columns: BTreeSet<_> = shown.iter().flat_map(|delivery| delivery.profile.columns.keys()).collect();
        let figures_of = |name: &str| {
            let all = shown.iter().filter_map(|delivery| Some((delivery, delivery.profile.columns.get(name)?)));
            let known =
                all.flat_map(|(delivery, own)| own.figures.keys().filter(|figure| figure.of(delivery, name).is_some()));
            known.copied().collect::<BTreeSet<_>>()
        };
        let numeric = columns.iter().find(|name| figures_of(name).contains(&Figure::Median));
        let column =
            column.filter(|name| columns.contains(name)).or(numeric.or(columns.first()).map(|name| (*name).clone()))?;
        let figures = figures_of(&column);
        let figure =
            figure.into_iter().chain([Figure::Scale, Figure::Nulls]).find(|figure| figures.contains(figure))?;

        let measure = |(age, delivery): (usize, &ProfiledDelivery)| {
            let baseline = Baseline::new(rule, delivery, &deliveries[age + 1..]).ok();
            let usual = baseline.and_then(|baseline| baseline.usual_range(figure, &column));
            Some((delivery.partition.clone(), figure.of(delivery, &column)?, usual))
        };
        let measured: Vec<_> = shown.iter().enumerate().rev().filter_map(measure).collect();
        let ends_of_ranges = measured
            .iter()
            .filter_map(|(.., usual)| usual.as_ref())
            .flat_map(|it| [*it.range.start(), *it.range.end()]);
        let all = measured.iter().map(|(_, value, _)| *value).chain(ends_of_ranges).filter(|value| value.is_finite());
        let (min, max) = all.fold((f64::MAX, f64::MIN), |(min, max), value| (min.min(value), max.max(value)));
        let (span, step) = (if max > min { max - min } else { 1.0 }, Self::WIDTH / measured.len() as f64);
        let tenths = |number: f64| (number * 10.0).round() / 10.0;
        let y_of = |value: f64| tenths(Self::TOP + Self::HEIGHT * (1.0 - (value - min) / span).clamp(0.0, 1.0));
        let points = measured.iter().enumerate().map(|(index, (partition, value, usual))| {
            let range = usual.as_ref().map(|usual| usual.range.clone().into_inner());
            let words = range.map(|(low, high)| format!(", usually {} to {}", figure.show(low), figure.show(high)));
            Point {
                x: tenths(Self::LEFT + step * (index as f64 + 0.5)),
                y: y_of(*value),
                band: range.map(|(low, high)| (y_of(high), tenths(y_of(low) - y_of(high)).max(1.0))),
                is_outside: usual.as_ref().is_some_and(|usual| !usual.contains(*value)),
                title: format!("{partition}: {}{}", figure.show(*value), words.unwrap_or_default()),
            }
        });
        Some(Self {
            points: points.collect(),
            ticks: [0.0, 0.5, 1.0].map(|share| min + span * share).map(|value| (y_of(value), figure.show(value))),
            ends: [measured.first(), measured.last()]
                .map(|end| end.map(|(name, ..)| name.chars().take(24).collect()).unwrap_or_default()),
            columns: columns.into_iter().cloned().collect(),
            figures: figures.into_iter().collect(),
            step: tenths(step),
            link,
            column,
            figure,
        })
    }

    fn link_to(&self, column: &str, figure: &Figure) -> String {
        let name = serde_json::json!(figure);
        let (column, figure) = (sluice_contract::report::segment(column), name.as_str().unwrap_or_default());
        format!("{}&column={column}&figure={figure}#profile", self.link)
    }

    fn line(&self) -> String {
        self.points.iter().map(|point| format!("{},{} ", point.x, point.y)).collect()
    }
}
