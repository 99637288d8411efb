//! A model's largest patches, in plain words.

use std::cmp::Reverse;

use levelset_model::{
    Level, Link, Model, Part, Patch, Scale,
    classes::{ClassModel, Move, Step},
    describe_group,
};

use crate::words;

const SHOWN: usize = 10;

pub(crate) struct Told {
    pub group: String,
    /// What follows the group in the sentence.
    pub change: String,
    pub round: usize,
}

/// For each part, those with the largest shifts.
pub(crate) fn largest(model: &Model) -> Vec<Told> {
    let risk = model.property.risk().zip(model.risk.as_ref()).map(|(risk, part)| {
        (
            if risk.side() == 0.0 {
                format!("the {}", risk.name())
            } else {
                format!("the {}'s distance from the quantile", risk.name())
            },
            &part.scale,
        )
    });
    let parts: Vec<(String, &Scale)> = [("the prediction".to_owned(), &model.scale)].into_iter().chain(risk).collect();
    let of_part = |part: Part| {
        let rounds = (1..).zip(&model.rounds).filter(|(_, round)| round.part == part);
        let mut patches: Vec<(usize, &Patch)> =
            rounds.flat_map(|(number, round)| round.patches.iter().map(move |patch| (number, patch))).collect();
        patches.sort_by_key(|(_, patch)| Reverse(size(patch, parts[part as usize].1)));
        let parts = &parts;
        patches.into_iter().take(SHOWN / parts.len()).map(move |(round, patch)| {
            let (subject, scale) = &parts[part as usize];
            let other = patch.other_levels.zip(parts.get(part.other() as usize));
            let other = other.and_then(|(levels, (subject, scale))| within(subject, scale, levels));
            let places: Vec<String> = within(subject, scale, patch.levels).into_iter().chain(other).collect();
            let place = if places.is_empty() { String::new() } else { format!(", where {}", places.join(" and ")) };
            let group = words::clipped(&describe_group(&patch.when, &model.columns), 240);
            Told { group, change: format!("{place}: {}.", sloped_change(subject, scale, patch)), round }
        })
    };
    [Part::First, Part::Risk].into_iter().flat_map(of_part).collect()
}

/// The steps for all rows, and the first patches, which had the most evidence.
pub(crate) fn of_classes(model: &ClassModel) -> Vec<Told> {
    let scaled = |by: f64| format!("multiply the logits by {}", words::brief(by, 3));
    let change = |change: Move| match change {
        Move::Scale(by) => scaled(by),
        Move::Shift { class, from, below, by } => {
            let within = from.or(below).map(|_| format!(", where its probability is {}", words::levels(from, below)));
            let (class, factor) = (words::name(&model.classes.names[class]), words::brief(by.exp(), 3));
            format!("multiply the odds of class {class} by {factor}{}", within.unwrap_or_default())
        }
    };
    let told = |(round, step): (usize, &Step)| {
        let told = |when, change: String| Told {
            group: words::clipped(&describe_group(when, &model.columns), 240),
            change: format!(": {change}."),
            round,
        };
        let for_all = match step {
            Step::Patches(patches) => return patches.iter().map(|own| told(&own.when, change(own.change))).collect(),
            Step::Scale(by) => scaled(*by),
            Step::Mix(_) => return Vec::new(),
            Step::Vector { .. } => "scale and shift each class's logit".to_owned(),
            Step::Matrix(_) => "mix the classes' logits by a matrix".to_owned(),
            Step::Trees(trees) => format!("add the shifts of {}", words::counted(trees.len(), "tree", "trees")),
            Step::Network(_) => "add the shifts of a network on the embedding".to_owned(),
            Step::Quantized(_) => "map the probabilities by the embedding's codewords".to_owned(),
        };
        vec![told(&[], for_all)]
    };
    (1..).zip(&model.steps).flat_map(told).take(SHOWN).collect()
}

/// How far it moves a row that stands one unit of the link scale from its pivot, or on the identity scale, about one
/// typical residual.
fn size(patch: &Patch, scale: &Scale) -> u32 {
    let reach = if scale.link == Link::Identity { 2048.0 } else { scale.step.recip() };
    patch.shift.unsigned_abs().saturating_add((patch.slope.abs() * reach) as u32)
}

fn sloped_change(subject: &str, scale: &Scale, patch: &Patch) -> String {
    let (shifted, factor) = (change(subject, scale, patch.shift), words::brief(1.0 + patch.slope, 2));
    let on = match scale.link {
        Link::Logit => " on the logit scale",
        Link::Log => " on the log scale",
        Link::Identity => "",
    };
    let pivot = words::brief(scale.value(patch.pivot), 3);
    match (patch.shift, patch.slope) {
        (_, 0.0) => shifted,
        (0, _) => format!("multiply distances from {pivot} by {factor}{on}"),
        _ => format!("multiply distances from {pivot} by {factor}{on}, and {shifted}"),
    }
}

/// None for all levels.
fn within(subject: &str, scale: &Scale, (first, last): (Level, Level)) -> Option<String> {
    let (lowest, highest) = scale.level_range();
    let from = (first > lowest).then(|| scale.value(first));
    let below = (last < highest).then(|| scale.value(last + 1));
    from.or(below).map(|_| format!("{subject} is {}", words::levels(from, below)))
}

fn change(subject: &str, scale: &Scale, shift: Level) -> String {
    let step = f64::from(shift) * scale.step;
    let verb = if shift > 0 { "raise" } else { "lower" };
    let by_factor = match step.exp() {
        factor if factor >= 2.0 => format!("{}-fold", words::brief(factor, 2)),
        factor if factor < 0.1 => format!("{}-fold", words::brief(factor.recip(), 2)),
        factor => format!("by {}%", words::brief(100.0 * (factor - 1.0).abs(), 2)),
    };
    match scale.link {
        Link::Logit => format!("{verb} the odds {by_factor}"),
        Link::Log => format!("{verb} {subject} {by_factor}"),
        Link::Identity => format!("{verb} {subject} by {}", words::brief(step.abs(), 3)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shift_is_told_on_its_links_scale() {
        let scale = |link| Scale { link, origin: 0.0, step: 0.001, clamp: (0.001, 0.999) };
        assert_eq!(change("it", &scale(Link::Logit), 405), "raise the odds by 50%");
        assert_eq!(change("it", &scale(Link::Log), -693), "lower it by 50%");
        assert_eq!(change("it", &scale(Link::Log), 1099), "raise it 3-fold");
        assert_eq!(change("it", &scale(Link::Identity), -250), "lower it by 0.25");
        assert_eq!(within("it", &scale(Link::Logit), (0, Level::MAX)).as_deref(), Some("it is 0.5 and up"));
        assert_eq!(within("it", &scale(Link::Logit), (Level::MIN, Level::MAX)), None);
    }
}
