//! Vectors as users' tools save them, and vectors that cannot be right.

use arrow::{
    array::{Float64Builder, MapBuilder, StringBuilder, StructArray},
    datatypes::{DataType, Field},
};

use super::*;

#[test]
fn every_form_of_the_probabilities_gives_the_same_output() {
    let (rows, sandbox) = (animals(1500, 1), Sandbox::new());
    // A map and a sparse vector leave out a zero.
    let sparse = |own: Vec<f64>| if own[2] < 0.05 { vec![own[0] + own[2], own[1], 0.0] } else { own };
    let p = Vec::from_iter(listed(&rows, "p").into_iter().map(sparse));
    let fitted = |column: ArrayRef, flags: &str| {
        sandbox.parquet("rows.parquet", &with(&rows, "p", column));
        sandbox.ok(&format!("fit --input rows.parquet {flags} --by shop --model model.json"));
        listed(&applied(&sandbox, "--input rows.parquet"), "calibrated")
    };
    let plain = lists(p.iter().cloned().map(Some));
    let expected = fitted(plain.clone(), LIST);
    assert!(expected != p && expected.iter().all(|own| (own.iter().sum::<f64>() - 1.0).abs() < 1e-12));

    let entries =
        |own: &Vec<f64>| Vec::from_iter(own.iter().copied().enumerate().filter(|(_, chance)| *chance > 0.0).rev());
    let mut maps = MapBuilder::new(None, StringBuilder::new(), Float64Builder::new());
    for own in &p {
        for (class, chance) in entries(own) {
            maps.keys().append_value(NAMES[class]);
            maps.values().append_value(chance);
        }
        maps.append(true).unwrap();
    }
    let maps = maps.finish();
    let pairs = StructArray::from(table([("label", maps.keys().clone()), ("prob", maps.values().clone())]));
    let pair = Arc::new(Field::new("item", pairs.data_type().clone(), true));
    let pairs = ListArray::new(pair, maps.offsets().clone(), Arc::new(pairs), None);
    let is_dense = |own: &Vec<f64>| own[2] > 0.0;
    let spark = table([
        ("type", wholes(p.iter().map(|own| i64::from(is_dense(own))))),
        ("size", wholes(p.iter().map(|_| 3))),
        ("indices", lists(p.iter().map(|own| (!is_dense(own)).then(|| vec![0.0, 1.0])))),
        ("values", lists(p.iter().map(|own| Some(own[..2 + usize::from(is_dense(own))].to_vec())))),
    ]);
    let fields = table([0, 1, 2].map(|class| (NAMES[class], floats(p.iter().map(|own| own[class])))));
    let item = Arc::new(Field::new("item", DataType::Float64, true));
    let by_keys = "--label animal --class-probabilities p";
    let forms: [(ArrayRef, &str); 12] = [
        (arrow::compute::cast(&plain, &DataType::FixedSizeList(item.clone(), 3)).unwrap(), LIST),
        (arrow::compute::cast(&plain, &DataType::LargeList(item)).unwrap(), LIST),
        (Arc::new(maps), by_keys),
        (Arc::new(pairs), by_keys),
        (Arc::new(StructArray::from(spark)), LIST),
        (Arc::new(StructArray::from(fields)), by_keys),
        (texts(p.iter().map(|own| format!("{own:?}"))), LIST),
        (texts(p.iter().map(|own| format!("[np.float64({}), np.float64({}), {}]", own[0], own[1], own[2]))), LIST),
        (texts(p.iter().map(|own| format!("{{'cat': {}, 'dog': {}, 'eel': {}}}", own[0], own[1], own[2]))), by_keys),
        (texts(p.iter().map(|own| format!("[{:e}  {}\n {} ]", own[0], own[1], own[2]))), LIST),
        (texts(p.iter().map(|own| format!("{{{},{},{}}}", own[0], own[1], own[2]))), LIST),
        (
            texts(p.iter().map(|own| serde_json::json!({"eel": own[2], "cat": own[0], "dog": own[1]}).to_string())),
            by_keys,
        ),
    ];
    for (column, flags) in forms {
        assert!(fitted(column.clone(), flags) == expected, "{}", column.data_type());
    }

    sandbox.parquet("rows.parquet", &rows);
    sandbox.ok(&format!("fit --input rows.parquet {COLUMNS} --by shop --model model.json"));
    let dogs = numbers(&applied(&sandbox, "--input rows.parquet"), "calibrated_dog");
    assert_eq!(dogs, Vec::from_iter(fitted(rows["p"].clone(), LIST).iter().map(|own| own[1])));
}

#[test]
fn a_row_that_cannot_be_right_is_named_or_counted() {
    let (rows, sandbox) = (animals(600, 1), Sandbox::new());
    let changed = |name: &str, value: Option<Vec<f64>>| {
        let mut all = Vec::from_iter(listed(&rows, name).into_iter().map(Some));
        all[300] = value;
        with(&rows, name, lists(all))
    };
    let labels = (0..600).map(|row| if row == 300 { "yak" } else { "cat" });
    let fit = format!("fit --input rows.parquet {LIST} --embedding z --model model.json");
    for (table, column, words) in [
        (with(&rows, "animal", texts(labels)), "animal", "`yak` is none of the classes"),
        (changed("p", Some(vec![0.5, 0.5])), "p", "2 probabilities, and there are 3 classes"),
        (changed("p", Some(vec![0.5, 0.25, 0.22])), "p", "sum to 0.9700"),
        (changed("p", Some(vec![1.5, -0.5, 0.0])), "p", "`1.5` is not a probability"),
        (changed("z", Some(vec![1.0; 5])), "z", "5 numbers, and the embedding has 4"),
        (changed("z", Some(vec![1.0, f64::NAN, 1.0, 1.0])), "z", "some of its numbers are null"),
    ] {
        sandbox.parquet("rows.parquet", &table);
        sandbox.run(&fit).fails(2, &["row 301", &format!("column `{column}`"), words]);
        assert_eq!(sandbox.ok(&format!("{fit} --skip-invalid"))["rows"]["invalid"], 1);
        let output = applied(&sandbox, "--input rows.parquet --skip-invalid");
        assert_eq!(output["calibrated"].null_count(), usize::from(column != "animal"));
    }
    for (name, missing) in [("p", 1), ("z", 0)] {
        sandbox.parquet("rows.parquet", &changed(name, None));
        assert_eq!(sandbox.ok(&fit)["rows"]["missing"], missing);
        assert_eq!(applied(&sandbox, "--input rows.parquet")["calibrated"].null_count(), missing);
    }
}
