//! Evaluates a formula in x, y and z, and its three derivatives, at many points.

use crate::{Outcome, repeatedly, timed};

const POINTS: u32 = 2_000_000;

pub fn run(file: &str) -> Outcome {
    let formula = std::fs::read_to_string(file).unwrap();
    let equation = repeatedly(|| evalexpr_jit::Equation::new(formula.trim().into()).unwrap());
    let [dx, dy, dz] = ["x", "y", "z"].map(|name| equation.derivative(name).unwrap());
    let value = equation.fun();
    timed(|| {
        let mut sum = 0.0;
        for step in 0..POINTS {
            let point = [1.0 + f64::from(step) * 1e-6, 2.5, 0.75];
            sum += value(&point) + dx(&point) + dy(&point) + dz(&point);
        }
        sum
    })
}
