//! Small systems of linear equations, solved with the same operations on every processor.

/// Gaussian elimination, for a matrix that needs no pivoting, such as a positive definite one. None if it is singular.
pub(crate) fn solve(mut matrix: Vec<Vec<f64>>, mut target: Vec<f64>) -> Option<Vec<f64>> {
    for pivot in 0..target.len() {
        let (own, value) = (matrix[pivot].clone(), target[pivot]);
        for row in (0..target.len()).filter(|&row| row != pivot) {
            let factor = matrix[row][pivot] / own[pivot];
            matrix[row].iter_mut().zip(&own).for_each(|(entry, own)| *entry -= factor * own);
            target[row] -= factor * value;
        }
    }
    let unknowns = target.iter().enumerate().map(|(row, value)| value / matrix[row][row]);
    unknowns.map(|unknown| unknown.is_finite().then_some(unknown)).collect()
}
