//! A model of class probabilities as operations on a matrix, with a row for each row and a column for each class.

use levelset_model::{
    Code,
    classes::{ClassModel, ClassSource, LEAST_LOG, LEAST_PROBABILITY, Move, Region, Step, Tree},
    conformal::SUM_SLACK,
};

use super::{
    graph::{Operand, Tensor},
    inputs::{Reader, as_probability},
    proto::Element,
};
use crate::{
    Result,
    classes::{quantized_refusal, regions},
};

/// This many trees are walked side by side, which bounds the memory that a row takes.
const TREES_AT_ONCE: usize = 256;

/// The calibrated probabilities. A row that `apply` would skip is all NaN.
pub(super) fn probabilities<'g>(model: &ClassModel, reader: &mut Reader<'g>) -> Result<Tensor<'g>> {
    let (graph, classes) = (reader.translator.graph, model.classes.names.len());
    let logged = match &model.classes.probabilities {
        ClassSource::Columns(texts) => {
            graph.stack(texts.iter().map(|text| reader.logged(text, true)).collect::<Result<Vec<_>>>()?)
        }
        ClassSource::Vector(text) => as_probability(reader.vectors(text, classes)?),
    };
    let is_sound = (logged.row_sums() - 1.0).map("Abs").with("LessOrEqual", SUM_SLACK);
    // A last column of zeros serves a patch that has fewer conditions than others. Each has a value for every row.
    let zeros = is_sound.cast(Element::Double) * 0.0;
    let codes = model.columns.iter().map(|column| Ok(reader.codes(column)?.cast(Element::Double) + zeros));
    let codes = graph.stack(codes.chain([Ok(zeros)]).collect::<Result<Vec<_>>>()?);

    let normalised = |logits: Tensor<'g>| logits.map("LogSoftmax").with("Max", LEAST_LOG);
    let mut logs = normalised(logged.clamp((LEAST_PROBABILITY, 1.0)).map("Log"));
    for step in &model.steps {
        logs = normalised(match step {
            Step::Scale(scale) => logs * *scale,
            Step::Vector { scales, offsets } => logs * graph.doubles(scales) + graph.doubles(offsets),
            Step::Mix(share) => (logs.map("Exp") * (1.0 - share) + share / classes as f64).map("Log"),
            Step::Matrix(matrix) => logs.affine(matrix),
            Step::Patches(patches) => patched(&regions(model, patches)?, (logs, classes), (codes, model.columns.len())),
            Step::Trees(trees) => {
                trees.chunks(TREES_AT_ONCE).fold(logs, |sum, trees| sum + shifts(trees, classes, codes))
            }
            Step::Network(network) => {
                let components = reader.embedded()?.0;
                let shifts = components.affine(&network.hidden).with("Max", 0.0).affine(&network.shifts);
                logs + components.columns([0]).is_null().choose(0.0, shifts)
            }
            Step::Quantized(_) => return Err(quantized_refusal()),
        });
    }
    let is_sound = reader.has_valid_embedding()?.map_or(is_sound, |is_valid| is_valid.with("And", is_sound));
    Ok(is_sound.as_column().choose(logs.map("Exp"), f64::NAN))
}

/// For each row and each of these runs of a column's codes, whether the row's code lies in it.
fn have_codes<'g>(codes: Tensor<'g>, runs: &[(usize, Code, Code)]) -> Tensor<'g> {
    let own = codes.columns(runs.iter().map(|run| run.0));
    let ends = |end: fn(&(usize, Code, Code)) -> Code| {
        codes.graph.doubles(&Vec::from_iter(runs.iter().map(|run| f64::from(end(run)))))
    };
    own.with("GreaterOrEqual", ends(|run| run.1)).with("And", own.with("LessOrEqual", ends(|run| run.2)))
}

fn patched<'g>(
    patches: &[(Region, Move)],
    (logs, classes): (Tensor<'g>, usize),
    (codes, zeros): (Tensor<'g>, usize),
) -> Tensor<'g> {
    if patches.is_empty() {
        return logs;
    }
    let bands = Vec::from_iter(patches.iter().map(|(region, _)| region.band.unwrap_or((0, f64::MIN, f64::MAX))));
    let (graph, own) = (logs.graph, logs.columns(bands.iter().map(|band| band.0)));
    let from = own.with("GreaterOrEqual", graph.doubles(&Vec::from_iter(bands.iter().map(|band| band.1))));
    let mut members =
        from.with("And", own.with("Less", graph.doubles(&Vec::from_iter(bands.iter().map(|band| band.2)))));
    for at in 0..patches.iter().map(|(region, _)| region.codes.len()).max().unwrap_or(0) {
        let runs = patches.iter().map(|(region, _)| region.codes.get(at).copied().unwrap_or((zeros, 0, 0)));
        members = members.with("And", have_codes(codes, &Vec::from_iter(runs)));
    }
    let shifts = graph.matrix(patches.len(), classes, |patch, own| match patches[patch].1 {
        Move::Shift { class, by, .. } if class == own => by,
        _ => 0.0,
    });
    let log_scales =
        graph.matrix(patches.len(), 1, |patch, _| if let Move::Scale(by) = patches[patch].1 { by.ln() } else { 0.0 });
    let members = members.cast(Element::Double);
    logs * members.with("MatMul", log_scales).map("Exp") + members.with("MatMul", shifts)
}

fn shifts<'g>(trees: &[Tree], classes: usize, codes: Tensor<'g>) -> Tensor<'g> {
    let (graph, most) = (codes.graph, trees.iter().map(|tree| tree.splits.len()).max().unwrap_or(0));
    let mut leaves = 0.0.within(graph);
    for at in 0..most.max(1) {
        // A tree that has no more splits gets one of a leaf that it lacks.
        let splits = || trees.iter().map(|tree| tree.splits.get(at).copied().unwrap_or((u16::MAX, 0, 0, 0)));
        let is_in_leaf = leaves.with("Equal", graph.doubles(&Vec::from_iter(splits().map(|split| f64::from(split.0)))));
        let moves = have_codes(codes, &Vec::from_iter(splits().map(|(_, column, first, last)| (column, first, last))));
        leaves = moves.with("And", is_in_leaf).choose((at + 1) as f64, leaves);
    }
    let starts = trees.iter().scan(0, |start, tree| Some(std::mem::replace(start, *start + tree.shifts.len()) as f64));
    let places = (leaves + graph.doubles(&Vec::from_iter(starts))).cast(Element::Int32);
    let shifts =
        graph.doubles(&Vec::from_iter(trees.iter().flat_map(|tree| tree.shifts.clone()))).with("Gather", places);
    shifts.with("MatMul", graph.matrix(trees.len(), classes, |tree, class| f64::from(trees[tree].class == class)))
}
