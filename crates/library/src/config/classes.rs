//! Where the probabilities of many classes are found.

use std::collections::HashSet;

use levelset_model::{
    classes::{ClassSource, Classes},
    conformal::{Class, MAX_CLASSES},
};
use levelset_store::{Error, Result};
use serde::{Deserialize, Serialize};

#[cfg(feature = "clap")]
use super::parse;
use super::{check::refuse_if, roles::RoleConfig};

/// Class probabilities, in place of a prediction. The label is then a class's name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
pub struct ClassConfig {
    /// In place of --prediction: a class of the label, and its probability as a column or SQL. Repeatable.
    #[cfg_attr(feature = "clap", arg(long, value_name = "CLASS=X", value_parser = parse::class))]
    #[cfg_attr(feature = "clap", arg(help_heading = "Classes"))]
    pub class_probability: Vec<Class>,
    /// The same from one list, map or Spark vector.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X", help_heading = "Classes"))]
    pub class_probabilities: Option<String>,
    /// The classes of --class-probabilities, in order [default: 0, 1, …, or a map's keys]
    #[cfg_attr(feature = "clap", arg(long, value_name = "A,B", value_delimiter = ','))]
    #[cfg_attr(feature = "clap", arg(allow_hyphen_values = true, help_heading = "Classes"))]
    pub classes: Vec<String>,
}

/// Fails unless there are from 2 to 1,000 different names.
fn check_names<'a>(names: impl ExactSizeIterator<Item = &'a String>, too_few: &str) -> Result<()> {
    refuse_if(!(2..=MAX_CLASSES).contains(&names.len()), too_few)?;
    let mut seen = HashSet::new();
    match names.into_iter().find(|name| !seen.insert(*name)) {
        Some(name) => Err(Error::invalid(format!("two classes are named `{name}`"))),
        None => Ok(()),
    }
}

/// The same for `--class-probability`.
pub(crate) fn check_columns(classes: &[Class]) -> Result<()> {
    let hint = format!(
        "give --class-probability once for each of 2 to {MAX_CLASSES} classes; for two, as in 1=p and '0=1 - p'"
    );
    check_names(classes.iter().map(|class| &class.name), &hint)
}

impl ClassConfig {
    /// None if no class probabilities are given. The names are empty if the rows must give them.
    pub(crate) fn resolve(&self, prediction: &Option<String>) -> Result<Option<Classes>> {
        let Self { class_probability: columns, class_probabilities: vector, classes } = self;
        let given = [prediction.is_some(), !columns.is_empty(), vector.is_some()];
        refuse_if(
            given.into_iter().filter(|&is_given| is_given).count() > 1,
            "give only one of --prediction, --class-probability and --class-probabilities",
        )?;
        refuse_if(vector.is_none() && !classes.is_empty(), "--classes needs --class-probabilities")?;
        if let Some(vector) = vector {
            let names: Vec<String> = classes.iter().map(|name| name.trim().to_owned()).collect();
            if !names.is_empty() {
                check_names(names.iter(), &format!("--classes takes from 2 to {MAX_CLASSES} names"))?;
            }
            return Ok(Some(Classes { names, probabilities: ClassSource::Vector(vector.clone()) }));
        }
        if columns.is_empty() {
            return Ok(None);
        }
        check_columns(columns)?;
        let (names, texts) = columns.iter().map(|class| (class.name.clone(), class.probability.clone())).unzip();
        Ok(Some(Classes { names, probabilities: ClassSource::Columns(texts) }))
    }

    /// Makes a model's classes read the columns that are given here, or `prediction` in place of their list.
    pub(crate) fn redirect(&self, own: &mut Classes, prediction: &Option<String>) -> Result<()> {
        if let Some(given) = prediction {
            own.probabilities.vector_mut().ok_or_else(|| Error::invalid(NO_PREDICTION))?.clone_from(given);
        }
        let Some(Classes { names, probabilities }) = self.resolve(prediction)? else { return Ok(()) };
        let other = || Error::invalid("the classes that are given are not the model's");
        own.probabilities = match probabilities {
            ClassSource::Columns(texts) if texts.len() == own.names.len() => {
                let text =
                    |name| names.iter().position(|given| given == name).map(|at| texts[at].clone()).ok_or_else(other);
                ClassSource::Columns(own.names.iter().map(text).collect::<Result<_>>()?)
            }
            vector @ ClassSource::Vector(_) if names.is_empty() || names == own.names => vector,
            _ => return Err(other()),
        };
        Ok(())
    }
}

pub(crate) const NO_PREDICTION: &str = "this model reads a column for each class, so it takes no --prediction";

impl RoleConfig {
    /// With a description of these classes' probabilities, if there are any, in the place of the prediction.
    pub(crate) fn with_classes(&self, classes: Option<&Classes>) -> Self {
        Self { prediction: classes.map(Classes::describe).or(self.prediction.clone()), ..self.clone() }
    }
}
