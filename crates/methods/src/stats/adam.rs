//! Kingma and Ba's optimiser for noisy gradients.

const DECAYS: [f64; 2] = [0.9, 0.999];

/// Moving averages of each parameter's gradient and of its square.
pub(crate) struct Adam {
    rate: f64,
    moments: Vec<[f64; 2]>,
    /// How much of each average is still its start of zero.
    unfilled: [f64; 2],
}

impl Adam {
    pub fn new(rate: f64) -> Self {
        Self { rate, moments: Vec::new(), unfilled: [1.0; 2] }
    }

    /// Moves each parameter against its gradient. They must always come in the same order.
    pub fn step<'a>(&mut self, parameters: impl Iterator<Item = (&'a mut f64, f64)>) {
        self.unfilled = [0, 1].map(|at| self.unfilled[at] * DECAYS[at]);
        let rate = self.rate * (1.0 - self.unfilled[1]).sqrt() / (1.0 - self.unfilled[0]);
        parameters.enumerate().for_each(|(at, (parameter, gradient))| {
            if at == self.moments.len() {
                self.moments.push([0.0; 2]);
            }
            let [mean, square] = &mut self.moments[at];
            *mean += (1.0 - DECAYS[0]) * (gradient - *mean);
            *square += (1.0 - DECAYS[1]) * (gradient * gradient - *square);
            *parameter -= rate * *mean / (square.sqrt() + 1e-8);
        });
    }
}
