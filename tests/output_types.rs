//! Types that Arrow has no word for come out of `apply` as they went in. `tests/services/check-interop` has Spark and
//! other readers confirm it.

use std::fs::File;

use parquet::{
    basic::LogicalType,
    file::metadata::{ParquetMetaData, ParquetMetaDataReader},
};
use serde_json::Value;

use crate::support::*;

/// A fixture's footer, and that of its output when columns are copied and when they are encoded again.
fn footers(sandbox: &Sandbox, fixture: &[u8]) -> (ParquetMetaData, [ParquetMetaData; 2]) {
    let footer =
        |name| ParquetMetaDataReader::new().parse_and_finish(&File::open(sandbox.path(name)).unwrap()).unwrap();
    sandbox.parquet("old.parquet", &clicks(100, 1));
    sandbox.model("old.parquet", "--label y --prediction p --by shop");
    sandbox.write("new.parquet", fixture);
    let apply = |flags| {
        sandbox.ok(&format!("apply --input new.parquet --model model.json --output out.parquet --overwrite {flags}"));
        footer("out.parquet")
    };
    (footer("new.parquet"), ["", "--where 'p > 0'"].map(apply))
}

fn spark_types(footer: &ParquetMetaData) -> Vec<String> {
    let keys = footer.file_metadata().key_value_metadata().unwrap();
    let schema = keys.iter().find(|pair| pair.key == "org.apache.spark.sql.parquet.row.metadata").unwrap();
    let schema: Value = serde_json::from_str(schema.value.as_ref().unwrap()).unwrap();
    let entry =
        |field: &Value| format!("{} {} {}", field["name"], field["type"], field["metadata"]).replace("false", "true");
    schema["fields"].as_array().unwrap().iter().map(entry).collect()
}

#[test]
fn spark_finds_its_vectors_variants_intervals_and_instants() {
    let sandbox = Sandbox::new();
    let (input, outputs) = footers(&sandbox, include_bytes!("fixtures/spark.parquet"));
    for output in outputs {
        assert_eq!(spark_types(&output), [spark_types(&input), vec![r#""calibrated" "double" {}"#.into()]].concat());
        let columns = output.file_metadata().schema().get_fields();
        let variant = columns.iter().find(|column| column.name() == "variant").unwrap();
        assert_eq!(variant.get_basic_info().logical_type_ref(), Some(&LogicalType::variant(Some(1))));
    }
    let rows = sandbox.read("out.parquet");
    let shown = |name| arrow::util::display::array_value_to_string(&rows[name], 0).unwrap();
    // They were written in New York.
    assert_eq!([shown("instant"), shown("in_struct")], ["2024-01-04T03:00:00Z", "{n: 1, until: 9999-12-31T05:00:00Z}"]);
}

#[test]
fn an_enum_stays_one_and_is_text_in_csv_and_sql() {
    let sandbox = Sandbox::new();
    let (_, outputs) = footers(&sandbox, include_bytes!("fixtures/enum.parquet"));
    for output in outputs {
        assert_eq!(output.file_metadata().schema_descr().column(2).logical_type_ref(), Some(&LogicalType::Enum));
    }
    sandbox.ok("apply --input new.parquet --where \"upper(shop) = 'NORTH'\" --model model.json --output out.csv");
    assert!(sandbox.text("out.csv").contains(",north,"));
}
