//! Whether what looks like a fault of all rows lies in one group of them.

use levelset_model::Column;

use crate::aggregate::{
    part::{PartContext, PartRows},
    terms::Terms,
};

/// By how much a Newton step on rows with these sums of V and its slope would lower the objective.
fn fall([gap, slope]: [f64; 2]) -> f64 {
    gap * gap / slope / 2.0
}

/// Whether to shift one value of a column, or one side of a threshold, gains more than `map_fall`, and more than to
/// shift all rows. A map would then move the others only for patches to move them back.
pub(super) fn one_gains_more(context: PartContext, rows: &PartRows, terms: &Terms, map_fall: f64) -> bool {
    let all = [&terms.gaps, &terms.slopes].map(|terms| terms.iter().sum::<f64>());
    // Rounding must not let a group of all rows, or of none, seem to gain more.
    let is_proper = |[_, slope]: [f64; 2]| (1e-6..0.99).contains(&(slope / all[1]));
    let gains_more = |sums: [f64; 2]| is_proper(sums) && fall(sums) > map_fall.max(fall(all));
    context.columns.iter().zip(&rows.codes).any(|(column, codes)| {
        let mut sums = vec![[0.0; 2]; column.code_count()];
        for ((&code, gap), slope) in codes.iter().zip(&terms.gaps).zip(&terms.slopes) {
            let own = &mut sums[usize::from(code)];
            *own = [own[0] + gap, own[1] + slope];
        }
        let mut under = [0.0; 2];
        sums.into_iter().any(|own| {
            under = [under[0] + own[0], under[1] + own[1]];
            let sides = [under, [all[0] - under[0], all[1] - under[1]]];
            gains_more(own) || (matches!(column, Column::Numeric { .. }) && sides.into_iter().any(gains_more))
        })
    })
}
