//! Names in a query match in any letter case, as those in flags do. It is planned in lower case, and its columns then
//! get their own spelling back.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{DataType, Fields};
use datafusion::{common::DFSchema, sql::sqlparser::tokenizer::Word};

#[derive(Default)]
pub(super) struct Names {
    /// Names that only their case tells apart from a neighbour. They stay as they are.
    exact: HashSet<String>,
    /// How each name in lower case was first spelt.
    spellings: HashMap<String, String>,
}

impl Names {
    /// Call it for each source, before the query is read.
    pub fn learn(&mut self, fields: &Fields) {
        let mut alike: HashMap<String, Vec<&String>> = HashMap::new();
        for field in fields {
            alike.entry(field.name().to_lowercase()).or_default().push(field.name());
            self.spellings.entry(field.name().to_lowercase()).or_insert_with(|| field.name().clone());
        }
        self.exact.extend(alike.into_values().filter(|names| names.len() > 1).flatten().cloned());
        for field in fields {
            if let DataType::Struct(members) = field.data_type() {
                self.learn(members);
            }
        }
    }

    /// The name that the planner knows.
    pub fn planned(&self, name: &str) -> String {
        if self.exact.contains(name) { name.to_owned() } else { name.to_lowercase() }
    }

    pub fn respell(&mut self, word: &mut Word) {
        self.spellings.entry(word.value.to_lowercase()).or_insert_with(|| word.value.clone());
        if self.exact.contains(&word.value) {
            word.quote_style = Some('"');
        }
        word.value = self.planned(&word.value);
    }

    /// The names of the result's columns. Two of one name keep their qualifiers, as in `p.id` and `o.id`.
    pub fn of_result(&self, schema: &DFSchema) -> Vec<String> {
        let mut uses: HashMap<&String, usize> = HashMap::new();
        schema.fields().iter().for_each(|field| *uses.entry(field.name()).or_default() += 1);
        let named = schema.iter().map(|(qualifier, field)| {
            let name = field.name();
            let spelt = self.spellings.get(name).filter(|_| !self.exact.contains(name)).unwrap_or(name);
            qualifier.filter(|_| uses[name] > 1).map_or(spelt.clone(), |qualifier| format!("{qualifier}.{spelt}"))
        });
        named.collect()
    }
}
