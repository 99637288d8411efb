//! `levelset properties`.

use clap::Args;
use levelset::Error;
use levelset_model::property::scope::{self, Counterexample, Entry, Reach};
use serde_json::json;

use crate::{
    ending::Outcome,
    run::{Host, Run},
};

pub const EXAMPLES: &str = "\
Examples:
  levelset properties
  levelset properties --summary -";

const SECTIONS: [(Reach, &str); 3] = [
    (Reach::Alone, "Alone. Groups that share the value also have it together, so true predictions are calibrated."),
    (Reach::InPair, "Only in a pair. Alone, two groups of equally likely labels share a value that their union lacks."),
    (
        Reach::NotAtAll,
        "Not at all. They fail in the same way, and are not the least expected score of any one property.",
    ),
];

#[derive(Args)]
pub struct Flags {
    /// Write the list as JSON; - is standard output
    #[arg(long, value_name = "URL")]
    pub summary: Option<String>,
}

impl Run for Flags {
    fn run(&self, _: &dyn Host) -> Result<Outcome, Error> {
        let entries = scope::entries();
        let section = |(reach, title): (Reach, &str)| {
            format!("{title}\n{}", entries.iter().filter(|entry| entry.reach == reach).map(lines).collect::<String>())
        };
        Ok(Outcome {
            text: SECTIONS.map(section).join("\n"),
            summary: json!({"properties": entries}),
            ..Outcome::default()
        })
    }

    fn summary(&self) -> Option<&String> {
        self.summary.as_ref()
    }
}

fn lines(entry: &Entry) -> String {
    let short = |value: &f64| ((value * 1000.0).round() / 1000.0 + 0.0).to_string();
    let example = entry.counterexample.as_ref().map(|Counterexample { groups, each, together }| {
        let [first, second] = groups.each_ref().map(|labels| labels.iter().map(short).collect::<Vec<_>>().join(", "));
        format!("{{{first}}} and {{{second}}} each have {}, and together {}", short(each), short(together))
    });
    let details = entry.property.map(|property| format!("--property {property}")).into_iter().chain(example);
    format!(
        "  {:21}{}\n{}",
        entry.name,
        entry.meaning,
        details.map(|line| format!("{:23}{line}\n", "")).collect::<String>()
    )
}
