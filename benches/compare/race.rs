//! Times contenders in paired rounds, and prints what came of it.

use std::fmt;
use std::time::{Duration, Instant};

const FEWEST_ROUNDS: usize = 5;

/// Does the work once, and panics unless the result proves it done.
pub type Entrant<'a> = Box<dyn FnMut() + 'a>;

/// The seconds of each round.
pub struct Times(Vec<f64>);

/// All take turns within each round, so that a busy moment slows them alike.
pub fn race(entrants: Vec<Entrant>, seconds: u64) -> Vec<Times> {
    race_after(|| (), entrants, seconds)
}

/// Like `race`. `prepare` runs before each turn, and is not timed.
pub fn race_after(prepare: impl Fn(), mut entrants: Vec<Entrant>, seconds: u64) -> Vec<Times> {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    let mut times: Vec<Times> = entrants.iter().map(|_| Times(Vec::new())).collect();
    let mut order: Vec<usize> = (0..times.len()).collect();
    let mut random = fastrand::Rng::with_seed(1);
    // A round that is not counted fills the caches.
    for entrant in &mut entrants {
        prepare();
        entrant();
    }
    while times[0].rounds() < FEWEST_ROUNDS || Instant::now() < deadline {
        // The kernel tears a namespace down later, at the cost of whoever runs next.
        random.shuffle(&mut order);
        for index in &order {
            prepare();
            let clock = Instant::now();
            entrants[*index]();
            times[*index].0.push(clock.elapsed().as_secs_f64());
        }
    }
    times
}

impl Times {
    pub fn rounds(&self) -> usize {
        self.0.len()
    }

    pub fn median(&self) -> Seconds {
        Seconds(percentile(&self.0, 50))
    }

    /// The median of how much longer each round took.
    pub fn beyond(&self, baseline: &Self) -> Seconds {
        Seconds(percentile(
            &Vec::from_iter(self.0.iter().zip(&baseline.0).map(|(time, base)| time - base)),
            50,
        ))
    }

    pub fn over(&self, baseline: &Self) -> Ratio {
        let mut ratios: Vec<f64> = self.0.iter().zip(&baseline.0).map(|(time, base)| time / base).collect();
        ratios.sort_by(f64::total_cmp);
        // Each round falls below the true median like the toss of a coin.
        let count = ratios.len() as f64;
        let outside = ((count - 1.96 * count.sqrt() - 1.0) / 2.0).round().max(0.0) as usize;
        Ratio {
            median: percentile(&ratios, 50),
            low: ratios[outside],
            high: ratios[ratios.len() - 1 - outside],
        }
    }
}

pub fn percentile(values: &[f64], percent: usize) -> f64 {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    let place = (values.len() - 1) * percent;
    values[place / 100].midpoint(values[place.div_ceil(100)])
}

/// The median of the rounds' ratios, with its 95% confidence interval.
pub struct Ratio {
    median: f64,
    low: f64,
    high: f64,
}

impl Ratio {
    pub fn interval(&self) -> String {
        format!("{} to {}", figure(self.low), figure(self.high))
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}x", figure(self.median))
    }
}

pub struct Seconds(pub f64);

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            ..1e-4 => write!(f, "{} µs", figure(self.0 * 1e6)),
            ..1.0 => write!(f, "{} ms", figure(self.0 * 1e3)),
            _ => write!(f, "{} s", figure(self.0)),
        }
    }
}

fn figure(value: f64) -> String {
    format!("{value:.*}", usize::from(value < 100.0) + usize::from(value < 10.0))
}

pub fn heading(title: &str, columns: &[&str]) {
    println!("\n### {title}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

/// A table with a row for each entrant, against the first.
pub fn standings(title: &str, entrants: Vec<(&str, Entrant)>, seconds: u64) {
    let (names, entrants): (Vec<_>, Vec<_>) = entrants.into_iter().unzip();
    let times = race(entrants, seconds);
    heading(title, &[&format!("{} rounds", times[0].rounds()), "Time", "Ratio", "95% interval"]);
    println!("| {} | {} | | |", names[0], times[0].median());
    for (name, own) in names.iter().zip(&times).skip(1) {
        let ratio = own.over(&times[0]);
        println!("| {name} | {} | {ratio} | {} |", own.median(), ratio.interval());
    }
}
