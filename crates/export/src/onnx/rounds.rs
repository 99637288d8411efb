//! A row's way through a model: from its input to a level, through the rounds, and to its output.
//!
//! Levels are whole numbers held in doubles.

use std::{
    collections::BTreeSet,
    f64::consts::{FRAC_1_SQRT_2, LN_2},
};

use levelset_model::{Kind, Level, Link, Model, Part, SLOPE_STEPS, Scale};

use super::{graph::Tensor, proto::Element};
use crate::{
    Result,
    branches::Rule,
    merging::merge,
    rounds::{Stage, resolve},
    tracks::scales,
};

/// Each part's output, given its input. With the number of rounds that it took.
pub(super) fn predict<'g>(
    model: &Model,
    inputs: &[Tensor<'g>],
    codes: &[Tensor<'g>],
) -> Result<(Vec<Tensor<'g>>, usize)> {
    if model.rounds.is_empty() {
        return Ok((inputs.to_vec(), 0));
    }
    let (stages, scales) = (merge(model, resolve(model)?), Vec::from_iter(scales(model)));
    let starts: Vec<Tensor> = inputs.iter().zip(&scales).map(|(&input, scale)| level(input, scale)).collect();
    let mut levels = starts.clone();
    for Stage { part, max_shift, rules, slopes } in &stages {
        let part = *part as usize;
        let mut moved = total_shift(model, rules, codes, &levels).map_or(levels[part], |shift| levels[part] + shift);
        if let Some(slope) = total_shift(model, slopes, codes, &levels) {
            moved = moved + (slope * levels[part] / SLOPE_STEPS + 0.5).map("Floor");
        }
        if let Some(most) = max_shift.map(f64::from) {
            moved = moved.with("Max", starts[part] - most).with("Min", starts[part] + most);
        }
        let (lowest, highest) = scales[part].level_range();
        levels[part] = moved.with("Max", f64::from(lowest)).with("Min", f64::from(highest));
    }
    let output = |part: usize| match model.kind {
        Kind::Cell => value(levels[part], scales[part]),
        _ if model.is_rounded([Part::First, Part::Risk][part]) => {
            value(levels[part], scales[part]).clamp(scales[part].clamp)
        }
        _ => moved(inputs[part], levels[part] - starts[part], scales[part]),
    };
    Ok(((0..inputs.len()).map(output).collect(), stages.len()))
}

fn level<'g>(input: Tensor<'g>, scale: &Scale) -> Tensor<'g> {
    let clamped = input.clamp(scale.clamp);
    let linked = match scale.link {
        Link::Identity => clamped,
        Link::Log => ln(clamped),
        Link::Logit => ln(clamped / (1.0 - clamped)),
    };
    ((linked - scale.origin) / scale.step + 0.5).map("Floor")
}

/// [`levelset_model::float::ln`], step for step. A runtime's own `Log` differs in the last digit, and so would put a
/// value on the edge of a level into the next one.
fn ln(value: Tensor) -> Tensor {
    let power_of_two = |exponent| value.graph.doubles(&[2.0]).with("Pow", exponent);
    // The value is m·2^k with m from 1/√2 to just under √2. The first guess at k may be off by one.
    let guess = (value.map("Log") / LN_2 + 0.5).map("Floor");
    let rest = value / power_of_two(guess);
    let k = guess + rest.with("GreaterOrEqual", 2.0 * FRAC_1_SQRT_2).cast(Element::Double)
        - rest.with("Less", FRAC_1_SQRT_2).cast(Element::Double);
    let m = value / power_of_two(k);
    let s = (m - 1.0) / (m + 1.0);
    let s2 = s * s;
    let s4 = s2 * s2;
    let odd = 2.0 / 3.0 + s4 * (2.0 / 7.0 + s4 * (2.0 / 11.0 + s4 * (2.0 / 15.0 + s4 * (2.0 / 19.0))));
    let even = 2.0 / 5.0 + s4 * (2.0 / 9.0 + s4 * (2.0 / 13.0 + s4 * (2.0 / 17.0)));
    k * LN_2 + s * (2.0 + s2 * (odd + s2 * even))
}

/// The prediction that a level stands for.
fn value<'g>(level: Tensor<'g>, scale: &Scale) -> Tensor<'g> {
    let linked = scale.origin + level * scale.step;
    match scale.link {
        Link::Identity => linked,
        Link::Log => linked.map("Exp"),
        // `Sigmoid` is not exact in doubles.
        Link::Logit => 1.0 / (1.0 + linked.map("Neg").map("Exp")),
    }
}

fn moved<'g>(input: Tensor<'g>, shift: Tensor<'g>, scale: &Scale) -> Tensor<'g> {
    let (clamped, distance) = (input.clamp(scale.clamp), shift * scale.step);
    let moved = match scale.link {
        Link::Identity => clamped + distance,
        Link::Log => clamped * distance.map("Exp"),
        Link::Logit => {
            let scaled = clamped * distance.map("Exp");
            scaled / (scaled + (1.0 - clamped))
        }
    };
    shift.with("Equal", 0.0).choose(input, moved.clamp(scale.clamp))
}

/// The sum of the shifts of the rules that a row meets. None if there are no rules.
///
/// Each code, and each band of levels, has a bit for every rule that allows it. A row meets the rules whose bit all its
/// masks have. For each byte of the result, a table has the sum of those eight rules' shifts.
fn total_shift<'g>(model: &Model, rules: &[Rule], codes: &[Tensor<'g>], levels: &[Tensor<'g>]) -> Option<Tensor<'g>> {
    let (graph, bytes) = (levels[0].graph, rules.len().div_ceil(8));
    let masks_of = |&variable: &usize| {
        // Each row's class, and the first value of each class.
        let (classes, starts): (_, Vec<Level>) = match model.columns.get(variable) {
            Some(column) => (codes[variable], (0..column.code_count() as Level).collect()),
            None => {
                let ranges = rules.iter().filter_map(|rule| rule.region.get(&variable)).flat_map(|set| set.iter());
                let edges: BTreeSet<Level> = ranges.flat_map(|(first, last)| [first, last + 1]).collect();
                let bands =
                    levels[variable - codes.len()].bucket(&Vec::from_iter(edges.iter().copied().map(f64::from)));
                (bands, [Level::MIN].into_iter().chain(edges).collect())
            }
        };
        let mut masks = vec![0u8; starts.len() * bytes];
        for (position, rule) in rules.iter().enumerate() {
            let ranges = rule.region.get(&variable).map_or(vec![(Level::MIN, Level::MAX)], |set| set.iter().collect());
            for (first, last) in ranges {
                for class in
                    starts.partition_point(|&start| start < first)..starts.partition_point(|&start| start <= last)
                {
                    masks[class * bytes + position / 8] |= 1 << (position % 8);
                }
            }
        }
        graph.constant(Element::Byte, &[starts.len(), bytes], masks).with("Gather", classes)
    };
    let variables: BTreeSet<&usize> = rules.iter().flat_map(|rule| rule.region.keys()).collect();
    let met = variables.into_iter().map(masks_of).reduce(|met, masks| met.with("BitwiseAnd", masks))?;

    let sums_of = |eight: &[Rule]| {
        let double = |sums: Vec<Level>, rule: &Rule| {
            sums.iter().copied().chain(sums.iter().map(|sum| sum.wrapping_add(rule.shift))).collect()
        };
        eight.iter().fold(vec![0], double)
    };
    let sums = graph.integers(&Vec::from_iter(rules.chunks(8).flat_map(sums_of)));
    let offsets = graph.integers(&Vec::from_iter((0..bytes as i32).map(|byte| byte << 8)));
    Some(sums.with("Gather", met.cast(Element::Int32) + offsets).row_sums().cast(Element::Double))
}
