//! No single row decides a tolerance, a scale or a verdict.

use levelset_methods::{
    audit::{Audit, AuditReport, Verdict},
    *,
};

use crate::world::*;

const SENTINEL: f64 = 2_147_483_647.0;

/// The first shop's labels are `bias` above their predictions. The rows have weights and a logged risk.
fn amounts(count: usize, bias: f64) -> Rows {
    let rows = rows(count, 4, 1, |shop, age, rng| {
        (30.0 + age / 10.0, 30.0 + age / 10.0 + bias * f64::from(shop == 0) + 2.0 * normal(rng))
    });
    Rows { weights: Some(vec![1.0; count]), risks: Some(vec![4.0; count]), ..rows }
}

/// The config, and the rows with each column spoilt in turn, after the clean ones.
fn spoilt(property: &str, method: Method, mut clean: Rows) -> (MethodConfig, Vec<Rows>) {
    let mut config = MethodConfig { method, ..design(property) };
    config.roles.weight = Some("w".into());
    config.roles.risk_prediction = config.property.risk().map(|_| "v".into());
    clean.risks = clean.risks.filter(|_| config.property.risk().is_some());
    let mut all = vec![clean; 6];
    (all[1].labels[7], all[2].labels[7], all[3].predictions[7]) = (SENTINEL, -SENTINEL, SENTINEL);
    all[4].weights.as_mut().unwrap()[7] = SENTINEL;
    match &mut all[5].risks {
        Some(risks) => risks[7] = SENTINEL,
        None => all[5].predictions[7] = -SENTINEL,
    }
    (config, all)
}

fn audit(config: &MethodConfig, rows: &Rows) -> AuditReport {
    let (resolved, profile, mut aggregator) = memory::prepare(config, std::slice::from_ref(rows)).unwrap();
    Audit::new(resolved, &profile, None, &mut aggregator).unwrap().report(None, 1)
}

fn is_noted(notes: &[String]) -> bool {
    notes.iter().any(|note| note.contains("2147483647 lies far beyond"))
}

#[test]
fn an_audit_keeps_its_verdict_and_its_tolerance() {
    let cases =
        [("mean", 8000), ("expectile:0.5", 8000), ("huber:2", 8000), ("mean-variance", 8000), ("mean", 300_000)];
    for ((property, count), (bias, verdict)) in
        cases.into_iter().flat_map(|case| [(case, (0.0, Verdict::Pass)), (case, (2.0, Verdict::Fail))])
    {
        let (config, all) = spoilt(property, Method::Audit { tolerance: Tolerance::default() }, amounts(count, bias));
        // Beyond the sample, the wild row is known only from the extremes.
        let reports: Vec<AuditReport> =
            all[..if count > 8000 { 2 } else { 6 }].iter().map(|rows| audit(&config, rows)).collect();
        for (index, report) in reports.iter().enumerate() {
            assert_eq!((report.verdict, is_noted(&report.notes)), (verdict, index > 0), "{property} {index}");
            assert!((report.tolerance / reports[0].tolerance - 1.0).abs() < 0.01, "{property} {index}");
        }
    }
}

#[test]
fn a_fit_mends_what_it_would_have() {
    let tolerance = Tolerance::default();
    let cases = [
        ("mean", Method::Span(ShiftConfig { tolerance, ..ShiftConfig::default() })),
        ("quantile:0.5", Method::Span(ShiftConfig { tolerance, ..ShiftConfig::default() })),
        ("mean-variance", Method::Span(ShiftConfig { tolerance, ..ShiftConfig::default() })),
        ("mean", Method::Boost(ShiftConfig { tolerance, ..ShiftConfig::default() })),
        ("mean", Method::Cell { levels: 40, alpha: Some(1e-4), range: None }),
    ];
    let clean = amounts(4000, 4.0);
    for (property, method) in cases {
        let (mut config, all) = spoilt(property, method, clean.clone());
        config.holdout = 0.2;
        for (index, rows) in all.iter().enumerate() {
            let (model, report) = fit(&config, rows);
            let moves: Vec<f64> =
                predict(&model, &all[0]).iter().zip(&clean.predictions).map(|(new, old)| new - old).collect();
            let moved = shop_mean(&moves, &clean, 0) - shop_mean(&moves, &clean, 1);
            assert!((moved - 4.0).abs() < 1.0, "{property} {:?} {index}: {moved}", config.method);
            assert_eq!(is_noted(&report.notes), index > 0);
        }
    }
}

#[test]
fn rare_claims_and_heavy_tails_are_left_as_they_are() {
    let mut claims = rows(5000, 4, 1, |_, age, _| (1.0 + age / 100.0, 0.0));
    claims.labels[..3].copy_from_slice(&[900.0, 2500.0, 4000.0]);
    let lognormal = rows(50_000, 4, 1, |_, _, rng| (7.4, (2.0 * normal(rng)).exp()));
    for rows in [claims, lognormal] {
        let report =
            audit(&MethodConfig { method: Method::Audit { tolerance: Tolerance::default() }, ..design("mean") }, &rows);
        assert!((report.overall.observed / mean(rows.labels.iter().copied()) - 1.0).abs() < 1e-9);
    }
}
