//! Vector-quantised local calibration (arXiv 2605.21060): a codebook by k-means, and then each codeword's two vectors
//! and the priors by log loss.

use levelset_model::{
    classes::{Neighbourhood, Quantized, Step},
    float::{exp, ln, shortened},
    lanes::{LANES, Lanes},
};

use super::shuffle;
use crate::{
    classes::{
        gradient::{residuals, softmax},
        table::{Labelled, Setting, Table},
    },
    stats::{
        adam::Adam,
        hash::{mix, uniform},
        k_means::k_means,
    },
};

const SLOT_LENGTH: usize = 4;
const RATE: f64 = 0.002;

/// Senders start within this of zero.
const START: f64 = 0.1;

const CODEWORDS: usize = 64;
const BATCH_TILES: usize = 8;

/// The vectors are trained on at most this many rows, and the codebook on this many slots.
const MOST_ROWS: usize = 1 << 15;
const MOST_SLOTS: usize = 1 << 15;

/// By recurrence and the asymptotic series, to about five digits.
fn digamma(x: f64) -> f64 {
    let far = x + 3.0;
    ln(far) - 0.5 / far - 1.0 / (12.0 * far * far) - 1.0 / x - 1.0 / (x + 1.0) - 1.0 / (x + 2.0)
}

fn codebook(tiles: &[Labelled], length: usize) -> Vec<Vec<f64>> {
    let points = tiles.iter().flat_map(|own| own.lanes().map(move |lane| (&own.tile.components, lane)));
    let slots = points.flat_map(|(components, lane)| {
        components.chunks_exact(length).map(move |slot| Vec::from_iter(slot.iter().map(|lanes| lanes[lane])))
    });
    let zero = vec![0.0; length];
    let slots: Vec<Vec<f64>> = slots.filter(|slot| !slot[0].is_nan()).take(MOST_SLOTS).chain([zero]).collect();
    let codewords = k_means(&Vec::from_iter(slots.iter().map(Vec::as_slice)), CODEWORDS);
    codewords.into_iter().map(|word| word.into_iter().map(shortened).collect()).collect()
}

/// A function that trains for one more epoch, and gives the map.
pub(super) fn training(setting: &Setting, Table(mut tiles): Table) -> impl FnMut() -> Step + use<> {
    tiles.truncate(MOST_ROWS / LANES);
    let classes = setting.classes;
    let zero = Quantized {
        codewords: codebook(&tiles, SLOT_LENGTH.min(setting.components)),
        senders: vec![vec![0.0; classes]; CODEWORDS],
        receivers: vec![vec![0.0; classes]; CODEWORDS],
        offsets: vec![0.0; classes],
    };
    // With receivers of zero the map changes nothing. With senders of zero too, it could never start to.
    let mut map = zero.clone();
    map.senders.iter_mut().flatten().zip(0..).for_each(|(own, at)| *own = START * (2.0 * uniform(mix(0, at)) - 1.0));
    let with_neighbourhoods =
        |rows: Labelled| (Vec::from_iter((0..LANES).map(|lane| map.neighbourhood(&rows.tile, lane))), rows);
    let mut tiles: Vec<_> = tiles.into_iter().map(with_neighbourhoods).collect();
    let (mut adam, mut epoch) = (Adam::new(RATE), 0);
    move || {
        epoch += 1;
        shuffle(&mut tiles, epoch);
        for batch in tiles.chunks(BATCH_TILES) {
            let mut gradient = zero.clone();
            batch.iter().for_each(|(neighbourhoods, rows)| add_gradient(&map, neighbourhoods, rows, &mut gradient));
            adam.step(parameters(&mut map).zip(parameters(&mut gradient).map(|slope| *slope)));
        }
        let mut published = map.clone();
        parameters(&mut published).for_each(|own| *own = shortened(*own));
        Step::Quantized(published)
    }
}

fn parameters(map: &mut Quantized) -> impl Iterator<Item = &mut f64> {
    map.senders.iter_mut().chain(&mut map.receivers).flatten().chain(&mut map.offsets)
}

fn add_gradient(map: &Quantized, neighbourhoods: &[Option<Neighbourhood>], rows: &Labelled, gradient: &mut Quantized) {
    let (mut logits, mut columns): (Vec<Lanes>, _) = (rows.tile.logs.clone(), Vec::new());
    for (lane, row) in rows.lanes().filter_map(|lane| Some((lane, neighbourhoods[lane].as_ref()?))) {
        for &(class, _) in &row.likeliest {
            let column = map.column(row, class);
            logits[class][lane] += map.offsets[class] + Quantized::shift(row, class, &column);
            columns.push((lane, row, class, column));
        }
    }
    let residuals = residuals(rows, softmax(rows, logits).1);
    for (lane, row, class, column) in columns {
        let (residual, of_sum) = (residuals[class][lane], digamma(column.iter().map(|[_, entry]| entry).sum()));
        gradient.offsets[class] += residual;
        for (&[sum, entry], &(sender, log)) in column.iter().zip(&row.likeliest) {
            let slope = residual * (log - digamma(entry) + of_sum) / (1.0 + exp(-sum));
            for &word in &row.words {
                gradient.senders[word][sender] += slope * map.receivers[word][class];
                gradient.receivers[word][class] += slope * map.senders[word][sender];
            }
        }
    }
}
